"""`Dim.AUTO` and `Dim.DYNAMIC` ask the model how their sizes are related, as they do in `torch.export`."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from drydock.plan import ir
from drydock.plan.export.nodes import Line
from drydock.schema.expressions import Applied, Expression, Variable, evaluate, negated
from drydock.schema.function import Opcode


def _dimensions_in(expression: Expression) -> Iterator[int]:
    if isinstance(expression, Variable):
        yield expression.dimension
    elif isinstance(expression, Applied):
        yield from (*_dimensions_in(expression.left), *_dimensions_in(expression.right))


class Relations:
    """The equations that the example's trace relies on. Sizes that break one are refused, and never traced."""

    def __init__(self, signature: ir.Signature, inferred: Collection[int], first: ir.Trace, line: Line) -> None:
        self._signature, self._line = signature, line
        self.equations: list[Expression] = [
            guard
            for guard in dict.fromkeys(first.guards)
            if isinstance(guard, Applied) and guard.code == Opcode.EQUAL and self._is_relation(guard, inferred)
        ]

    @staticmethod
    def _is_relation(equation: Applied, inferred: Collection[int]) -> bool:
        """An equation such as `n % 8 == 0` only chooses a path."""
        return any(isinstance(side, Variable) and side.dimension in inferred for side in equation[1:])

    def within(self, trace: ir.Trace) -> ir.Trace:
        return replace(trace, guards=(*self.equations, *trace.guards))

    def refusal(self, point: ir.Point) -> ir.Trace | None:
        for number, equation in enumerate(self.equations):
            if not evaluate(equation, point):
                dimensions = self._signature.dimensions
                names = " and ".join(dimensions[at].name for at in dict.fromkeys(_dimensions_in(equation)))
                how = "related as" if " and " in names else "what it is"
                raised = ir.Raised(*self._line, f"the model needs {names} to be {how} in the example")
                guards = (*self.equations[:number], negated(equation))
                return ir.Trace(point, tuple((one.least, one.most) for one in dimensions), guards, (), (), raised)
        return None
