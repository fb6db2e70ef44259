"""torch's symbolic sizes for one trace, and the guards that it records on them."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch._guards import SLoc
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

from drydock.capture.files import user_frames
from drydock.capture.journal import journal
from drydock.compiler.stages.locations import package_relative
from drydock.plan import ir
from drydock.plan.tracer.pytree import tuple_like
from drydock.plan.tracer.translate import Term, translate
from drydock.plan.tracer.uses.device_index import INDEX
from drydock.schema.expressions import Expression, Variable, apply, float_bits, float_of, magnitude, multiply
from drydock.schema.function import Opcode, ValueKind

SYMBOLIC_KINDS: dict[type, ValueKind] = {
    torch.SymInt: ValueKind.INT,
    torch.SymBool: ValueKind.BOOL,
    torch.SymFloat: ValueKind.FLOAT,
}
EXACT_IN_FLOAT = 2**53


def calling_location() -> str:
    """The user's innermost `file:line`, as a bundle keeps it."""
    frame = next(user_frames(), None)
    return f"{package_relative(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def specialised(value: Any) -> Any:
    """The value with each symbolic number in it made a plain one, which guards on that number."""
    if isinstance(value, tuple | list):
        items = [specialised(item) for item in value]
        return items if isinstance(value, list) else tuple_like(value, items)
    if value is INDEX:
        return INDEX.used()
    return value.node.pytype(value) if type(value) in SYMBOLIC_KINDS else value


class _LocatedGuards(list[Any]):
    def __init__(self) -> None:
        self.locations: list[str] = []

    def append(self, guard: Any) -> None:
        super().append(guard)
        self.locations.append(journal.current_location())


class _Environment(ShapeEnv):
    """Only a dynamic float has no example value, so only a guard on one is data-dependent."""

    refuse_float: Callable[[], NoReturn]

    def _make_data_dependent_error(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse_float()

    def guard_or_defer_runtime_assert(self, truth: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """A plan would drop what `torch._check` defers."""
        return self.evaluate_expr(truth)

    defer_runtime_assert = guard_or_defer_runtime_assert  # its name up to torch 2.7

    def _get_user_frame(self) -> None:
        """To find this frame for its logs, torch would import Inductor, which is slow and fails beside Triton 2.x."""

    def _get_stack_summary(self, *_: Any, **__: Any) -> tuple[SLoc, str]:
        """Up to torch 2.7, this looks for that frame by itself."""
        return SLoc(None, None), ""


class Symbols:
    """Where a plan has no operation for an expression, the trace is specialised on the sizes in it."""

    def __init__(
        self, signature: ir.Signature, point: ir.Point, is_symbolic: bool, refuse: Callable[[str, str], NoReturn]
    ) -> None:
        self._refuse = refuse
        self.environment = _Environment(duck_shape=False, should_record_events=False) if is_symbolic else None
        self.bounds = [(dimension.least, dimension.most) for dimension in signature.dimensions]
        self.names: dict[str, str] = {}  # torch's name for each dimension, and the user's
        self.input_names = [given.name for given in signature.inputs]
        self.rejections: dict[Expression, ir.Rejection] = {}
        self._point = point
        self._terms: dict[Any, Term] = {}  # by SymPy symbol
        self._torch_guards = _LocatedGuards()
        self._own_guards: list[tuple[Expression, str]] = []  # those that translating needed, and where
        if self.environment:
            self.environment.guards = self._torch_guards
            self.environment.refuse_float = self._refuse_float
        self.values = [self._value(at, one.name, signature.is_float(at)) for at, one in enumerate(signature.dimensions)]

    def _value(self, index: int, name: str, is_float: bool) -> Any:
        example, (least, most) = self._point[index], self.bounds[index]
        if not self.environment:
            return float_of(example) if is_float else example
        value: Any
        if is_float:
            value = self.environment.create_unbacked_symfloat()
            self.environment.pending_fresh_unbacked_symbols.clear()  # no operator gave it
        elif example < 2:  # torch takes a symbolic size to be at least 2
            self.bounds[index] = (example, example)
            return example
        else:
            self.bounds[index] = (max(least, 2), most)
            symbol = self.environment.create_symbol(example, ConstantSource(f"dimension{index}"), DimDynamic.DYNAMIC)
            value = self.environment.create_symintnode(symbol, hint=example)
        self._terms[value.node.expr] = Term.variable(index, is_float)
        self.names[str(value.node.expr)] = name
        return value

    def _refuse_float(self) -> NoReturn:
        self._refuse(
            "it needs the value of a dynamic float, which a plan can only add, multiply, divide and pass on",
            "Do that in a kernel, or leave the float out of dynamic_shapes.",
        )

    def reject(self, condition: Expression, reason: str) -> None:
        if self.environment:
            self.rejections.setdefault(condition, ir.Rejection(condition, f"{calling_location()}: {reason}"))

    def _translate(self, found: Any, is_float: bool, location: str | None = None) -> Expression | None:
        """None if the trace had to be specialised instead."""
        term, guards, divided = translate(found, self._terms, self._point, self.bounds)
        expression = term.expression
        if expression is None or term.is_float > is_float:
            variables = [self._terms[symbol] for symbol in found.free_symbols]
            if any(variable.is_float for variable in variables):
                self._refuse_float()
            dimensions = sorted(variable.dimension or 0 for variable in variables)
            expression, guards = None, [apply(Opcode.EQUAL, Variable(at), self._point[at]) for at in dimensions]
        elif is_float and not term.is_float:
            expression = apply(Opcode.TO_FLOAT, expression)
        for integer in divided if expression is not None else ():
            if magnitude(integer, self.bounds) > EXACT_IN_FLOAT:
                is_inexact = apply(Opcode.LESS, EXACT_IN_FLOAT, apply(Opcode.MAXIMUM, integer, multiply(-1, integer)))
                reason = "it uses `/` on an integer over 2**53, which a plan would round otherwise. Write `//`."
                self.reject(is_inexact, reason)
        self._own_guards += [(guard, location or journal.current_location()) for guard in guards]
        return expression

    def expression(self, value: Any) -> Expression:
        """Of an int or a bool; or of a float, as its bits."""
        if type(value) not in SYMBOLIC_KINDS:
            return float_bits(value) if isinstance(value, float) else int(value)
        return self.of_sympy(sympy.sympify(value.node.expr), isinstance(value, torch.SymFloat), value.node.hint)

    def of_sympy(self, found: Any, is_float: bool, hint: Any = None) -> Expression:
        if (expression := self._translate(found, is_float)) is not None:
            return expression
        if hint is None:
            example = found.xreplace({symbol: self._point[term.dimension or 0] for symbol, term in self._terms.items()})
            hint = float(example) if is_float else int(example)
        return self.expression(hint)

    def declare_ranges(self) -> None:
        """Let torch use the bounds, so that it guards on nothing that they decide."""
        for symbol, term in self._terms.items():
            if self.environment and not term.is_float:
                self.environment.constrain_symbol_range(symbol, *self.bounds[term.dimension or 0])

    def expressions(self, values: Iterable[Any]) -> tuple[Expression, ...]:
        return tuple(map(self.expression, values))

    def guards(self) -> list[tuple[Expression, str]]:
        """All that the trace took to be true, in order, and where."""
        guards = []
        for guard, location in zip(self._torch_guards, self._torch_guards.locations, strict=True):
            if (truth := self._translate(guard.expr, False, location)) is not None:
                guards.append((truth, location))
        return [*self._own_guards, *guards]
