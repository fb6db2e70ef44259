"""The tensors that functions reach beside their inputs: weights, constants and state.

A root is a tensor that becomes an input of the graph. Each tensor that is reached is a root or a view of one.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, NoReturn

import torch

from drydock.plan.export.values import contents
from drydock.plan.export.values.layout import MAX_RANK, Layout, View, has_layout, why_unusable
from drydock.plan.export.values.models import FAULT_ROOT, Needs, Use, settle
from drydock.plan.export.values.objects import Place, reachable_from
from drydock.plan.export.values.watch import Watch
from drydock.plan.export.values.weights import StateDict, outermost, owner_of_weights
from drydock.schema.errors import DrydockError
from drydock.schema.model import Model
from drydock.schema.target import MIB

_SMALL_STORAGE = MIB


class Reached(NamedTuple):
    root: int  # numbers the roots of the whole script
    dtype: torch.dtype  # this and the next two are of the root, which starts at its own first element
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    view: View | None  # the tensor as `as_strided` of the root, once that is viewed as the tensor's dtype


class ModelTensors:
    """One for the capture process. All methods here are called with no fake or proxy mode in force."""

    def __init__(self) -> None:
        self._roots: dict[int, dict[Layout, int]] = defaultdict(dict)  # by storage
        self._count = FAULT_ROOT
        self._declarations: list[Declaration] = []

    def declare(self, name: str, fn: Any, weights: Any) -> "Declaration":
        self._declarations.append(Declaration(self, name, fn, weights))
        return self._declarations[-1]

    def finish(self) -> list[tuple[Model | None, dict[int, int]]]:
        """For each declaration in order: its group's whole model, and the index there of each root that it uses."""
        return settle([declaration.needs() for declaration in self._declarations])

    def number(self, root: Layout) -> int:
        roots = self._roots[root.storage_id]
        if root not in roots:
            self._count += 1
            roots[root] = self._count
        return roots[root]

    def known_holder(self, layout: Layout) -> Layout | None:
        roots = self._roots.get(layout.storage_id, {})
        return layout if layout in roots else next((root for root in roots if root.holds(layout)), None)


