"""Joins the inputs' functions. Those of one model go together, since they share its state."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from drydock.builder.merge.parts import Conflicts, declaration_of
from drydock.plan.passes.joining import join_functions
from drydock.plan.passes.joining_models import join_models
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function, Plan
from drydock.schema.model import Model, Role


class Declared(NamedTuple):
    """One plan of a function, and the input that has it."""

    source: str
    function: Function

    @property
    def plan(self) -> Plan:
        return self.function.plans[0]


def _code(plan: Plan) -> object:
    """All but the source lines."""
    regions = (region.with_launches(lambda launch: replace(launch, location="")) for region in plan.regions)
    return plan.inputs, [replace(region, rejection=region.rejection and "rejected") for region in regions]


def _own_tensors(model: Model | None) -> object:
    """Weights and state. State with no name is known only by its position."""
    tensors = enumerate(model.tensors if model else ())
    return {(tensor.names or at, tensor) for at, tensor in tensors if tensor.role in (Role.WEIGHT, Role.STATE)}


def _joined(earlier: Sequence[Declared], later: Sequence[Declared]) -> list[Declared]:
    """Raises DrydockError if the later plans cannot be added."""
    models = {id(one.function.model): one for one in earlier if one.plan.target in {new.plan.target for new in later}}
    for other in models.values():
        if _own_tensors(other.function.model) != _own_tensors(later[0].function.model):
            raise DrydockError(f"its weights or state are others than those of {other.function.name}.")
    # A build has one model for a target. Here each input has its own, whose constants may differ.
    both = [*earlier, *later]
    apart = [
        replace(one.function, plans=(replace(one.plan, target=f"{one.plan.target} in {one.source}"),)) for one in both
    ]
    by_declaration: dict[object, list[Declared]] = defaultdict(list)
    kept = []
    for at, (one, function) in enumerate(zip(both, join_models(apart), strict=True)):
        new = Declared(one.source, replace(function, plans=(replace(function.plans[0], target=one.plan.target),)))
        same = by_declaration[function.name, declaration_of(new.plan)]
        if at < len(earlier):
            same.append(new)
        elif same and all(_code(other.plan) != _code(new.plan) for other in same):
            raise DrydockError(f"{function.name} has other launches for the same inputs on {new.plan.target}.")
        kept += [new] if at < len(earlier) or not same else []
    join_functions([one.function for one in kept], ())  # it checks that their interfaces agree
    return kept


def join_declared(by_input: Sequence[Sequence[Declared]], conflicts: Conflicts) -> list[Function]:
    """The plans to keep, each as a function of its own."""
    groups: dict[str, list[Declared]] = {}  # by the name of each function in the group
    for declared in by_input:
        by_model: dict[str, list[Declared]] = defaultdict(list)
        for one in declared:
            by_model[(one.function.model or one.function).name].append(one)
        for later in by_model.values():
            names = list(dict.fromkeys(one.function.name for one in later))
            linked = {id(groups[name]): groups[name] for name in names if name in groups}
            earlier = [one for group in linked.values() for one in group]
            try:
                group = _joined(earlier, later) if earlier else later
            except DrydockError as error:
                shared, source = next(name for name in names if name in groups), later[0].source
                conflicts.add(
                    f"{shared} is another function in {source} than in {groups[shared][0].source}: {error}",
                    f"{', '.join(names)} of {source} {'is' if len(names) == 1 else 'are'} left out.",
                )
                continue
            groups |= dict.fromkeys((one.function.name for one in group), group)
    return [one.function for group in {id(group): group for group in groups.values()}.values() for one in group]
