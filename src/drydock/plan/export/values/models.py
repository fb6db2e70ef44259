"""Settles which functions share a model, and the role of each tensor, once all have been declared."""

import hashlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from drydock.plan.export.values.contents import MAX_STORED_BYTES, Contents
from drydock.plan.export.values.layout import Layout
from drydock.schema.errors import DrydockError
from drydock.schema.model import Model, ModelTensor, Role
from drydock.schema.target import MIB
from drydock.schema.tensors import dtype_name

HOST_FAULT_ROOT, FAULT_ROOT = -1, 0
_FAULTS = tuple(ModelTensor((name,), Role.FAULT, "i32", (1,), (1,)) for name in ("drydock.host_fault", "drydock.fault"))


@dataclass
class Use:
    """What one function knows of one root."""

    layout: Layout
    path: str  # the attribute that holds it, if one does
    location: str
    places: frozenset[tuple[int, Any]]  # the identities of all that hold it
    is_parameter: bool
    is_from_parameters: bool  # the script computed it from some
    names: tuple[str, ...] = ()
    owner: Any = None  # whose state_dict has the names
    contents: Contents | None = None
    is_used: bool = False
    is_written: bool = False
    host_read: str | None = None

    @property
    def label(self) -> str:
        shape = list(self.layout.shape)
        return next(iter(self.names), self.path) or f"a {dtype_name(self.layout.dtype)} tensor of shape {shape}"


@dataclass(eq=False)
class Needs:
    """What one function needs of its model."""

    name: str
    owner: Any  # the module or mapping that names its weights, or None
    uses: dict[int, Use] = field(default_factory=dict)
    faults: dict[str, None] = field(default_factory=dict)
    rebound: set[int] = field(default_factory=set)  # the roots in whose places it binds their next values
    # The places that it binds to new tensors, which its plan does not keep.
    forgotten: set[tuple[int, Any]] = field(default_factory=set)


def settle(functions: list[Needs]) -> list[tuple[Model | None, dict[int, int]]]:
    settling = _Settling(functions)
    results = {}
    for group in settling.groups():
        results.update(settling.model_of(group))
    if settling.problems:
        raise DrydockError("\n".join(settling.problems))
    return [results[function] for function in functions]