class Declaration:
    def __init__(self, script: ModelTensors, name: str, fn: Any, weights: Any) -> None:
        self._script, self._fn = script, fn
        owner = owner_of_weights(fn, weights)
        self._needs = Needs(name, owner)
        self._weights = StateDict({} if owner is None else owner, "weights=")
        reachable = reachable_from(owner, fn)
        self._paths = {id(tensor): place.path for tensor, place in reversed(reachable.tensors)}
        self._neighbours: dict[int, list[tuple[Layout, torch.Tensor, Place]]] = defaultdict(list)  # by storage
        for tensor, place in reachable.tensors:
            if has_layout(tensor):
                layout = Layout.of(tensor)
                self._neighbours[layout.storage_id].append((layout, tensor, place))
        self._tensors = reachable.tensors  # this also keeps the ids of them and their places from being used again
        self._modules = [
            StateDict(module, path) for module, path in outermost(reachable.modules) if module is not owner
        ]
        self._adopted: StateDict | None = None

    def reach(self, tensor: torch.Tensor, location: str) -> Reached:
        label = self._paths.get(id(tensor), "a tensor that is used here")
        if problem := why_unusable(tensor):
            raise DrydockError(f"{location}: error: {label} {problem}")
        layout = Layout.of(tensor)
        root = self._root_of(tensor, layout, f"{location}: error: {label}")
        number = self._script.number(root)
        if number not in self._needs.uses:
            self._needs.uses[number] = self._first_use(tensor, root, location)
        return Reached(number, root.dtype, root.shape, root.packed().strides, layout.view_in(root))

    def _root_of(self, tensor: torch.Tensor, layout: Layout, subject: str) -> Layout:
        for state_dict in (self._weights, *self._modules):
            if entry := state_dict.holder_of(layout):
                if not entry.dtype.is_complex and len(entry.shape) <= MAX_RANK:
                    return entry
                if state_dict is self._weights or self._is_parameter(tensor, layout):
                    raise DrydockError(
                        f"{subject} is a weight that is complex or has over {MAX_RANK} dimensions. "
                        "Store it real and flatter, and view it inside the function."
                    )
        if overlapped := self._weights.overlapping(layout):
            name = self._weights.names[overlapped[0]][0]
            raise DrydockError(
                f"{subject} shares memory with the weight {name}, but is not a view of that alone. "
                "Compute it from the weights inside the function."
            )
        if not layout.size:
            return layout.flat(0, 0).as_real()
        return self._script.known_holder(layout) or self._new_root(tensor, layout)

    def _new_root(self, tensor: torch.Tensor, layout: Layout) -> Layout:
        """Other views of the storage may follow, and must see what is written. So by default the root is all of it."""
        size = layout.storage.nbytes()
        storage = layout.flat(0, size)
        neighbours = [other for other, _, _ in self._neighbours[layout.storage_id]]
        widest = max((other for other in neighbours if other.holds(layout)), key=lambda one: one.size, default=layout)
        # Inductor copies a whole root to write a part, so the layers of one large cache are better apart.
        is_apart = widest in neighbours and all(widest.holds(other) for other in neighbours if other.overlaps(widest))
        if (
            is_apart
            or self._weights.overlapping(storage)
            or self._is_parameter(tensor, storage)
            # A slice of a large table should not bring the rest into the bundle.
            or (size > max(_SMALL_STORAGE, 2 * layout.size) and not contents.is_uniform(storage))
        ):
            candidates = [widest, layout.flat(widest.start, widest.end), layout.flat(layout.start, layout.end)]
        else:
            base = [Layout.of(tensor._base)] if tensor._base is not None and has_layout(tensor._base) else []
            candidates = [other for other in (layout, *base, *neighbours) if other.size == size] + [storage]
        roots = (candidate.as_real() for candidate in candidates if candidate.is_dense)
        return next(root for root in roots if len(root.shape) <= MAX_RANK and root.holds(layout))

    def _is_parameter(self, tensor: torch.Tensor, layout: Layout) -> bool:
        sharing = (other for at, other, _ in self._neighbours[layout.storage_id] if at.overlaps(layout))
        return bool(layout.size) and any(
            isinstance(one, torch.nn.Parameter) for one in (tensor, tensor._base, *sharing)
        )

    def _first_use(self, tensor: torch.Tensor, root: Layout, location: str) -> Use:
        inside = [(layout, place) for layout, _, place in self._neighbours[root.storage_id] if root.holds(layout)]
        widest = max(inside, key=lambda pair: pair[0].size, default=None)
        return Use(
            root,
            widest[1].path.lstrip(".") if widest else "",
            location,
            frozenset(place.identity for _, place in inside),
            is_parameter=self._is_parameter(tensor, root),
            is_from_parameters=tensor.grad_fn is not None,
            names=self._weights.names.get(root, ()),
            owner=self._weights.owner,
        )

    def use(self, root: int, is_written: bool) -> None:
        """The plan reads or writes this root. Its value is taken now, since the script may go on to change it."""
        if root == FAULT_ROOT:
            return
        use = self._needs.uses[root]
        use.is_used = True
        use.is_written |= is_written
        if use.is_parameter and not use.names:
            self._keep_modules_that_hold(use)
        if use.contents is None and (is_written or not (use.names or use.is_parameter)):
            use.contents = contents.read(use.layout) if use.layout.is_dense else contents.Contents()

    def _keep_modules_that_hold(self, use: Use) -> None:
        holders = [module for module in self._holders() if use.layout in module.names]
        if not holders:
            self._refuse_parameter(use)
        self._adopted = holders[0]

    def _holders(self) -> list[StateDict]:
        unnamed = [use for use in self._needs.uses.values() if use.is_used and use.is_parameter and not use.names]
        return [module for module in self._modules if all(use.layout in module.names for use in unnamed)]

    def _refuse_parameter(self, use: Use) -> NoReturn:
        raise DrydockError(
            f"{use.location}: error: {use.label} is a parameter, and it is not clear what a checkpoint calls it. "
            "Pass weights= with a module that holds all the parameters, such as nn.ModuleDict({...})."
        )

    def read_on_host(self, root: int, location: str) -> None:
        """The root's value is built into the plan, so nothing may change it."""
        use = self._needs.uses[root]
        if use.names or use.is_parameter or any(use.layout in module.names for module in self._modules):
            raise DrydockError(
                f"{location}: error: {use.label} is read on the host, but it is a weight, and a build has no value for "
                "it. Keep it on the GPU, as with torch.where, or make it a Python number."
            )
        use.host_read = use.host_read or location

    def value_on_host(self, tensor: torch.Tensor, location: str) -> torch.Tensor:
        """Like `read_on_host`, and gives the true value as a CPU tensor, also that of a tensor on the meta device."""
        root = self.reach(tensor, location).root
        self.read_on_host(root, location)
        layout = Layout.of(tensor)
        found = contents.read(layout)
        if found.problem:
            label = self._needs.uses[root].label
            raise DrydockError(f"{location}: error: {label} is read on the host, and its value {found.problem}")
        memory = bytearray(found.pattern) * max(1, layout.size // len(found.pattern))
        return torch.frombuffer(memory, dtype=layout.dtype).as_strided(layout.shape, layout.strides)

    def report(self, message: str) -> int:
        """Note a fault that the function's kernels can report. Return the root of the word where they store it."""
        self._needs.faults[message] = None
        return FAULT_ROOT

    @contextmanager
    def watching(self) -> Iterator[Watch]:
        """Around each trace. Whatever the trace changes in the script's objects is put back."""
        watch = Watch(reachable_from(self._needs.owner, self._fn), self)
        try:
            yield watch
        finally:
            watch.restore()

    def is_reached(self, tensor: torch.Tensor) -> bool:
        return has_layout(tensor) and self._script.known_holder(Layout.of(tensor)) is not None

    def note_rebound(self, tensor: torch.Tensor, places: set[tuple[int, Any]]) -> None:
        layout = Layout.of(tensor)
        sharing = [place for at, _, place in self._neighbours[layout.storage_id] if at.overlaps(layout)]
        others = [place.path for place in sharing if place.identity not in places]
        if others or not layout.is_dense:
            path = next((place.path for place in sharing if place.identity in places), "a tensor")
            raise DrydockError(
                f"{path} gets a new value at each call, but its first one shares memory with "
                f"{others[0] if others else 'other elements'}. Give it memory of its own, with clone()."
            )
        if root := self._script.known_holder(layout):
            self._needs.rebound.add(self._script.number(root))

    def note_forgotten(self, places: set[tuple[int, Any]]) -> None:
        self._needs.forgotten |= places

    def needs(self) -> Needs:
        if module := self._adopted:
            unnamed = [use for use in self._needs.uses.values() if not use.names and use.layout in module.names]
            taken = {name for names in self._weights.names.values() for name in names}
            is_ambiguous = any(not taken.isdisjoint(module.names[use.layout]) for use in unnamed)
            if is_ambiguous or len(self._holders()) > 1:
                self._refuse_parameter(next(use for use in unnamed if use.is_parameter))
            for use in unnamed:
                use.names, use.owner = module.names[use.layout], module.owner
            if self._needs.owner is None:
                self._needs.owner = module.owner
            self._adopted = None
        return self._needs

    def live_tensors(self) -> dict[str, torch.Tensor]:
        for tensor, _ in self._tensors:
            with suppress(DrydockError):  # a function that reads such a tensor is in no bundle
                self.reach(tensor, "")
        roots = {use.path: use.layout for use in self._needs.uses.values()}
        for state_dict in (*self._modules, self._weights):
            roots |= {name: layout for layout, names in state_dict.names.items() for name in names}
        return {name: layout.tensor() for name, layout in roots.items()}


def live_tensors(fn: Any, weights: Any) -> dict[str, torch.Tensor]:
    """The script's own memory for each name that a model could give, on any device. Constants may have other names."""
    return ModelTensors().declare("", fn, weights).live_tensors()
