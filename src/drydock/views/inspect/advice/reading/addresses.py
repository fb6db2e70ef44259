"""How a tensor of addresses changes along an axis, and which values keep it from being aligned.

Triton's own analysis says only how wide an access may be. This one also keeps the reasons. It does not have the last
word: advice is given only where the assembly shows a narrow access too.
"""

import re
from typing import NamedTuple

from drydock.views.inspect.advice.reading.ir import Op, Value, bits_of, constant_of

Axis = int | None  # None for a scalar, or for a tensor whose every element counts

_SAME = ("extsi", "extui", "trunci", "index_cast", "convert_layout", "bitcast")
_SUMS = ("addi", "subi", "addptr")
CLAMPS = ("minsi", "maxsi", "minui", "maxui", "select")
_ELEMENTWISE = re.compile(r"\w+i|select|load")
_AS_ALIGNED_AS_OPERANDS = (*_SUMS, *CLAMPS, "remsi", "remui")
_LARGE = 1 << 30


class Step(NamedTuple):
    """The distance between neighbours: a constant, or a multiple of values that are only known at run time."""

    constant: int
    strides: frozenset[Value] = frozenset()


FLAT, CONTIGUOUS = Step(0), Step(1)


def _sources(value: Value) -> list[Value]:
    """The values that control flow may pass on as this one. The first does not depend on it."""
    op, place, role = value
    yielded = [one.operands for one in op.body if one.name == "yield"]
    if op.name == "for" and (role, place) != ("argument", 0):
        place -= role == "argument"
        return [op.operands[3 + place], *(operands[place] for operands in yielded)]
    if op.name == "while" and role == "argument":
        return [op.operands[place], *(operands[place] for operands in yielded)]
    if op.name == "while":
        return [one.operands[1 + place] for one in op.body if one.name == "condition"]
    return [operands[place] for operands in yielded] if op.name == "if" else op.operands[1:] * (op.name == "select")


def _viewed(op: Op, axis: Axis) -> tuple[Value, Axis] | None:
    """The operand and its axis, if the operation only arranges or retypes its elements."""
    if op.name in _SAME or (axis is None and op.name in ("expand_dims", "broadcast", "trans")):
        return op.operands[0], axis
    if axis is None or op.name == "splat":
        return (op.operands[0], None) if op.name == "splat" else None
    if op.name == "expand_dims":
        (new,) = op.numbers("axis")
        return op.operands[0], None if axis == new else axis - (axis > new)
    if op.name == "broadcast":
        return op.operands[0], None if op.tensors[0].shape[axis] == 1 else axis
    return (op.operands[0], (op.numbers("order") or [1, 0])[axis]) if op.name == "trans" else None


def _scalar(value: Value) -> Value:
    while value.role == "result" and (viewed := _viewed(value.op, None)):
        value = viewed[0]
    return value


def _hint(op: Op, name: str, axis: Axis) -> int:
    numbers = op.numbers(name) if name in op.text else []
    return numbers[min(axis or 0, len(numbers) - 1)] if numbers else 1


