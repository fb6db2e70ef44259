"""Times the configs of a function's steps, each on the data that the steps before it have left."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

from drydock.schema.constants import to_value
from drydock.schema.function import Profile
from drydock.schema.kernel import Variant, Win
from drydock.schema.model import Role
from drydock.schema.values import OMITTED, Value
from drydock.serve.findings import Timing
from drydock.serve.models.declared import Declared
from drydock.serve.models.sizes import Sizes, inputs_for
from drydock.serve.models.stored import Choice, Launcher, PlannedCall, PlannedLaunch, Run, pointers_in


class Timer(Launcher, Protocol):
    device_name: str

    def milliseconds(self, choice: Choice, run: Run, restore: Callable[[], None]) -> float:
        """`restore` puts back what the launches wrote."""


def _key(launch: PlannedLaunch, variant: Variant) -> tuple[Value, ...]:
    """Every size and constant that the config does not set. A bundle does not say which the autotuner was keyed on."""
    assert variant.config

    def item(name: str, tuned: Value) -> Value:
        value: Any = launch.arguments.get(name, 0.0)
        return OMITTED if tuned.kind or isinstance(value, float) or any(pointers_in(value)) else to_value(value)

    return tuple(
        item(one.name, tuned) for one, tuned in zip(launch.kernel.arguments, variant.config.values, strict=True)
    )


def _identity(step: Sequence[Choice]) -> object:
    """Equal for the steps of equal layers."""
    return tuple(
        (
            *(launch.stored.kernel, launch.stored.options, launch.grid),
            *(tuple(one.dtype for one in pointers_in(value)) or value for value in launch.arguments.values()),
        )
        for *_, launch in step
    )


class StepTimer:
    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._fastest: dict[object, tuple[int, float]] = {}  # by a step's identity: the config, and its milliseconds
        self._timings: list[Timing] = []

    def time(self, declared: Declared, is_model: bool) -> Iterator[tuple[PlannedCall, Profile]]:
        """A wrapper is timed only at its example, and its winners are left to its kernels' own autotuners."""
        calls, memory = [declared.planned], declared.memory
        if is_model:
            sizes = Sizes(declared.stored, declared.planned, self._timer.affords)
            sizes.add_ladder()
            calls = sizes.calls
        initial = memory.state()
        for call in calls:
            run = declared.new_run(call, inputs_for(call, declared.inputs))
            read_only = {len(call.sizes) + number for number in memory.numbers(Role.WEIGHT, Role.CONSTANT)}
            fastest = []
            for step in call.steps:
                if (identity := (is_model, _identity(step))) not in self._fastest:
                    self._fastest[identity] = self._time_step(step, run, read_only, is_model)
                fastest.append(self._fastest[identity])
                for launch in run.best_choice(step, self._timer):
                    if all(launch.grid):
                        self._timer.launch(launch, run)
            memory.restore(initial)
            choices, times = tuple(row[0] for row in fastest), tuple(round(1e3 * row[1], 2) for row in fastest)
            yield call, Profile(self._timer.device_name, call.point, choices, times)

    def _time_step(self, step: Sequence[Choice], run: Run, read_only: set[int], may_win: bool) -> tuple[int, float]:
        pointers = {pointer for choice in step for launch in choice for pointer in launch.pointers}
        spans = [run.reach_of(pointer) for pointer in pointers if pointer.memory not in read_only]
        saved = [span.clone() for span in spans]

        def restore() -> None:
            for span, values in zip(spans, saved, strict=True):
                span.copy_(values)

        timed = []
        for number, choice in enumerate(step):
            launch = choice[-1]
            if rank := all(launch.grid) and self._timer.rank(launch, run):
                timed.append((self._timer.milliseconds(choice, run, restore), number, launch.kernel.variants[rank[1]]))
        restore()
        timed.sort(key=lambda row: row[0])
        if may_win and len(step) > 1 and (rivals := [row for row in timed if row[2].config]):
            launch, winner = step[rivals[0][1]][-1], rivals[0][2]
            win = Win(self._timer.device_name, _key(launch, winner))
            self._timings.append(Timing(launch.kernel, winner, win, tuple(row[0] for row in rivals), is_of_step=True))
        return (timed[0][1], timed[0][0]) if timed else (0, 0.0)

    def timings(self) -> Iterator[Timing]:
        """An argument that is the same in all of a kernel's keys is left out of them."""
        for timing in self._timings:
            keys = [other.win.key for other in self._timings if other.kernel is timing.kernel]
            varies = [len(set(values)) > 1 for values in zip(*keys, strict=True)]
            key = tuple(value if is_kept else OMITTED for value, is_kept in zip(timing.win.key, varies, strict=True))
            yield replace(timing, win=Win(timing.win.device, key))
