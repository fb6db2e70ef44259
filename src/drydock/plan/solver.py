"""Finds sizes that meet conditions, or proves that there are none."""

import functools
import itertools
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from drydock.schema.errors import DrydockError, needing_dependencies
from drydock.schema.expressions import Applied, Expression, Variable, apply, is_truth
from drydock.schema.function import Dimension, Opcode

with needing_dependencies():  # the capture process is the first to need it
    import z3

# Each theory is quick where the other is slow, so they take turns. A plan is the same whichever answers.
_TIMEOUTS_MS = (250, 2_000, 30_000)
_BITS = 64


class _Integers:
    """Expressions over z3's integers: quick for sums, and for products and remainders of constants."""

    def __init__(self, count: int) -> None:
        self.variables = [self._variable(f"d{index}") for index in range(count)]
        self.number = functools.cache(self._number)
        self.truth = functools.cache(self._truth)

    def _variable(self, name: str) -> Any:
        return z3.Int(name)

    def _constant(self, value: int) -> Any:
        return z3.IntVal(value)

    def _quotient(self, left: Any, right: Any) -> Any:
        return z3.If(right > 0, left / right, -left / -right)

    def _remainder(self, left: Any, right: Any) -> Any:
        return (
            left % right
            if z3.is_int_value(right) and right.as_long() > 0
            else left - right * self._quotient(left, right)
        )

    def new_solver(self) -> Any:
        return z3.SimpleSolver()

    def _bitwise(self, operation: Any, left: Any, right: Any) -> Any:
        return z3.BV2Int(operation(z3.Int2BV(left, _BITS), z3.Int2BV(right, _BITS)), is_signed=True)

    def value_in(self, model: Any, variable: Any) -> int:
        return int(model.eval(variable, model_completion=True).as_long())

    def _truth(self, expression: Expression) -> Any:
        if not isinstance(expression, Applied) or not is_truth(expression):
            return self.number(expression) != 0
        code, left, right = expression
        if code in (Opcode.LESS, Opcode.EQUAL):
            return (
                self.number(left) < self.number(right)
                if code == Opcode.LESS
                else self.number(left) == self.number(right)
            )
        return {Opcode.AND: z3.And, Opcode.OR: z3.Or, Opcode.XOR: z3.Xor}[code](self.truth(left), self.truth(right))

    def _number(self, expression: Expression) -> Any:
        if not isinstance(expression, Applied):
            return (
                self.variables[expression.dimension] if isinstance(expression, Variable) else self._constant(expression)
            )
        if is_truth(expression):
            return z3.If(self.truth(expression), self._constant(1), self._constant(0))
        code, left, right = expression.code, self.number(expression.left), self.number(expression.right)
        if code in (Opcode.ADD, Opcode.MULTIPLY):
            return left + right if code == Opcode.ADD else left * right
        if code == Opcode.FLOOR_DIVIDE:
            return self._quotient(left, right)
        if code == Opcode.MODULO:
            return self._remainder(left, right)
        if code in (Opcode.MINIMUM, Opcode.MAXIMUM):
            return z3.If(left < right if code == Opcode.MINIMUM else left > right, left, right)
        if code == Opcode.POWER:
            powers = [self._constant(1)]
            for _ in range(expression.right if isinstance(expression.right, int) else _BITS - 1):
                powers.append(z3.simplify(powers[-1] * left))
            return z3.simplify(
                functools.reduce(lambda rest, at: z3.If(right == at, powers[at], rest), range(len(powers)), powers[0])
            )
        operations = {
            Opcode.AND: z3.BitVecRef.__and__,
            Opcode.OR: z3.BitVecRef.__or__,
            Opcode.XOR: z3.BitVecRef.__xor__,
        }
        return self._bitwise(operations[code], left, right)


class _BitVectors(_Integers):
    """Over bit vectors too wide to overflow: for masks, and for products and quotients of sizes."""

    def __init__(self, count: int, width: int) -> None:
        self._width = width
        super().__init__(count)

    def _variable(self, name: str) -> Any:
        return z3.BitVec(name, self._width)

    def _constant(self, value: int) -> Any:
        return z3.BitVecVal(value, self._width)

    def _quotient(self, left: Any, right: Any) -> Any:
        if z3.is_bv_value(right) and right.as_signed_long() > 0 and right.as_long().bit_count() == 1:
            return left >> (right.as_long().bit_length() - 1)
        return (left - left % right) / right

    def _remainder(self, left: Any, right: Any) -> Any:
        is_mask = z3.is_bv_value(right) and right.as_signed_long() > 0 and right.as_long().bit_count() == 1
        return left & (right - 1) if is_mask else left % right

    def _bitwise(self, operation: Any, left: Any, right: Any) -> Any:
        return operation(left, right)

    def new_solver(self) -> Any:
        return z3.SolverFor("QF_BV")

    def value_in(self, model: Any, variable: Any) -> int:
        return int(model.eval(variable, model_completion=True).as_signed_long())