def parameter_divisor(value: Value) -> int:
    """In elements, for a pointer."""
    declaration = re.split(r"%[\w$.-]+: ", value.op.text)[value.place + 1]
    hint, pointee = re.search(r"divisibility = (\d{1,9})", declaration), re.match(r"!tt\.ptr<(\w+)", declaration)
    return max(int(hint[1]) * 8 // (bits_of(pointee[1]) if pointee else 8), 1) if hint else 1


def is_parameter(value: Value) -> bool:
    return value.op.name == "func" and value.role == "argument" and value.op.text.startswith(" public")


def _rank(value: Value) -> int:
    """Of a product's two factors, the one that a user can most easily change comes first."""
    return 0 if is_parameter(value) else 1 if value.op.name == "constant" else 2 if value.op.name == "load" else 3


class Addresses:
    def __init__(self) -> None:
        self._steps: dict[tuple[Value, Axis], Step | None] = {}
        self._divisors: dict[tuple[Value, Axis], int] = {}
        self._causes: dict[tuple[Value, Axis, int], frozenset[Value]] = {}
        self._mask_causes: dict[tuple[Value, Axis, int], frozenset[Value] | None] = {}

    def step(self, value: Value, axis: Axis) -> Step | None:
        """None if the distance varies, as it does in a gather."""
        if axis is None:
            return FLAT
        if (value, axis) not in self._steps:
            self._steps[value, axis] = self._step(value, axis)
        return self._steps[value, axis]

    def _step(self, value: Value, axis: int) -> Step | None:
        op = value.op
        if op.name == "make_range" or _hint(op, "tt.contiguity", axis) > 1:
            return CONTIGUOUS
        if self.is_clamp(value, axis):
            return CONTIGUOUS
        if op.name == "select" and op.tensors[1:] and self.step(op.operands[0], axis) != FLAT:
            return None
        if sources := _sources(value):
            first = self._steps[value, axis] = self.step(sources[0], axis)
            return first if all(self.step(source, axis) == first for source in sources) else None
        if viewed := _viewed(op, axis):
            return self.step(*viewed)
        if op.name == "constant" or not (_ELEMENTWISE.fullmatch(op.name) or op.name in _SUMS):
            return FLAT if op.name == "constant" and "[" not in op.text.rpartition("} ")[2] else None
        steps = [step for operand in op.operands if (step := self.step(operand, axis))]
        if len(steps) < len(op.operands) or all(step == FLAT for step in steps):
            return FLAT if len(steps) == len(op.operands) else None
        if op.name in _SUMS:
            sign = -1 if op.name == "subi" else 1
            return Step(steps[0].constant + sign * steps[1].constant, steps[0].strides | steps[1].strides)
        if op.name == "muli" and FLAT in steps:
            step, factor = steps[steps[0] == FLAT], _scalar(op.operands[steps.index(FLAT)])
            times = constant_of(factor)
            return Step(0, step.strides | {factor}) if times is None else Step(step.constant * times, step.strides)
        return steps[0] if op.name in ("remsi", "remui") and steps == [CONTIGUOUS, FLAT] else None

    def is_clamp(self, value: Value, axis: Axis) -> bool:
        """Whether it is a contiguous index that is held within a bound. Triton then takes it for a gather."""
        op = value.op
        if op.name not in CLAMPS or (op.name == "select" and self.step(op.operands[0], axis) == FLAT):
            return False
        return {self.step(operand, axis) for operand in op.operands[-2:]} == {CONTIGUOUS, FLAT}

    def divisor(self, value: Value, axis: Axis) -> int:
        """A power of two that divides the first element of each run along the axis."""
        if (value, axis) not in self._divisors:
            self._divisors[value, axis] = _LARGE  # until a loop's value is known, it limits nothing
            hinted = 1 if value.role == "argument" else _hint(value.op, "tt.divisibility", axis)
            if hinted > 1 and (pointee := re.search(r"!tt\.ptr<(\w+)", value.op.text)):
                hinted = max(hinted * 8 // bits_of(pointee[1]), 1)
            self._divisors[value, axis] = min(max(hinted, self._divisor(value, axis)), _LARGE)
        return self._divisors[value, axis]

    def _terms(self, value: Value, axis: Axis) -> list[tuple[Value, Axis]]:
        """The values that must all be aligned for this one to be."""
        op = value.op
        if self.is_clamp(value, axis):
            return []
        if sources := _sources(value):
            return [(source, axis) for source in sources]
        if op.name == "for":
            return [(op.operands[0], None), (op.operands[2], None)]
        if viewed := _viewed(op, axis):
            return [viewed]
        return [(operand, axis) for operand in op.operands] if op.name in _AS_ALIGNED_AS_OPERANDS else []

    def _divisor(self, value: Value, axis: Axis) -> int:
        op = value.op
        if is_parameter(value):
            return parameter_divisor(value)
        if terms := self._terms(value, axis):
            return min(self.divisor(*term) for term in terms)
        if op.name == "muli":
            return self.divisor(op.operands[0], axis) * self.divisor(op.operands[1], axis)
        if op.name in ("divsi", "divui") and (by := constant_of(op.operands[1])) and not by & by - 1:
            return max(self.divisor(op.operands[0], None) // by, 1)
        number = op.numbers("start")[0] if op.name == "make_range" and axis is not None else constant_of(value)
        return 1 if number is None else number & -number or _LARGE

    def causes(self, value: Value, axis: Axis, width: int) -> frozenset[Value]:
        """The values that keep each run along the axis from starting at a multiple of `width`."""
        if self.divisor(value, axis) >= width:
            return frozenset()
        if (key := (value, axis, width)) not in self._causes:
            self._causes[key] = frozenset()
            if terms := self._terms(value, axis):
                self._causes[key] = frozenset().union(*(self.causes(*term, width) for term in terms))
            elif value.op.name == "muli":
                left, right = value.op.operands
                pairs = ((right, left), (left, right))
                sides = [self.causes(one, axis, width // self.divisor(other, axis)) for one, other in pairs]
                self._causes[key] = min(sides, key=lambda side: max(map(_rank, side), default=4))
            else:
                self._causes[key] = frozenset([value])
        return self._causes[key]

    def mask_causes(self, mask: Value, axis: Axis, width: int) -> frozenset[Value] | None:
        """The values that let a mask change within `width` elements. None if nothing would stop that.

        A comparison such as `i <= n` is itself the cause, since it changes just after an aligned element.
        """
        if (key := (mask, axis, width)) not in self._mask_causes:
            self._mask_causes[key] = self._of_mask(*key)
        return self._mask_causes[key]

    def _of_mask(self, mask: Value, axis: Axis, width: int) -> frozenset[Value] | None:
        op = mask.op
        if self.step(mask, axis) == FLAT:
            return frozenset()
        if mask.role == "result" and (viewed := _viewed(op, axis)):
            return self.mask_causes(*viewed, width)
        if op.name in ("andi", "ori"):
            left, right = (self.mask_causes(operand, axis, width) for operand in op.operands)
            return None if left is None or right is None else left | right
        steps = [self.step(operand, axis) for operand in op.operands] if op.name == "cmpi" else []
        if steps not in ([CONTIGUOUS, FLAT], [FLAT, CONTIGUOUS]):
            return None
        below, limit = ("lt", op.operands[1]) if steps[1] == FLAT else ("gt", op.operands[0])
        if op.text[2:4] == below and constant_of(limit) in range(width):
            return None  # too few elements are left to move together, as when a size is 1
        is_bound = op.text[2:4] in (("lt", "ge") if steps[1] == FLAT else ("gt", "le"))
        return (
            frozenset().union(*(self.causes(one, axis, width) for one in op.operands))
            if is_bound
            else frozenset([mask])
        )
