"""Finds sizes that meet conditions, or proves that there are none."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import z3

from drydock.model.errors import DrydockError
from drydock.model.expressions import Applied, Expression, Variable, is_truth
from drydock.model.function import Code, Dimension

_EFFORT = 3_000_000  # in z3's own steps, which unlike seconds are the same on every machine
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

    def _bitwise(self, operation: Any, left: Any, right: Any) -> Any:
        return z3.BV2Int(operation(z3.Int2BV(left, _BITS), z3.Int2BV(right, _BITS)), is_signed=True)

    def value_in(self, model: Any, variable: Any) -> int:
        return int(model.eval(variable, model_completion=True).as_long())

    def _truth(self, expression: Expression) -> Any:
        if not isinstance(expression, Applied) or not is_truth(expression):
            return self.number(expression) != 0
        code, left, right = expression
        if code in (Code.LESS, Code.EQUAL):
            return (
                self.number(left) < self.number(right) if code == Code.LESS else self.number(left) == self.number(right)
            )
        return {Code.AND: z3.And, Code.OR: z3.Or, Code.XOR: z3.Xor}[code](self.truth(left), self.truth(right))

    def _number(self, expression: Expression) -> Any:
        if not isinstance(expression, Applied):
            return (
                self.variables[expression.dimension] if isinstance(expression, Variable) else self._constant(expression)
            )
        if is_truth(expression):
            return z3.If(self.truth(expression), self._constant(1), self._constant(0))
        code, left, right = expression.code, self.number(expression.left), self.number(expression.right)
        by_positive = isinstance(expression.right, int) and expression.right > 0
        if code in (Code.ADD, Code.MULTIPLY):
            return left + right if code == Code.ADD else left * right
        if code == Code.FLOOR_DIVIDE:
            return self._quotient(left, right)
        if code == Code.MODULO:
            return left % right if by_positive else left - right * self._quotient(left, right)
        if code in (Code.MINIMUM, Code.MAXIMUM):
            return z3.If(left < right if code == Code.MINIMUM else left > right, left, right)
        if code == Code.POWER:
            powers = [self._constant(1)]
            for _ in range(expression.right if isinstance(expression.right, int) else _BITS - 1):
                powers.append(z3.simplify(powers[-1] * left))
            return z3.simplify(
                functools.reduce(lambda rest, at: z3.If(right == at, powers[at], rest), range(len(powers)), powers[0])
            )
        operations = {Code.AND: z3.BitVecRef.__and__, Code.OR: z3.BitVecRef.__or__, Code.XOR: z3.BitVecRef.__xor__}
        return self._bitwise(operations[code], left, right)


class _Words(_Integers):
    """Over bit vectors too wide to overflow where a plan would not: for masks, and products of sizes."""

    def _variable(self, name: str) -> Any:
        return z3.BitVec(name, 2 * _BITS)

    def _constant(self, value: int) -> Any:
        return z3.BitVecVal(value, 2 * _BITS)

    def _quotient(self, left: Any, right: Any) -> Any:
        return (left - left % right) / right

    def _bitwise(self, operation: Any, left: Any, right: Any) -> Any:
        return operation(left, right)

    def value_in(self, model: Any, variable: Any) -> int:
        return int(model.eval(variable, model_completion=True).as_signed_long())


class Solver:
    def __init__(self, dimensions: Sequence[Dimension]) -> None:
        self._theories = (_Integers(len(dimensions)), _Words(len(dimensions)))
        self._bounds = [(dimension.least, dimension.most) for dimension in dimensions]
        self._assumed: list[Expression] = []

    def assume(self, truth: Expression) -> None:
        self._assumed.append(truth)

    @contextmanager
    def assuming(self, truths: Iterable[Expression]) -> Iterator[None]:
        """These, and whatever is assumed within, are forgotten afterwards."""
        count = len(self._assumed)
        self._assumed += truths
        try:
            yield
        finally:
            del self._assumed[count:]

    def find(self, *truths: Expression) -> tuple[int, ...] | None:
        for theory, effort in zip(self._theories, (_EFFORT, 100 * _EFFORT), strict=True):
            solver = z3.SimpleSolver() if theory is self._theories[0] else z3.SolverFor("QF_BV")
            solver.set(rlimit=effort)
            for variable, (least, most) in zip(theory.variables, self._bounds, strict=True):
                solver.add(variable >= least, variable <= most)
            solver.add(*map(theory.truth, (*self._assumed, *truths)))
            verdict = solver.check()
            if verdict == z3.sat:
                return tuple(theory.value_in(solver.model(), variable) for variable in theory.variables)
            if verdict == z3.unsat:
                return None
        raise DrydockError(
            "its conditions on sizes are too intricate to cover with proof. Narrow its Dims, or fix some."
        )
