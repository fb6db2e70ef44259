"""Makes one model of what each target and declaration found, since an instance serves all plans of its functions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from drydock.schema.errors import DrydockError
from drydock.schema.function import Function, Launch, Operand, ValueKind
from drydock.schema.model import Model, ModelTensor, Role

_NAMED_ROLES = (Role.WEIGHT, Role.STATE)


def _groups(parts: Sequence[Function]) -> list[list[int]]:
    """The numbers of the parts that must share a model: those linked by a function's name or a model's."""
    leaders: dict[str, str] = {}

    def leader(name: str) -> str:
        while name in leaders:
            name = leaders[name]
        return name

    for part in parts:
        if part.model and (own := leader(part.name)) != (theirs := leader(part.model.name)):
            leaders[own] = theirs
    with_model = {part.name for part in parts if part.model}
    groups = defaultdict(list)
    for number, part in enumerate(parts):
        if part.name in with_model:
            groups[leader(part.name)].append(number)
    return list(groups.values())


def _where(part: Function) -> str:
    return f"at {part.origin}, for {part.plans[0].target}"


def _check_one_owner(group: Sequence[Function]) -> None:
    """Two modules may use the same names for other tensors, so theirs cannot be joined by name."""
    firsts: dict[str, Function] = {}
    for part in group:
        if part.model and any(tensor.role in _NAMED_ROLES for tensor in part.model.tensors):
            first = firsts.setdefault(part.plans[0].target, part)
            if first.model is not part.model and first.model != part.model:
                raise DrydockError(
                    f"{part.origin}: error: {part.name} has other weights or state here than {first.name} has "
                    f"{_where(first)}. Declarations of one name share one model. Give them the same weights=..., or "
                    "give this one another name with name=..."
                )


def _described(tensor: ModelTensor, other: ModelTensor) -> str:
    """What sets the tensor apart from the other."""
    if tensor.role != other.role:
        return "written" if tensor.role == Role.STATE else "only read"
    if (tensor.dtype, tensor.shape) != (other.dtype, other.shape):
        return f"{tensor.dtype}{list(tensor.shape)}"
    if tensor.strides != other.strides:
        return f"laid out with strides {list(tensor.strides)}"
    if tensor.names != other.names:
        return f"known as {' and '.join(tensor.names)}"
    if tensor.is_in_state_dict != other.is_in_state_dict:
        return f"{'in' if tensor.is_in_state_dict else 'outside'} the state_dict"
    return f"filled at first with 0x{tensor.pattern[:8].hex()}{'...' * (len(tensor.pattern) > 8)}"


class _Union:
    def __init__(self) -> None:
        self.tensors: list[ModelTensor] = []
        self.faults: dict[str, None] = {}
        self._numbers: dict[object, int] = {}
        self._named: dict[str, tuple[ModelTensor, Function]] = {}

    def _check(self, tensor: ModelTensor, part: Function) -> None:
        for name in tensor.names:
            earlier, first = self._named.setdefault(name, (tensor, part))
            if earlier != tensor:
                raise DrydockError(
                    f"{part.origin}: error: {name} is {_described(tensor, earlier)} for {part.plans[0].target}, but "
                    f"{_described(earlier, tensor)} {_where(first)}. A bundle's targets share weights and state. "
                    "Make the model the same on every GPU, or build a bundle for each."
                )

    def _number(self, position: int, tensor: ModelTensor, part: Function) -> int:
        key: object = (Role.FAULT, tensor.names)
        if tensor.role == Role.CONSTANT:
            key = replace(tensor, names=())
        elif tensor.role in _NAMED_ROLES:
            self._check(tensor, part)
            key = tensor.names or (position, tensor)
        if key not in self._numbers:
            self._numbers[key] = len(self.tensors)
            self.tensors.append(tensor)
        return self._numbers[key]

    def add(self, model: Model, part: Function) -> list[int]:
        """Returns the new number of each of the model's tensors."""
        self.faults |= dict.fromkeys(model.faults)
        return [self._number(position, tensor, part) for position, tensor in enumerate(model.tensors)]


def _renumbered(part: Function, numbers: Sequence[int]) -> Function:
    if all(old == new for old, new in enumerate(numbers)):
        return part
    first = len(part.inputs) + len(part.outputs) + 1

    def operand_with(operand: Operand) -> Operand:
        if operand.kind == ValueKind.POINTER and operand.memory >= first:
            return replace(operand, memory=first + numbers[operand.memory - first])
        return replace(operand, items=tuple(map(operand_with, operand.items))) if operand.items else operand

    def launch_with(launch: Launch) -> Launch:
        return replace(launch, operands=tuple(map(operand_with, launch.operands)))

    plans = (
        replace(plan, regions=tuple(one.with_launches(launch_with) for one in plan.regions)) for plan in part.plans
    )
    return replace(part, plans=tuple(plans))


def join_models(parts: Sequence[Function]) -> list[Function]:
    """Each part has one plan. Afterwards, all parts of one name have the same model, or none."""
    joined = list(parts)
    for group in _groups(parts):
        _check_one_owner([parts[at] for at in group])
        union, names = _Union(), []
        numbers: dict[int, list[int]] = {}  # by the `id` of a model, which is slow to hash
        for at in group:
            if model := parts[at].model:
                if id(model) not in numbers:
                    numbers[id(model)] = union.add(model, parts[at])
                joined[at] = _renumbered(parts[at], numbers[id(model)])
                names.append(model.name)
        whole = Model(names[0], tuple(union.tensors), tuple(union.faults))
        for at in group:
            joined[at] = replace(joined[at], model=whole)
    return joined
