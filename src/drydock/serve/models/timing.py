"""Times the configs of a function's steps: each alone, on the data that the steps before it left, and then together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from drydock.schema.constants import to_value
from drydock.schema.function import Profile
from drydock.schema.kernel import Variant, Win
from drydock.schema.model import Role
from drydock.schema.values import OMITTED, Value
from drydock.serve.findings import Timing
from drydock.serve.models.declared import Declared
from drydock.serve.models.sizes import Sizes, inputs_for
from drydock.serve.models.stored import Choice, Launcher, PlannedCall, PlannedLaunch, Run, pointers_in

_LONGEST_CALL = 20  # milliseconds. In a longer one, what launches gain by overlapping is lost in the noise
_LEAST_GAIN = 0.001  # of a call's time


class Timer(Launcher, Protocol):
    device_name: str

    def milliseconds(self, choice: Choice, run: Run, restore: Callable[[], None]) -> float:
        """`restore` puts back what the launches wrote."""

    def call_milliseconds(
        self, calls: Sequence[Sequence[PlannedLaunch]], run: Run, restore: Callable[[], None]
    ) -> list[float]:
        """Of each way to make the whole call."""


class _Timed(NamedTuple):
    milliseconds: float
    variant: Variant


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


def _restorer(spans: Sequence[Any]) -> Callable[[], None]:
    saved = [span.clone() for span in spans]

    def restore() -> None:
        for span, values in zip(spans, saved, strict=True):
            span.copy_(values)

    return restore


def descend(
    start: Mapping[object, int],
    options: Mapping[object, Sequence[int]],
    time: Callable[[list[dict[object, int]]], list[float]],
) -> dict[object, int]:
    """Changes one step's config at a time, and only for a gain that a second timing confirms."""
    chosen = dict(start)

    def winner(trials: list[dict[object, int]]) -> dict[object, int] | None:
        present, *times = time([chosen, *trials])
        return trials[times.index(min(times))] if min(times) < present * (1 - _LEAST_GAIN) else None

    for step, numbers in options.items():
        trials = [chosen | {step: number} for number in numbers if number != chosen[step]]
        if trials and (best := winner(trials)):
            chosen = winner([best]) or chosen
    return chosen


class StepTimer:
    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        # By a step's identity: the configs that can run, and the one that won.
        self._timed: dict[object, dict[int, _Timed]] = {}
        self._chosen: dict[object, int] = {}
        self._timings: list[Timing] = []

    def time(self, declared: Declared, is_model: bool) -> Iterator[tuple[PlannedCall, Profile]]:
        """A wrapper is timed only at its example, and its winners are left to its kernels' own autotuners."""
        calls = [declared.planned]
        if is_model:
            sizes = Sizes(declared.stored, declared.planned, self._timer.affords)
            sizes.add_ladder()
            calls = sizes.calls
        initial = declared.memory.state()
        for call in calls:
            profile = self._time_call(declared, call, is_model)
            declared.memory.restore(initial)
            yield call, profile

    def _time_call(self, declared: Declared, call: PlannedCall, is_model: bool) -> Profile:
        run, tensors = declared.new_run(call, inputs_for(call, declared.inputs)), len(call.sizes)
        read_only = {tensors + number for number in declared.memory.numbers(Role.WEIGHT, Role.CONSTANT)}
        kept = (*range(len(run.inputs)), *(tensors + number for number in declared.memory.numbers(Role.STATE)))
        restore = _restorer([run.memories[number] for number in kept])
        steps = [((is_model, _identity(step)), step) for step in call.steps]
        new, present = {}, {}
        for identity, step in steps:
            choice = run.best_choice(step, self._timer)
            if identity not in self._timed:
                timed = self._timed[identity] = self._time_step(step, run, read_only)
                self._chosen[identity] = min(timed, key=lambda number: timed[number].milliseconds, default=0)
                new[identity], present[identity] = step, step.index(choice)
            for launch in choice:
                if all(launch.grid):
                    self._timer.launch(launch, run)

        def time(trials: list[dict[object, int]]) -> list[float]:
            choices = ((step[trial[identity]] for identity, step in steps) for trial in trials)
            calls = [[launch for choice in each for launch in choice if all(launch.grid)] for each in choices]
            return self._timer.call_milliseconds(calls, run, restore)

        if is_model:
            # A config that is quick alone may keep the next launch from starting early.
            if sum(self._milliseconds(identity) for identity, _ in steps) <= _LONGEST_CALL:
                self._chosen = descend(self._chosen | present, {one: list(self._timed[one]) for one in new}, time)
            for identity, step in new.items():
                self._keep_winner(step, self._timed[identity], self._chosen[identity])
        times = tuple(round(1e3 * self._milliseconds(identity), 2) for identity, _ in steps)
        return Profile(self._timer.device_name, call.point, tuple(self._chosen[one] for one, _ in steps), times)

    def _milliseconds(self, identity: object) -> float:
        timed = self._timed[identity].get(self._chosen[identity])
        return timed.milliseconds if timed else 0.0

    def _time_step(self, step: Sequence[Choice], run: Run, read_only: set[int]) -> dict[int, _Timed]:
        pointers = {pointer for choice in step for launch in choice for pointer in launch.pointers}
        restore = _restorer([run.reach_of(pointer) for pointer in pointers if pointer.memory not in read_only])
        timed = {}
        for number, choice in enumerate(step):
            launch = choice[-1]
            if rank := all(launch.grid) and self._timer.rank(launch, run):
                timed[number] = _Timed(self._timer.milliseconds(choice, run, restore), launch.kernel.variants[rank[1]])
        restore()
        return timed

    def _keep_winner(self, step: Sequence[Choice], timed: Mapping[int, _Timed], number: int) -> None:
        if len(step) > 1 and number in timed and (winner := timed[number].variant).config:
            launch, times = step[number][-1], sorted(one.milliseconds for one in timed.values() if one.variant.config)
            win = Win(self._timer.device_name, _key(launch, winner))
            self._timings.append(Timing(launch.kernel, winner, win, tuple(times), is_of_step=True))

    def timings(self) -> Iterator[Timing]:
        """An argument that is the same in all of a kernel's keys is left out of them."""
        for timing in self._timings:
            keys = [other.win.key for other in self._timings if other.kernel is timing.kernel]
            varies = [len(set(values)) > 1 for values in zip(*keys, strict=True)]
            key = tuple(value if is_kept else OMITTED for value, is_kept in zip(timing.win.key, varies, strict=True))
            yield replace(timing, win=Win(timing.win.device, key))
