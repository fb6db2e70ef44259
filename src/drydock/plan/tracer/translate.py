"""Translates torch's SymPy expressions to a plan's, as an analysis for torch's own `sympy_interp`."""

import functools
import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._sympy.interp import sympy_interp

from drydock.plan import ir
from drydock.schema.expressions import (
    Applied,
    Expression,
    Variable,
    add,
    apply,
    float_bits,
    float_of,
    multiply,
    negated,
)
from drydock.schema.function import Opcode

_MOST_SCALE = 1024


@dataclass(frozen=True)
class Term:
    """What is known of a SymPy expression."""

    expression: Expression | None  # None if a plan has no operation for it
    is_float: bool = False
    # If the term is constant, or monotonic in one dimension, its value at each size of that one.
    value_at: Callable[[int], Any] | None = None
    dimension: int | None = None
    quotient: tuple[Expression, Expression] | None = None  # the two integers, if it is `a / b`

    @staticmethod
    def constant(value: float) -> "Term":
        is_float = isinstance(value, float)
        return Term(float_bits(value) if is_float else int(value), is_float, lambda _: value)

    @staticmethod
    def variable(dimension: int, is_float: bool) -> "Term":
        return Term(Variable(dimension), is_float, None if is_float else int, dimension)


def _minus(value: Expression) -> Expression:
    return multiply(-1, value)


def _either(truth: Expression, then: Expression, otherwise: Expression) -> Expression:
    return add(multiply(truth, then), multiply(negated(truth), otherwise))


def _ceiling(left: Expression, right: Expression) -> Expression:
    return _minus(apply(Opcode.FLOOR_DIVIDE, _minus(left), right))


def _truncated(left: Expression, right: Expression) -> Expression:
    is_negative = apply(Opcode.XOR, apply(Opcode.LESS, left, 0), apply(Opcode.LESS, right, 0))
    return _either(is_negative, _ceiling(left, right), apply(Opcode.FLOOR_DIVIDE, left, right))


def _applying(**codes: Opcode) -> dict[str, Callable[..., Expression]]:
    return {handler: functools.partial(apply, code) for handler, code in codes.items()}


# These tables are by the names of `sympy_interp`'s handlers.
_ON_INTEGERS: dict[str, Callable[..., Expression]] = {
    **_applying(add=Opcode.ADD, mul=Opcode.MULTIPLY, floordiv=Opcode.FLOOR_DIVIDE, pow_by_natural=Opcode.POWER),
    **_applying(mod=Opcode.MODULO, python_mod=Opcode.MODULO, minimum=Opcode.MINIMUM, maximum=Opcode.MAXIMUM),
    **_applying(and_=Opcode.AND, or_=Opcode.OR, lt=Opcode.LESS, eq=Opcode.EQUAL),
    **_applying(bitwise_and=Opcode.AND, bitwise_or=Opcode.OR, bitwise_xor=Opcode.XOR),
    "ne": lambda left, right: negated(apply(Opcode.EQUAL, left, right)),
    "gt": lambda left, right: apply(Opcode.LESS, right, left),
    "ge": lambda left, right: negated(apply(Opcode.LESS, left, right)),
    "le": lambda left, right: negated(apply(Opcode.LESS, right, left)),
    "abs": lambda value: apply(Opcode.MAXIMUM, value, _minus(value)),
    "not_": negated,
    "where": _either,
}
_ON_FLOATS: dict[str, Callable[..., Expression]] = {
    **_applying(add=Opcode.FLOAT_ADD, mul=Opcode.FLOAT_MULTIPLY),
    **_applying(truediv=Opcode.FLOAT_DIVIDE, int_truediv=Opcode.FLOAT_DIVIDE),
    "to_dtype": lambda value: value,
}
_ON_QUOTIENTS = {**_applying(floor_to_int=Opcode.FLOOR_DIVIDE), "ceil_to_int": _ceiling, "trunc_to_int": _truncated}
_GIVING_INTEGERS = {"round_to_int", *_ON_QUOTIENTS, "lt", "le", "gt", "ge", "eq", "ne"}
# With the other operand fixed, each of these only rises or only falls. A quotient does unless its divisor passes 0.
_MONOTONIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "mul", "truediv", "floordiv", "lt", "le", "gt", "ge")},
    **{f"{name}_to_int": getattr(math, name) for name in ("floor", "ceil", "trunc")},
    "round_to_int": round,
    "int_truediv": operator.truediv,
    "to_dtype": float,
    "log2": math.log2,
    "sqrt": math.sqrt,
}


