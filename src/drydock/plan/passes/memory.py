"""Memory planning: gives each buffer of a trace its memory, and lets temporaries share the workspace by lifetime."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from drydock.plan import ir
from drydock.plan.passes.packing import MOST_PACKED, pack, rounded_up
from drydock.schema.expressions import Expression, add, apply, evaluate
from drydock.schema.function import Opcode

SLOT_ALIGNMENT = 256


class Allocation(NamedTuple):
    memory: int  # numbered as in a plan: the inputs, the outputs, the workspace, and the model's tensors
    offset: Expression


@dataclass(frozen=True)
class MemoryPlan:
    allocations: Mapping[int, Allocation]  # by buffer; one that nothing uses has none
    workspace: Expression  # in bytes


def _lifetimes(steps: Sequence[ir.Step], may_share: bool) -> dict[int, tuple[int, int]]:
    """The first and last step that is given each buffer, in order of the first."""
    lifetimes: dict[int, tuple[int, int]] = {}
    for time, step in enumerate(steps):
        for launch in (launch for choice in step for launch in choice):
            may_share &= not launch.is_users_dependent
            for pointer in launch.pointers:
                lifetimes[pointer.buffer] = (lifetimes.get(pointer.buffer, (time,))[0], time)
    return lifetimes if may_share else dict.fromkeys(lifetimes, (0, len(steps)))


def _at_most(trace: ir.Trace, size: Expression) -> int:
    try:
        return int(evaluate(size, [most for _, most in trace.bounds]))
    except ArithmeticError:  # the corner of the bounds may lie outside the guards
        return 0


def _take_nearest(free: list[tuple[int, int]], size: int) -> tuple[int, int]:
    """Remove the (size, slot) that is nearest in size from a sorted list. The earliest slot wins a tie."""
    above = bisect_left(free, (size, 0))
    candidates = [above] if above < len(free) else []
    candidates += [bisect_left(free, (free[above - 1][0], 0))] if above else []
    return free.pop(min(candidates, key=lambda index: (abs(free[index][0] - size), free[index][1])))


def _share_slots(trace: ir.Trace, lifetimes: Mapping[int, tuple[int, int]]) -> list[list[int]]:
    """Sweep the buffers by first use. Each takes the free slot that is nearest in size, or else a new one."""
    slots: list[list[int]] = []
    busy: list[tuple[int, int, int]] = []  # a heap of (last use, size, slot)
    free: list[tuple[int, int]] = []
    for buffer, (first, last) in lifetimes.items():
        while busy and busy[0][0] < first:
            insort(free, heapq.heappop(busy)[1:])
        size = _at_most(trace, trace.buffers[buffer].size)
        slot_size, slot = _take_nearest(free, size) if free else (size, len(slots))
        if slot == len(slots):
            slots.append([])
        slots[slot].append(buffer)
        heapq.heappush(busy, (last, max(slot_size, size), slot))
    return slots


def _in_slots(trace: ir.Trace, lifetimes: Mapping[int, tuple[int, int]]) -> tuple[dict[int, Expression], Expression]:
    offsets: dict[int, Expression] = {}
    end: Expression = 0
    for slot in _share_slots(trace, lifetimes):
        start = rounded_up(end, SLOT_ALIGNMENT)
        offsets |= dict.fromkeys(slot, start)
        # Which of a slot's buffers is the largest may depend on the sizes.
        sizes = dict.fromkeys(trace.buffers[buffer].size for buffer in slot)
        end = add(start, reduce(partial(apply, Opcode.MAXIMUM), sizes))
    return offsets, end


def plan_memory(trace: ir.Trace, input_count: int, *, may_share: bool = True, may_pack: bool = False) -> MemoryPlan:
    outputs = trace.outcome.outputs if isinstance(trace.outcome, ir.Returned) else ()
    allocations = {
        number: Allocation(buffer.input, 0) for number, buffer in enumerate(trace.buffers) if buffer.input is not None
    }
    for number, buffer in enumerate(trace.buffers):
        if buffer.tensor is not None:
            allocations[number] = Allocation(input_count + len(outputs) + 1 + buffer.tensor, 0)
    for memory, output in enumerate(outputs, input_count):
        if isinstance(output, ir.View):
            allocations.setdefault(output.pointer.buffer, Allocation(memory, 0))
    lifetimes = _lifetimes(trace.steps, may_share)
    temporaries = {buffer: span for buffer, span in lifetimes.items() if buffer not in allocations}
    offsets, end = _in_slots(trace, temporaries)
    if may_pack and len(temporaries) <= MOST_PACKED:
        packed = pack({buffer: trace.buffers[buffer].size for buffer in temporaries}, temporaries, SLOT_ALIGNMENT)
        if 0 < _at_most(trace, packed[1]) < _at_most(trace, end):
            offsets, end = packed
    allocations |= {buffer: Allocation(input_count + len(outputs), offset) for buffer, offset in offsets.items()}
    return MemoryPlan(allocations, end)
