"""`--vary NAME`: repeats a call with an integer from each class that Triton specialises on."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from drydock import _native
from drydock.compiler.jit.calls import TIERS, Call, without_tensors
from drydock.jobs.recorder import Recorder
from drydock.schema.errors import DrydockError, UsageError, suggestion
from drydock.schema.identity.watch import watched

_MOST_AT_ONCE = 4096  # a kernel's further variants wait for the script's end, since a later call may pass the limit


def _classes_of(value: int) -> tuple[int, ...]:
    """1, a multiple of 16, one of 8 (for 2.x), and none of those; all of the value's width."""
    if -(2**31) <= value < 2**31:
        return (1, 16, 8, 3)
    base = value - value % 16
    return (base, base + 8, base + 3)


def _with(call: Call, values: Mapping[str, int]) -> Call:
    return replace(call, values={**call.values, **values})


def _distinct_classes(call: Call, name: str, recorder: Recorder) -> list[int]:
    """One value for each class that the running release tells apart."""
    return list(
        {recorder.key_of(_with(call, {name: value})): value for value in _classes_of(call.values[name])}.values()
    )


def _start(call: Call, classes: Mapping[str, Sequence[int]], recorder: Recorder) -> None:
    for values in itertools.product(*classes.values()):
        recorder.try_extra(_with(call, dict(zip(classes, values, strict=True))), "--vary", TIERS[:1])


def with_default_warps(call: Call) -> Call | None:
    """A host that omits num_warps may get the only one built. That is wrong for a kernel which reads the number."""
    is_chosen = "num_warps" in call.options and "num_warps" not in {*call.config_options, *call.values}
    if not is_chosen or watched(call.function).reach.builtins.isdisjoint(("num_warps", "num_threads")):
        return None
    options = {name: value for name, value in call.options.items() if name != "num_warps"}
    return replace(call, options={**call.default_options, **options})


class Varying:
    def __init__(self, names: Sequence[str], target_count: int) -> None:
        self._names = names
        self._target_count = max(target_count, 1)
        self._integers: set[str] = set()
        self._constexprs: set[str] = set()
        self._seen: set[object] = set()
        self._counted: set[object] = set()
        self._counts = Counter[object]()  # of variants, by the state of their kernel
        self._waiting: list[tuple[Call, dict[str, list[int]], object]] = []

    def add(self, call: Call, recorder: Recorder) -> None:
        if not self._names:
            return
        self._constexprs |= {param.name for param in call.function.params if param.is_constexpr}
        integers = [
            param.name
            for param in call.function.params
            if not param.is_constexpr and type(call.values[param.name]) is int
        ]
        self._integers.update(integers)
        first = {name: _classes_of(call.values[name])[0] for name in integers if name in self._names}
        if not first:
            return
        state = recorder.state_of(call)
        family = (state, recorder.key_of(_with(call, first)))
        if (family, call.config) in self._seen:
            return
        self._seen.add((family, call.config))
        classes = {name: _distinct_classes(call, name, recorder) for name in first}
        if family not in self._counted:
            self._counted.add(family)
            self._counts[state] += math.prod(map(len, classes.values()))
        if (count := self._counts[state] * self._target_count) > _native.MAX_VARIANTS:
            raise DrydockError(
                f"--vary asks for {count} variants of {call.function.__name__}, and a bundle holds at most "
                f"{_native.MAX_VARIANTS}. Vary fewer arguments."
            )
        if self._counts[state] > _MOST_AT_ONCE:
            self._waiting.append((without_tensors(call), classes, state))
        else:
            _start(call, classes, recorder)

    def start_waiting(self, recorder: Recorder) -> None:
        for call, classes, state in self._waiting:
            if recorder.state_of(call) != state:
                raise DrydockError(
                    f"--vary asks for over {_MOST_AT_ONCE} variants of {call.function.__name__}, which are built when "
                    "the script has ended, and by then it had changed what the kernel reads. Vary fewer arguments."
                )
            _start(call, classes, recorder)

    @property
    def seen(self) -> set[tuple[str, str]]:
        return {("integer", name) for name in self._integers} | {("constexpr", name) for name in self._constexprs}


def check_all_were_found(names: Sequence[str], seen: frozenset[tuple[str, str]]) -> None:
    integers = {name for kind, name in seen if kind == "integer"}
    for name in names:
        if name not in integers and ("constexpr", name) in seen:
            raise UsageError(f"--vary {name}: it is a constexpr, so each value is a kernel of its own. Launch each.")
        if name not in integers:
            raise UsageError(f"--vary {name}: no launched kernel has such an integer.{suggestion(name, integers)}")