def _exact_quotient(handler: str, terms: Sequence[Term]) -> tuple[Expression, Expression] | None:
    """`n * 0.5` and `n * 1.25` round nothing, so they are quotients of integers."""
    if handler != "mul":
        return None
    for size, scale in (terms, terms[::-1]):
        value = size.expression
        is_converted = isinstance(value, Applied) and value.code == Opcode.TO_FLOAT
        if scale.is_float and isinstance(scale.expression, int) and (is_converted or not size.is_float):
            factor = float_of(scale.expression)
            numerator, denominator = factor.as_integer_ratio() if math.isfinite(factor) else (0, 0)
            if 0 < max(abs(numerator), denominator) <= _MOST_SCALE:
                return multiply(value.left if is_converted else value, numerator), denominator  # type: ignore[union-attr, arg-type]
    return None


class _Analysis:
    """Has a handler of every name. One that no table knows gives a term with no expression."""

    def __init__(self, point: ir.Point, bounds: Sequence[tuple[int, int]]) -> None:
        self._point = point
        self._bounds = bounds
        self.guards: list[Expression] = []
        self.divided: list[Expression] = []  # the integers of each `a / b`, which Python does not first make floats

    def __getattr__(self, handler: str) -> Callable[..., Term]:
        return lambda *operands: self._apply(handler, [one for one in operands if isinstance(one, Term)])

    def constant(self, value: Any, dtype: torch.dtype) -> Term:
        return Term.constant({torch.bool: bool, torch.int64: int, torch.double: float}[dtype](value))

    def identity(self, term: Term) -> Term:
        return term

    def sym_sum(self, terms: Sequence[Term]) -> Term:
        return functools.reduce(self.add, terms)

    def expr_cond_pair(self, then: Term, truth: Term) -> tuple[Term, Term]:
        return then, truth

    def piecewise(self, *pairs: tuple[Term, Term]) -> Term:
        """The last pair's condition is always true."""
        return functools.reduce(lambda rest, pair: self.where(pair[1], pair[0], rest), pairs[-2::-1], pairs[-1][0])

    def _apply(self, handler: str, terms: Sequence[Term]) -> Term:
        on_integers = handler in _ON_INTEGERS and not any(term.is_float for term in terms)
        is_float = not on_integers and handler not in _GIVING_INTEGERS
        known = [term.expression for term in terms if term.expression is not None]
        expression, quotient = None, None
        if handler in _ON_QUOTIENTS and terms[0].quotient:
            expression = _ON_QUOTIENTS[handler](*terms[0].quotient)
        elif len(known) == len(terms) and on_integers:
            expression = _ON_INTEGERS[handler](*known)
        elif len(known) == len(terms) and handler in _ON_FLOATS:
            pairs = zip(known, terms, strict=True)
            expression = _ON_FLOATS[handler](
                *(one if term.is_float else apply(Opcode.TO_FLOAT, one) for one, term in pairs)
            )
            quotient = (known[0], known[1]) if handler == "int_truediv" else _exact_quotient(handler, terms)
            self.divided += quotient or ()
        term = Term(expression, is_float, *self._monotonic(handler, terms), quotient)
        return self._constant_nearby(term) if expression is None and not is_float else term

    def _monotonic(self, handler: str, terms: Sequence[Term]) -> tuple[Callable[[int], Any] | None, int | None]:
        curves = [term.value_at for term in terms if term.value_at]
        varying = [term.dimension for term in terms if term.dimension is not None]
        if handler not in _MONOTONIC or len(curves) < len(terms) or len(varying) > 1:
            return None, None
        dimension = varying[0] if varying else None
        if handler.endswith("div") and (divisor := terms[1].dimension) is not None:
            try:
                if min(map(curves[1], self._bounds[divisor])) <= 0:
                    return None, None
            except (ArithmeticError, ValueError):
                return None, None
        return lambda size: _MONOTONIC[handler](*(curve(size) for curve in curves)), dimension

    def _constant_nearby(self, term: Term) -> Term:
        """An integer that steps with one size, as `ceil(log2(n))` does, is a constant under a guard on that size."""
        value_at, dimension = term.value_at, term.dimension
        if not value_at or dimension is None:
            return Term.constant(value_at(0)) if value_at else term
        size, (least, most) = self._point[dimension], self._bounds[dimension]
        value = value_at(size)

        def differs(other: int) -> bool:
            try:
                return bool(value_at(other) != value)
            except (ArithmeticError, ValueError):
                return True

        sides = (range(size, least - 1, -1), range(size, most + 1))
        below, above = (bisect_left(side, True, key=differs) for side in sides)
        self.guards.append(apply(Opcode.LESS, size - below, Variable(dimension)))
        self.guards.append(negated(apply(Opcode.LESS, size + above - 1, Variable(dimension))))
        return Term.constant(value)


def translate(
    found: Any, symbols: Mapping[Any, Term], point: ir.Point, bounds: Sequence[tuple[int, int]]
) -> tuple[Term, list[Expression], list[Expression]]:
    """The term for a SymPy expression; the guards, true at `point`, under which it holds; and `_Analysis.divided`."""
    analysis = _Analysis(point, bounds)
    try:
        return sympy_interp(analysis, dict(symbols), found), analysis.guards, analysis.divided
    except KeyError:  # torch has no handler for one of its own functions
        return Term(None), [], []
