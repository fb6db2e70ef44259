"""Lets each of a model's launches start while those ahead of it still run, on GPUs that can (sm_90 and later).

Every program of such a launch waits for the launch before it to end, which has itself waited. So past its wait, it sees
memory as an ordinary launch would, and temporaries may share memory as they do without this pass. Before its wait, it
reads only what the plan never writes, and an ordinary launch has by then let all work ahead of the plan end.
"""

from collections.abc import Collection
from dataclasses import replace

import torch

from drydock.compiler.jit.calls import Call
from drydock.plan import ir
from drydock.plan.passes.switches import is_on
from drydock.plan.tracer.coverage import with_tight_bounds
from drydock.plan.tracer.side_table import SideTable
from drydock.schema.expressions import MEANINGS, Applied, Expression
from drydock.schema.function import PLAN_KERNEL_PREFIX, Opcode

_EXTREME_AT_CORNERS = (Opcode.ADD, Opcode.MULTIPLY, Opcode.FLOOR_DIVIDE, Opcode.MINIMUM, Opcode.MAXIMUM)


def _is_allowed() -> bool:
    return is_on("dependent_launch") and not torch.version.hip and torch.cuda.get_device_capability() >= (9, 0)


def _with_flags(call: Call, *, waits: bool, starts_early: bool) -> Call:
    """The option is set either way if the build's command line has it."""
    if not call.function.__name__.startswith(PLAN_KERNEL_PREFIX):
        return call
    can_wait = "DEPENDENT" in call.values
    option = {"launch_pdl": can_wait and starts_early}
    options = {**call.options, **option} if option["launch_pdl"] or "launch_pdl" in call.options else {}
    values = {**call.values, "DEPENDENT": waits} if can_wait else call.values
    return replace(call, values=values, options=options or call.options)


def as_it_will_likely_be(call: Call) -> Call:
    """So that the variant which is compiled to see what a kernel writes is the one that the plan needs."""
    return _with_flags(call, waits=True, starts_early=True) if _is_allowed() else call


def _range_of(expression: Expression, bounds: ir.Bounds) -> tuple[int, int] | None:
    if not isinstance(expression, Applied):
        return (expression, expression) if isinstance(expression, int) else bounds[expression.dimension]
    code, left, right = expression.code, _range_of(expression.left, bounds), _range_of(expression.right, bounds)
    if not (left and right and code in _EXTREME_AT_CORNERS):
        return None
    if code == Opcode.FLOOR_DIVIDE and right[0] <= 0 <= right[1]:
        return None
    corners = [MEANINGS[code](one, other) for one in left for other in right]
    return min(corners), max(corners)


def _always_runs(step: ir.Step, bounds: ir.Bounds) -> bool:
    ranges = (_range_of(axis, bounds) for choice in step for axis in choice[-1].grid)
    return all(found and found[0] > 0 for found in ranges)


def with_dependent_launches(trace: ir.Trace, side_table: SideTable, unwritten: Collection[int]) -> ir.Trace:
    """`unwritten` has the buffers that come from outside the plan, and that it only reads."""
    launches = (launch for step in trace.steps for choice in step for launch in choice)
    # What a user's dependent launch reads before it waits is unknown, so nothing else may overlap.
    waits = _is_allowed() and not any(launch.is_users_dependent for launch in launches)

    def changed(launch: ir.Launch, may_start_early: bool) -> ir.Launch:
        names = getattr(side_table.kernel_of(launch), "early_arguments", ())
        early = ir.leaves(one.operand for one in launch.arguments if one.name in names)
        is_safe = all(leaf.buffer in unwritten for leaf in early if isinstance(leaf, ir.Pointer))
        starts_early = waits and may_start_early and is_safe
        return side_table.changed(launch, lambda call: _with_flags(call, waits=waits, starts_early=starts_early))

    bounds = with_tight_bounds(trace).bounds
    first = next((at for at, step in enumerate(trace.steps) if _always_runs(step, bounds)), len(trace.steps))
    steps = (
        tuple(tuple(changed(launch, at > first) for launch in choice) for choice in step)
        for at, step in enumerate(trace.steps)
    )
    return replace(trace, steps=tuple(steps))
