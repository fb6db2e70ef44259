"""A plan's arithmetic as expression trees, which lowering puts in registers."""

import functools
import math
import operator
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from drydock.schema.function import Opcode, Operation, ValueKind

LARGEST = 2**63 - 1


class Variable(NamedTuple):
    dimension: int


class Applied(NamedTuple):
    code: Opcode
    left: "Expression"
    right: "Expression"


Expression = int | Variable | Applied


def float_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def scalar_value(kind: ValueKind, bits: int) -> bool | int | float:
    return float_of(bits) if kind == ValueKind.FLOAT else bool(bits) if kind == ValueKind.BOOL else bits


def float_of(bits: int) -> float:
    return float(struct.unpack("<d", bits.to_bytes(8, "little", signed=True))[0])


def _on_floats(function: Callable[[float, float], float]) -> Callable[[int, int], int]:
    return lambda left, right: float_bits(function(float_of(left), float_of(right)))


def _power(base: int, exponent: int) -> int:
    if not 0 <= exponent < 64 and (exponent < 0 or abs(base) > 1):
        raise OverflowError
    return int(base**exponent)


Meanings = Mapping[Opcode, Callable[[Any, Any], Any]]
MEANINGS: Meanings = {
    Opcode.ADD: operator.add,
    Opcode.MULTIPLY: operator.mul,
    Opcode.FLOOR_DIVIDE: operator.floordiv,
    Opcode.MODULO: operator.mod,
    Opcode.MINIMUM: min,
    Opcode.MAXIMUM: max,
    Opcode.LESS: lambda left, right: int(left < right),
    Opcode.EQUAL: lambda left, right: int(left == right),
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.XOR: operator.xor,
    Opcode.POWER: _power,
    Opcode.TO_FLOAT: lambda left, _: float_bits(float(left)),
    Opcode.FLOAT_ADD: _on_floats(operator.add),
    Opcode.FLOAT_MULTIPLY: _on_floats(operator.mul),
    Opcode.FLOAT_DIVIDE: _on_floats(operator.truediv),
}
_NEUTRAL = {Opcode.ADD: 0, Opcode.MULTIPLY: 1}


def apply(code: Opcode, left: Expression, right: Expression = 0) -> Expression:
    if isinstance(left, int) and isinstance(right, int):
        return int(MEANINGS[code](left, right))
    if code in _NEUTRAL and _NEUTRAL[code] in (left, right):
        return right if left == _NEUTRAL[code] else left
    return Applied(code, left, right)


def add(left: Expression, right: Expression) -> Expression:
    return apply(Opcode.ADD, left, right)


def multiply(left: Expression, right: Expression) -> Expression:
    return 0 if 0 in (left, right) else apply(Opcode.MULTIPLY, left, right)


def is_truth(expression: Expression) -> bool:
    """Whether the expression can only be 0 or 1."""
    if not isinstance(expression, Applied):
        return expression in (0, 1)
    is_logic = expression.code in (Opcode.AND, Opcode.OR, Opcode.XOR)
    return expression.code in (Opcode.LESS, Opcode.EQUAL) or (is_logic and all(map(is_truth, expression[1:])))


def negated(truth: Expression) -> Expression:
    if isinstance(truth, Applied) and truth.code == Opcode.XOR and truth.right == 1:
        return truth.left
    return apply(Opcode.XOR, truth, 1)


def all_of(truths: Iterable[Expression]) -> Expression:
    return functools.reduce(functools.partial(apply, Opcode.AND), [1, *truths])


def is_multiple(expression: Expression, divisor: int) -> Expression:
    return apply(Opcode.EQUAL, apply(Opcode.MODULO, expression, divisor), 0)


def known_divisor(expression: Expression) -> int:
    """A number that divides every value of the integer, as its form shows; 0 if the value is 0."""
    if not isinstance(expression, Applied) or expression.code not in (Opcode.ADD, Opcode.MULTIPLY):
        return abs(expression) if isinstance(expression, int) else 1
    left, right = known_divisor(expression.left), known_divisor(expression.right)
    return left * right if expression.code == Opcode.MULTIPLY else math.gcd(left, right)


def evaluate(expression: Expression, point: Sequence[Any], meanings: Meanings = MEANINGS) -> Any:
    if isinstance(expression, Applied):
        code, left, right = expression
        return meanings[code](evaluate(left, point, meanings), evaluate(right, point, meanings))
    return point[expression.dimension] if isinstance(expression, Variable) else expression


def magnitude(expression: Expression, bounds: Sequence[tuple[int, int]]) -> int:
    """A bound on the absolute value of an integer, with each dimension within its own."""
    if not isinstance(expression, Applied):
        return max(map(abs, bounds[expression.dimension])) if isinstance(expression, Variable) else abs(expression)
    left, right = magnitude(expression.left, bounds), magnitude(expression.right, bounds)
    sizes = {Opcode.MULTIPLY: left * right, Opcode.MODULO: right, Opcode.FLOOR_DIVIDE: left, Opcode.POWER: LARGEST}
    return 1 if is_truth(expression) else sizes.get(expression.code, left + right)


def as_line(expression: Expression) -> tuple[int | None, int, int] | None:
    """The dimension, slope and intercept, if the expression is linear in one dimension or in none."""
    if not isinstance(expression, Applied):
        return (expression.dimension, 1, 0) if isinstance(expression, Variable) else (None, 0, expression)
    left, right = as_line(expression.left), as_line(expression.right)
    if not left or not right or len({left[0], right[0]} - {None}) > 1:
        return None
    dimension = right[0] if left[0] is None else left[0]
    if expression.code == Opcode.ADD:
        return dimension, left[1] + right[1], left[2] + right[2]
    if expression.code == Opcode.MULTIPLY and not (left[1] and right[1]):
        return dimension, left[1] * right[2] + left[2] * right[1], left[2] * right[2]
    return None


class Emitter:
    """Puts expressions in registers, each once."""

    def __init__(self, dimension_count: int) -> None:
        self.operations: list[Operation] = []
        self._first = dimension_count
        self._registers: dict[Operation, int] = {}
        # By `id`, since hashing a tree walks all of it. Each tree is held, so that its `id` stays its own.
        self._seen: dict[int, tuple[Expression, int]] = {}

    def _emit(self, operation: Operation) -> int:
        if operation not in self._registers:
            self._registers[operation] = self._first + len(self.operations)
            self.operations.append(operation)
        return self._registers[operation]

    def _operation(self, node: Applied | int) -> Operation:
        if isinstance(node, Applied):
            return Operation(node.code, self._seen[id(node.left)][1], self._seen[id(node.right)][1])
        if not -LARGEST - 1 <= node <= LARGEST:
            raise OverflowError(node)
        return Operation(Opcode.CONSTANT, constant=node)

    def register(self, expression: Expression) -> int:
        # No recursion: an offset in the workspace is as deep as there are slots before it.
        stack = [expression]
        while stack:
            node = stack[-1]
            if isinstance(node, Applied) and (unseen := [one for one in node[:0:-1] if id(one) not in self._seen]):
                stack += unseen
            elif id(stack.pop()) not in self._seen:
                register = node.dimension if isinstance(node, Variable) else self._emit(self._operation(node))
                self._seen[id(node)] = (node, register)
        return self._seen[id(expression)][1]

    def require(self, truth: Expression) -> None:
        self._emit(Operation(Opcode.REQUIRE, self.register(truth)))