class _Settling:
    def __init__(self, functions: list[Needs]) -> None:
        self.problems: dict[str, None] = {}
        self._functions = functions
        self._uses = [(function, root, use) for function in functions for root, use in function.uses.items()]
        self._first = self._first_roots()
        self._written = {self._first[root] for _, root, use in self._uses if use.is_written}
        self._check_overlaps()
        self._check_reads()

    def _complain(self, use: Use, problem: str, location: str | None = None) -> None:
        self.problems[f"{location or use.location}: error: {use.label} {problem}"] = None

    def _first_roots(self) -> dict[int, int]:
        """Between two declarations, the script may bind a new tensor in the place of some state. They are one."""
        first = {root: root for _, root, _ in self._uses}
        by_place = defaultdict(list)
        for function, root, use in self._uses:
            for place in use.places if use.is_used else ():
                by_place[place, use.layout.dtype, use.layout.shape].append((function, root, use))
        for found in by_place.values():
            for (earlier, old, before), (later, new, after) in itertools.combinations(found, 2):
                is_one_model = earlier.owner is later.owner is not None and (before.is_written or after.is_written)
                if (
                    old == new
                    or earlier is later
                    or not (is_one_model or old in earlier.rebound or new in later.rebound)
                ):
                    continue
                if before.layout.strides != after.layout.strides:
                    self._complain(
                        after, f"has other strides than when {earlier.name} was declared. Leave it as it was."
                    )
                kept, dropped = sorted((first[old], first[new]))
                first = {root: kept if to == dropped else to for root, to in first.items()}
        return first

    def _check_overlaps(self) -> None:
        by_storage: dict[int, dict[int, Use]] = defaultdict(dict)
        for _, root, use in self._uses:
            if use.is_used or use.host_read:
                by_storage[use.layout.storage_id].setdefault(root, use)
        for uses in by_storage.values():
            for root in (root for root in uses if self._first[root] in self._written):
                for other in uses.values():
                    if other is not uses[root] and other.layout.overlaps(uses[root].layout):
                        problem = f"is written, and shares memory with {other.label}. Give each its own, with clone()."
                        self._complain(uses[root], problem)

    def _check_reads(self) -> None:
        for function, root, use in self._uses:
            if use.host_read and self._first[root] in self._written:
                problem = "is read on the host, but it is state. Keep it on the GPU, as with torch.where."
                self._complain(use, problem, use.host_read)
            for other in self._functions if use.is_used or use.host_read else ():
                if other is not function and not use.places.isdisjoint(other.forgotten):
                    problem = f"is read by {function.name}, but {other.name} binds a new tensor in its place."
                    self._complain(use, f"{problem} Keep one tensor of one shape there, and write it with copy_().")

    def groups(self) -> list[list[Needs]]:
        groups: list[tuple[set[object], list[Needs]]] = []
        for function in self._functions:
            keys: set[object] = {self._first[root] for root, use in function.uses.items() if use.is_used}
            keys &= self._written
            if function.owner is not None:
                keys.add(("weights", id(function.owner)))
            members = [function]
            for group in [group for group in groups if group[0] & keys]:
                groups.remove(group)
                keys |= group[0]
                members += group[1]
            groups.append((keys, sorted(members, key=self._functions.index)))
        return [members for _, members in groups]

    def model_of(self, group: list[Needs]) -> dict[Needs, tuple[Model | None, dict[int, int]]]:
        used = [(function, root, use) for function in group for root, use in function.uses.items() if use.is_used]
        named = {self._first[root]: use for _, root, use in reversed(used) if use.names}
        tensors: dict[object, tuple[ModelTensor, Use]] = {}
        keys: dict[Needs, dict[int, object]] = {function: {} for function in group}
        for function, root, use in used:
            first = self._first[root]
            if first in self._written:
                key: object = first
                if key not in tensors:
                    tensors[key] = self._state(use, named.get(first)), use
            elif first in named:
                weight = _tensor(named[first], Role.WEIGHT)
                key = id(named[first].owner), weight
                tensors.setdefault(key, (weight, use))
            else:
                constant = self._constant(use)
                key = replace(constant, names=())
                tensors.setdefault(key, (constant, use))
            keys[function][root] = key
        self._check_size(list(tensors.values()))
        listed = self._with_distinct_names(list(tensors.values()))
        indices = {key: index for index, key in enumerate(tensors)}
        faults = tuple(dict.fromkeys(message for function in group for message in function.faults))
        model = Model(group[0].name, (*listed, *_FAULTS * bool(faults)), faults) if listed or faults else None
        return {
            function: (
                model,
                {root: indices[key] for root, key in keys[function].items()}
                | ({HOST_FAULT_ROOT: len(listed), FAULT_ROOT: len(listed) + 1} if function.faults else {}),
            )
            for function in group
        }

    def _state(self, use: Use, named: Use | None) -> ModelTensor:
        uses = (other for _, _, other in self._uses if other.layout == use.layout)
        contents = next((other.contents for other in uses if other.contents), Contents())
        if not named and contents.problem:
            remedy = "If the script has called the model, zero_() its state before declaring."
            self._complain(use, f"is state, and its initial value {contents.problem} {remedy}")
        return _tensor(named or use, Role.STATE, contents.pattern)

    def _constant(self, use: Use) -> ModelTensor:
        assert use.contents
        if use.is_from_parameters:
            self._complain(
                use,
                "was computed from parameters, and would not follow a checkpoint. "
                "Compute it inside the function, or detach() it to store today's value.",
            )
        elif use.contents.problem:
            self._complain(use, f"is a constant, and its value {use.contents.problem}")
        elif use.contents.is_uninitialised:
            self._complain(
                use, "is read, but nothing ever writes it, as after torch.empty or to_empty. Give it a value."
            )
        return _tensor(use, Role.CONSTANT, use.contents.pattern)

    def _check_size(self, tensors: list[tuple[ModelTensor, Use]]) -> None:
        if (total := sum(len(tensor.pattern) for tensor, _ in tensors)) > MAX_STORED_BYTES:
            self._complain(
                max(tensors, key=lambda pair: len(pair[0].pattern))[1],
                f"is the largest of constants and initial state that take {total // MIB} MiB, and the limit is "
                f"{MAX_STORED_BYTES // MIB} MiB. Make it a buffer of weights=, so that it comes from a checkpoint.",
            )

    def _with_distinct_names(self, tensors: list[tuple[ModelTensor, Use]]) -> list[ModelTensor]:
        taken = {tensor.name for tensor in _FAULTS}
        for tensor, use in tensors:
            if tensor.is_in_state_dict and not taken.isdisjoint(tensor.names):
                self._complain(
                    use,
                    "names two tensors of one model. Give its functions one weights= that holds both, "
                    "and convert no weight between their declarations.",
                )
            taken.update(tensor.names if tensor.is_in_state_dict else ())
        listed = []
        for tensor, _ in tensors:
            if not tensor.is_in_state_dict:
                names = itertools.chain(tensor.names, (f"{tensor.names[0]}#{count}" for count in itertools.count(2)))
                name = next(name for name in names if name not in taken)
                taken.add(name)
                tensor = replace(tensor, names=(name,))
            listed.append(tensor)
        return listed


def _tensor(use: Use, role: Role, pattern: bytes = b"") -> ModelTensor:
    layout = use.layout.packed()
    name = use.path or f"{role.name.lower()}_{hashlib.sha256(pattern).hexdigest()[:8]}"
    dtype = dtype_name(layout.dtype) or ""
    return ModelTensor(use.names or (name,), role, dtype, layout.shape, layout.strides, pattern, bool(use.names))
