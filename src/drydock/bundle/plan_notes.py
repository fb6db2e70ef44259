"""What only the views need of a function's plans: the user's lines, the temporaries, and measured times.

The note is a JSON object with three lists:

- `frames` has the user's statements, each as the fields of a `Frame`.
- `stacks` has lists of indexes into `frames`, innermost first.
- `plans` has, for each plan, `[the example's sizes, regions]`. A region is `[steps, temporaries, profiles]`. A step
  lists indexes into `stacks`. A temporary is `[offset register, size register, first step, last step]`. A profile is
  what `tune` measured: `[device, sizes, each step's fastest config, each step's microseconds]`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from drydock.schema.function import Frame, Function, Launch, Plan, Profile, Region, Stack, Temporary

_T = TypeVar("_T")


def plan_note(function: Function) -> dict[str, Any] | None:
    frames: dict[Frame, int] = {}
    stacks: dict[Stack, int] = {}

    def region_row(region: Region) -> list[object]:
        numbers = [[stacks.setdefault(stack, len(stacks)) for stack in step[0][-1].stacks] for step in region.steps]
        # A region whose steps were changed after it was planned no longer has what these describe.
        temporaries = [one for one in region.temporaries if one.last < len(region.steps)]
        profiles = [one for one in region.profiles if len(one.choices) == len(region.steps)]
        return [numbers, temporaries, profiles]

    plans = [[plan.example, list(map(region_row, plan.regions))] for plan in function.plans]
    regions = [region for plan in function.plans for region in plan.regions]
    if not stacks and not any(region.temporaries or region.profiles for region in regions):
        return None
    rows = [[frames.setdefault(frame, len(frames)) for frame in stack] for stack in stacks]
    return {"frames": list(frames), "stacks": rows, "plans": plans}


def _typed(row: Any, *types: type) -> Any:
    if list(map(type, row)) != list(types):
        raise ValueError(row)
    return row


def _item(items: Sequence[_T], index: Any) -> _T:
    if type(index) is not int or not 0 <= index < len(items):
        raise ValueError(index)
    return items[index]


def _point(plan: Plan, row: Any) -> tuple[int, ...]:
    return tuple(_typed(row, *[int] * len(plan.dimensions)))


def _temporary(plan: Plan, region: Region, row: Any) -> Temporary:
    registers, steps = range(len(plan.dimensions) + len(region.operations)), range(len(region.steps))
    offset, size, first, last = row
    return Temporary(
        _item(registers, offset), _item(registers, size), _item(steps, first), _item(steps[first:], last - first)
    )


def _profile(plan: Plan, region: Region, row: Any) -> Profile:
    device, point, choices, times = _typed(row, str, list, list, list)
    if not all(0 <= time < math.inf for time in _typed(times, *[float] * len(region.steps))):
        raise ValueError(times)
    chosen = (_item(range(len(step)), choice) for step, choice in zip(region.steps, choices, strict=True))
    return Profile(device, _point(plan, point), tuple(chosen), tuple(times))


def with_plan_note(function: Function, note: dict[str, Any], spend: Callable[[int], None]) -> Function:
    """Raises ValueError, TypeError or KeyError if the note is malformed."""
    frames = [Frame(*_typed(row, str, int, str, int, str, bool)) for row in note["frames"]]
    stacks = [tuple(_item(frames, index) for index in row) for row in note["stacks"]]

    def stacks_at(numbers: Any) -> tuple[Stack, ...]:
        found = tuple(_item(stacks, number) for number in numbers)
        spend(sum(map(len, found)))
        return found

    def choice_with(choice: Sequence[Launch], own: tuple[Stack, ...]) -> tuple[Launch, ...]:
        return tuple(replace(launch, stacks=own) for launch in choice)

    def region_with(plan: Plan, region: Region, row: Any) -> Region:
        numbers, temporaries, profiles = row
        pairs = zip(region.steps, map(stacks_at, numbers), strict=True)
        return replace(
            region,
            steps=tuple(tuple(choice_with(choice, own) for choice in step) for step, own in pairs),
            temporaries=tuple(_temporary(plan, region, one) for one in temporaries),
            profiles=tuple(_profile(plan, region, one) for one in profiles),
        )

    def plan_with(plan: Plan, row: Any) -> Plan:
        example, rows = row
        regions = tuple(region_with(plan, *pair) for pair in zip(plan.regions, rows, strict=True))
        return replace(plan, regions=regions, example=_point(plan, example) if example else ())

    return replace(function, plans=tuple(plan_with(*pair) for pair in zip(function.plans, note["plans"], strict=True)))
