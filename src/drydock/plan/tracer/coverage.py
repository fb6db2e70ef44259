"""Traces a function again and again, each time at sizes that no trace so far has covered."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from drydock.capture.journal import journal
from drydock.plan import ir
from drydock.plan.solver import Solver
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Applied, Expression, add, all_of, as_line, evaluate, multiply, negated
from drydock.schema.function import Opcode


class Tracer(Protocol):
    @property
    def guards_by_location(self) -> Mapping[str, set[Expression]]: ...

    def trace(self, point: ir.Point, *, is_symbolic: bool) -> ir.Trace: ...


def _narrowed(bounds: list[tuple[int, int]], guard: Expression) -> bool:
    """Take the guard into the bounds, if it only limits one dimension."""
    is_negated = isinstance(guard, Applied) and guard.code == Opcode.XOR and guard.right == 1
    test = negated(guard) if is_negated else guard
    if not isinstance(test, Applied) or test.code not in (Opcode.LESS, Opcode.EQUAL):
        return False
    linear = as_line(add(test.left, multiply(-1, test.right)))
    if not linear or linear[0] is None or not linear[1]:
        return False
    index, slope, intercept = linear[0], linear[1], linear[2]
    least, most = bounds[index]
    if test.code == Opcode.EQUAL:
        root, rest = divmod(-intercept, slope)
        if is_negated and not rest and least < root < most:
            return False
        if not rest:
            bounds[index] = (least + (root == least), most - (root == most)) if is_negated else (root, root)
        return True
    if is_negated:
        slope, intercept = -slope, -intercept - 1
    # slope * size + intercept < 0
    bounds[index] = (
        (least, min(most, (-intercept - 1) // slope)) if slope > 0 else (max(least, intercept // -slope + 1), most)
    )
    return True


def with_tight_bounds(trace: ir.Trace) -> ir.Trace:
    bounds = list(trace.bounds)
    guards = tuple(guard for guard in dict.fromkeys(trace.guards) if not _narrowed(bounds, guard))
    return replace(trace, bounds=tuple(bounds), guards=guards)


def over_budget(budget: int, tracer: Tracer) -> DrydockError:
    location = max(tracer.guards_by_location, key=lambda key: len(tracer.guards_by_location[key]), default=None)
    cause = (
        f" Most branches come from {location}, which probably uses a dynamic size as a constant, as len(x) does and "
        "x.shape[0] does not."
        if location
        else ""
    )
    return DrydockError(
        f"it takes over {budget} paths across its declared sizes, which is the budget.{cause} Narrow its Dims, "
        "fix some, or raise --budget."
    )


def _check_rejection(raised: ir.Raised, plain: ir.Raised | ir.Returned, is_example: bool) -> None:
    """An error is the wrapper's own only if it also raises there with plain sizes."""
    location = journal.location(raised.path, raised.line)
    if not isinstance(plain, ir.Raised) or (plain.path, plain.line) != (raised.path, raised.line):
        raise DrydockError(
            f"{location}: error: it cannot be traced with a size that varies ({raised.summary}). "
            "Write int(size) there to build for each value, or fix that size."
        )
    if is_example:
        raise DrydockError(f"{location}: error: it fails on its own example ({plain.summary}).")


def _check_results(signature: ir.Signature, traces: list[ir.Trace]) -> None:
    forms: dict[object, ir.Point] = {}
    for trace in traces:
        if isinstance(outcome := trace.outcome, ir.Returned):
            kinds = [(o.pointer.dtype, len(o.shape)) if isinstance(o, ir.View) else o.kind for o in outcome.outputs]
            forms.setdefault((outcome.spec, *kinds), trace.point)
    if len(forms) > 1:
        one, other, *_ = map(signature.sizes_text, forms.values())
        raise DrydockError(
            f"its results at {one} and at {other} differ in number, dtype or rank. "
            "Declare each range as a function of its own."
        )


def cover(
    signature: ir.Signature, tracer: Tracer, solver: Solver, budget: int, next_point: Callable[[], ir.Point | None]
) -> list[ir.Trace]:
    """The traces are sorted, so that their order does not depend on the solver."""
    traces: list[ir.Trace] = []
    point: ir.Point | None = signature.example
    with solver.assuming(()):
        while point is not None:
            if len(traces) == budget:
                raise over_budget(budget, tracer)
            trace = with_tight_bounds(tracer.trace(point, is_symbolic=True))
            if isinstance(trace.outcome, ir.Raised):
                _check_rejection(trace.outcome, tracer.trace(point, is_symbolic=False).outcome, is_example=not traces)
            covered = all_of(trace.conditions(signature))
            if not evaluate(covered, point):
                raise DrydockError(
                    f"at {signature.sizes_text(point)} it branches on `/` of an integer over 2**53, which a plan would "
                    "round otherwise. Write `//`, or give its Dims a max."
                    if trace.rejections
                    else f"its trace at {signature.sizes_text(point)} does not hold there. Please report this."
                )
            traces.append(trace)
            solver.assume(negated(covered))
            point = next_point()
    traces.sort(key=lambda trace: (trace.bounds, repr(list(trace.guards))))
    _check_results(signature, traces)
    return traces
