"""The sizes at which a plan is compared with its wrapper: seeded ones, those in its code, and each guard's edges."""

import functools
import math
import random
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from drydock.plan import ir
from drydock.plan.solver import Solver
from drydock.schema.expressions import Applied, Expression, Variable, add, all_of, apply, evaluate, float_bits, is_truth
from drydock.schema.function import Opcode

_SEEDED = 32
_NAMED = 16


def _edges(truth: Expression) -> Iterator[Expression]:
    """Conditions under which a comparison within the truth only just holds, or only just fails."""
    if isinstance(truth, Applied) and truth.code in (Opcode.LESS, Opcode.EQUAL):
        yield from (apply(Opcode.EQUAL, add(truth.left, gap), truth.right) for gap in (-1, 0, 1))
    elif isinstance(truth, Applied) and is_truth(truth):
        yield from (edge for inner in truth[1:] for edge in _edges(inner))


def sample_points(
    signature: ir.Signature,
    traces: Sequence[ir.Trace],
    solver: Solver,
    also: Sequence[ir.Point],
    words: Collection[object],
    seeded: int = _SEEDED,
) -> list[ir.Point]:
    """`words` are the constants of the wrapper's code. A branch that no trace saw may compare a size with one."""
    generator = random.Random(0)
    is_float = list(map(signature.is_float, range(len(signature.dimensions))))
    points = [*also, *(trace.point for trace in traces)]
    for trace in traces:
        ends = [
            apply(Opcode.EQUAL, Variable(index), end)
            for index, pair in enumerate(trace.bounds)
            if not is_float[index]
            for end in pair
        ]
        with solver.assuming(trace.conditions(signature)):
            for edge in dict.fromkeys([*ends, *(edge for guard in trace.guards for edge in _edges(guard))]):
                points += [point] if (point := solver.find(edge)) is not None else []
    numbers = sorted({int(str(word)) for word in words if re.fullmatch(r"[0-9]{1,18}", str(word))}, reverse=True)
    for index, dimension in enumerate(signature.dimensions):
        sizes = (divmod(number - dimension.shift, dimension.scale) for number in numbers if not is_float[index])
        named = [size for size, rest in sizes if not rest and dimension.least <= size <= dimension.most]
        points += [(*signature.example[:index], size, *signature.example[index + 1 :]) for size in named[:_NAMED]]
    for _ in range(seeded):
        spans = [(dimension.least, dimension.most - dimension.least + 1) for dimension in signature.dimensions]
        points.append(
            tuple(least + min(int(2 ** generator.uniform(0, math.log2(span + 1))), span) - 1 for least, span in spans)
        )
    within = all_of(signature.conditions)
    return [
        tuple(
            float_bits(generator.uniform(0.5, 2)) if floats else size
            for size, floats in zip(point, is_float, strict=True)
        )
        for point in dict.fromkeys(points)
        if evaluate(within, point)
    ]


def trace_at(signature: ir.Signature, traces: Sequence[ir.Trace], point: ir.Point) -> ir.Trace:
    """The trace that takes these sizes, with a number for each expression."""
    trace = next(trace for trace in traces if all(evaluate(truth, point) for truth in trace.conditions(signature)))
    value = functools.cache(lambda expression: evaluate(expression, point))

    def plain(leaf: ir.Pointer | ir.Scalar) -> Any:
        if isinstance(leaf, ir.Pointer):
            return replace(leaf, offset=value(leaf.offset))
        return replace(leaf, expression=value(leaf.expression))

    def launched(launch: ir.Launch) -> ir.Launch:
        return replace(launch.with_leaves(plain), grid=tuple(map(value, launch.grid)))

    def returned(one: ir.View | ir.Scalar) -> Any:
        if isinstance(one, ir.Scalar):
            return plain(one)
        return ir.View(plain(one.pointer), tuple(map(value, one.shape)), tuple(map(value, one.strides)))

    outcome = trace.outcome
    if isinstance(outcome, ir.Returned):
        outcome = replace(outcome, outputs=tuple(map(returned, outcome.outputs)))
    buffers = tuple(replace(buffer, size=value(buffer.size)) for buffer in trace.buffers)
    steps = tuple(tuple(tuple(map(launched, choice)) for choice in step) for step in trace.steps)
    return replace(trace, point=point, buffers=buffers, steps=steps, outcome=outcome)
