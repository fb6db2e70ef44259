"""Turns the Triton launches of a trace into steps of the IR."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from drydock import _native
from drydock.compiler.jit.calls import Call
from drydock.compiler.jit.tracing import hinted_divisors
from drydock.jobs.recorder import Recorder
from drydock.plan import ir
from drydock.plan.stacks import calling_stack
from drydock.plan.tracer.memory import Memory
from drydock.plan.tracer.side_table import SideTable
from drydock.plan.tracer.symbols import calling_location, specialised


def _guard_on_hints(value: Any) -> None:
    if isinstance(value, torch.SymInt):
        specialised([value == 1, value < 2**31, *(value % divisor == 0 for divisor in hinted_divisors())])
    for item in value if isinstance(value, tuple) else ():
        _guard_on_hints(item)


class _Handle:
    """What a launch returns in a trace. Its attributes are one variant's, so reading one guards on the variant."""

    def __init__(self, listener: "Listener", call: Call) -> None:
        self._listener = listener
        self._call = call

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._listener.compiled(self._call), name)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        call = self._call

        def launch(*args: Any, stream: object = None) -> None:
            names = [
                param.name for param in call.function.params if len(args) == len(call.values) or not param.is_constexpr
            ]
            self._listener.launch(
                replace(call, values={**call.values, **dict(zip(names, args, strict=True))}), grid, False
            )

        return launch


class Listener:
    def __init__(self, memory: Memory, point: ir.Point, side_table: SideTable, recorder: Recorder) -> None:
        self.steps: list[ir.Step] = []
        self.memory = memory
        self._point = point
        self._side_table = side_table
        self._recorder = recorder
        self._choice: list[ir.Launch] | None = None
        self._choice_number = 0
        self._launch_count = 0  # of the first config of each step, since the others may not be built

    @property
    def is_choosing(self) -> bool:
        return self._choice is not None

    def add_step(self, step: ir.Step) -> None:
        self.steps.append(step)

    def compiled(self, call: Call) -> object:
        _guard_on_hints(tuple(call.values.values()))
        launch = self._side_table.add(call, self.memory, "")
        concrete = self._side_table.call_at(launch, tuple(self.memory.buffers), self._point)
        return self._recorder.compile(concrete, keep=False)

    def launch(self, call: Call, grid: Any, is_warmup: bool) -> object:
        if is_warmup:
            return _Handle(self, call)
        launch = self._side_table.add(call, self.memory, calling_location())
        axes = grid({**call.values, **self._side_table.constexprs(launch)}) if callable(grid) else grid
        if not 1 <= len(axes) <= 3:
            raise TypeError(f"the grid of {call.function.__name__} must have one to three integers")
        sizes = [axis if isinstance(axis, torch.SymInt) else operator.index(axis) for axis in (*axes, 1, 1)[:3]]
        launch = replace(launch, grid=self.memory.symbols.expressions(sizes), stacks=(calling_stack(),))
        self._launch_count += 0 not in launch.grid and not self._choice_number
        if self._launch_count > _native.MAX_LAUNCHES:
            self.memory.refuse(
                f"it makes over {_native.MAX_LAUNCHES:,} launches in one call, which is the most that a plan holds",
                "Declare its parts as functions of their own.",
            )
        if self._choice is None:
            self.add_step(((launch,),))
        else:
            self._choice.append(launch)
        return _Handle(self, call)

    def choose(self, choices: Sequence[Callable[[], object]]) -> object:
        if self._choice is not None:
            self.memory.refuse("it launches one autotuned kernel within another", "Give the inner one a single config.")
        step, results = [], []
        try:
            for number, make_launches in enumerate(choices):
                self._choice, self._choice_number = [], number
                results.append(make_launches())
                step.append(tuple(self._choice))
        finally:
            self._choice, self._choice_number = None, 0
        if not step:
            raise ValueError("pruning left no autotune config")
        self.add_step(tuple(step))
        return results[0]