class Solver:
    def __init__(self, dimensions: Sequence[Dimension], conditions: Iterable[Expression] = ()) -> None:
        self._integers = _Integers(len(dimensions))
        self._bit_vectors = functools.cache(functools.partial(_BitVectors, len(dimensions)))
        # A float may have any bits, and no condition reads it.
        self._bounds = [(one.least, one.most) if one.least >= 0 else (0, 0) for one in dimensions]
        self._assumed = list(conditions)
        self._bit_vectors_won_last = True
        self._measure = functools.cache(self._measured)

    def _measured(self, expression: Expression) -> tuple[int, int, bool]:
        """Bounds on the magnitude of the expression and of anything within it, and whether it is linear."""
        if not isinstance(expression, Applied):
            size = self._bounds[expression.dimension][1] if isinstance(expression, Variable) else abs(expression)
            return size, size, True
        code, (left, *inner), (right, *other) = expression.code, *map(self._measure, expression[1:])
        sizes = {Opcode.MULTIPLY: left * right, Opcode.MODULO: right, Opcode.FLOOR_DIVIDE: left}
        size = 1 if is_truth(expression) else 2**_BITS if code == Opcode.POWER else sizes.get(code, left + right)
        if code in (Opcode.MULTIPLY, Opcode.FLOOR_DIVIDE, Opcode.MODULO):
            is_linear = isinstance(expression.right, int) or (
                code == Opcode.MULTIPLY and isinstance(expression.left, int)
            )
        else:
            is_linear = code in (Opcode.ADD, Opcode.MINIMUM, Opcode.MAXIMUM) or is_truth(expression)
        return size, max(size, inner[0], other[0]), is_linear and bool(inner[1] and other[1])

    def assume(self, truth: Expression) -> None:
        self._assumed.append(truth)

    @contextmanager
    def assuming(self, truths: Iterable[Expression]) -> Iterator[None]:
        """These truths, and whatever is assumed within the block, are forgotten afterwards."""
        count = len(self._assumed)
        self._assumed += truths
        try:
            yield
        finally:
            del self._assumed[count:]

    def find(self, *extra: Expression) -> tuple[int, ...] | None:
        truths = (*self._assumed, *extra)
        measures = [self._measure(truth) for truth in (*truths, *map(Variable, range(len(self._bounds))))]
        largest = max((largest for _, largest, _ in measures), default=0)
        theories = [self._integers, self._bit_vectors((largest.bit_length() + 2) // 8 * 8 + 8)]
        is_linear = all(is_linear for *_, is_linear in measures)
        order = theories if is_linear or not self._bit_vectors_won_last else theories[::-1]
        for milliseconds, theory in itertools.product(_TIMEOUTS_MS, order):
            solver = theory.new_solver()
            solver.set(timeout=milliseconds)
            for variable, (least, most) in zip(theory.variables, self._bounds, strict=True):
                solver.add(variable >= least, variable <= most)
            solver.add(*map(theory.truth, truths))
            verdict = solver.check()
            if verdict != z3.unknown and not is_linear:
                self._bit_vectors_won_last = theory is not self._integers
            if verdict == z3.sat:
                return tuple(theory.value_in(solver.model(), variable) for variable in theory.variables)
            if verdict == z3.unsat:
                return None
        raise DrydockError("its conditions on sizes are too intricate to cover with proof. Narrow or fix some Dims.")

    def nearest(self, wanted: Sequence[int]) -> tuple[int, ...] | None:
        """Like `find`, but the answer does not depend on z3: each size in turn is the wanted one, or else the next
        above, or else the next below. A float is the wanted one."""
        if self.find() is None:
            return None
        point = list(wanted)
        with self.assuming(()):
            for index, (least, most) in enumerate(self._bounds):
                if least < most:
                    point[index] = self._nearest_size(Variable(index), wanted[index], least, most)
                    self.assume(apply(Opcode.EQUAL, Variable(index), point[index]))
        return tuple(point)

    def _nearest_size(self, size: Variable, wanted: int, least: int, most: int) -> int:
        def is_within(low: int, high: int) -> bool:
            return self.find(apply(Opcode.LESS, low - 1, size), apply(Opcode.LESS, size, high + 1)) is not None

        if is_within(wanted, wanted):
            return wanted
        side = range(wanted, most + 1) if is_within(wanted, most) else range(wanted, least - 1, -1)
        return side[bisect_left(side, True, key=lambda end: is_within(min(wanted, end), max(wanted, end)))]
