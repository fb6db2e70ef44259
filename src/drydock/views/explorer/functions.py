"""A function as the part of a page that shows its launches, its workspace and the user's lines."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from drydock import _native
from drydock.schema.expressions import float_of
from drydock.schema.function import Frame, Function, Launch, Operand, Plan, Region, Stack, Step, ValueKind
from drydock.schema.kernel import Contents
from drydock.views.explorer.calls import Call, calls_of
from drydock.views.inspect.functions import condition_text, formulas, memory_name, operand_text, signature_text
from drydock.views.inspect.models import model_summary
from drydock.views.printing import one_line, printable


def _pointers(operands: Sequence[Operand]) -> Iterator[Operand]:
    for operand in operands:
        yield from (operand,) if operand.kind == ValueKind.POINTER else _pointers(operand.items)


def _sizes_text(plan: Plan, point: Sequence[int]) -> str:
    values = (
        f"{one.name}={f'{float_of(value):g}' if plan.inputs[one.input].kind == ValueKind.FLOAT else value}"
        for one, value in zip(plan.dimensions, point, strict=True)
    )
    return one_line(" ".join(values))


def _stacks_of(launch: Launch) -> tuple[Stack, ...]:
    """A stripped or older bundle has only the innermost line's number."""
    file, _, line = launch.location.rpartition(":")
    is_line = line.isascii() and line.isdigit() and len(line) < 10
    return launch.stacks or ((Frame(file, int(line), "", int(line), "", False),),) if is_line or launch.stacks else ()


class _Tables:
    """A launch, a stack and a frame are each stored once, however many calls have them."""

    def __init__(self, contents: Contents, function: Function) -> None:
        self._function = function
        self._kernels = {kernel.qualified_name: kernel for kernel in contents.kernels}
        self._workspace = len(function.inputs) + len(function.outputs)
        self._numbers: dict[tuple[int, ...], int] = {}
        self._texts: dict[tuple[int, int], list[str]] = {}
        self.frames: dict[Frame, int] = {}
        self.stacks: dict[tuple[int, ...], int] = {}
        self.launches: list[dict[str, Any]] = []

    def _stack(self, stack: Stack) -> int:
        frames = tuple(self.frames.setdefault(frame, len(self.frames)) for frame in stack)
        return self.stacks.setdefault(frames, len(self.stacks))

    def _size(self, memory: int) -> int:
        """A launch's largest weight says best what it does."""
        model = self._function.model
        return model.tensors[memory - self._workspace - 1].size if model and memory > self._workspace else 0

    def _launch(self, step: Step, choice: int, texts: Sequence[str]) -> dict[str, Any]:
        *hooks, launch = step[choice]
        name_of = partial(memory_name, self._function)

        def text_of(operand: Operand) -> str:
            """An offset in the workspace is a long formula, and the chart shows it."""
            is_temporary = operand.kind == ValueKind.POINTER and operand.memory == self._workspace
            return "a temporary" if is_temporary else operand_text(operand, texts, name_of)

        names = (argument.name for argument in self._kernels[launch.kernel].arguments)
        arguments = [*zip(names, map(text_of, launch.operands), strict=False), *launch.options]
        memories = dict.fromkeys(one.memory for one in _pointers(launch.operands) if one.memory != self._workspace)
        return {
            "kernel": launch.kernel,
            "stacks": list(map(self._stack, _stacks_of(launch))),
            "arguments": [list(map(one_line, pair)) for pair in arguments],
            "tensors": [one_line(name_of(memory)) for memory in sorted(memories, key=self._size, reverse=True)],
            "configs": len(step),
            "hooks": [one_line(hook.kernel.partition("@")[0]) for hook in hooks],
        }

    def _choice(self, call: Call, at: int, step: Step) -> int:
        """Without times, it is the first config that has won somewhere, or else the first that was built."""
        if call.profile:
            return call.profile.choices[at]

        def rank(choice: int) -> tuple[bool, bool]:
            variant = call.launches[at][choice][1]
            config = isinstance(variant, int) and self._kernels[step[choice][-1].kernel].variants[variant].config
            return not isinstance(variant, int), not (config and config.wins)

        return min(range(len(step)), key=rank)

    def _temporaries(self, region: Region, registers: Sequence[int]) -> list[tuple[int, int, int, int]]:
        """Without their lifetimes, there is what each launch is given."""
        found = [tuple(one) for one in region.temporaries] or [
            (pointer.register, pointer.size, at, at)
            for at, step in enumerate(region.steps)
            for pointer in _pointers(step[0][-1].operands)
            if pointer.memory == self._workspace
        ]
        return [(registers[offset], registers[size], first, last) for offset, size, first, last in dict.fromkeys(found)]

    def call(self, number: int, call: Call) -> dict[str, Any]:
        plan = self._function.plans[number]
        region = plan.regions[call.region]
        if (number, call.region) not in self._texts:
            self._texts[number, call.region] = formulas(plan, region.operations)
        steps = []
        for at, step in enumerate(region.steps):
            choice = self._choice(call, at, step)
            if (key := (number, call.region, at, choice)) not in self._numbers:
                self._numbers[key] = len(self.launches)
                self.launches.append(self._launch(step, choice, self._texts[number, call.region]))
            grid, variant = call.launches[at][choice]
            steps.append([self._numbers[key], grid, variant if isinstance(variant, int) else printable(variant or "")])
        return {
            "plan": number,
            "sizes": _sizes_text(plan, call.point),
            "when": one_line(condition_text(plan, region)),
            "isExample": call.point == plan.example,
            "device": one_line(call.profile.device) if call.profile else "",
            "times": call.profile.microseconds if call.profile else None,
            "steps": steps,
            "workspace": call.registers[region.workspace],
            "temporaries": self._temporaries(region, call.registers),
            "hasLifetimes": bool(region.temporaries),
        }


def function_part(bundle: _native.Bundle, contents: Contents, function: Function) -> dict[str, Any]:
    """`bundle` holds the contents."""
    tables, plans, calls = _Tables(contents, function), [], []
    for number, plan in enumerate(function.plans):
        found = calls_of(bundle, function, number)
        calls += [tables.call(number, call) for call in found]
        reached = {call.region for call in found}
        others = [
            f"{condition_text(plan, region)}: "
            + (f"rejected at {region.rejection}" if region.rejection else "not shown; `drydock inspect` lists it")
            for at, region in enumerate(plan.regions)
            if at not in reached
        ]
        signature = one_line(signature_text(function, plan))
        plans.append({"target": plan.target, "signature": signature, "others": list(map(one_line, others))})
    frames = [
        {
            "place": one_line(f"{frame.file}:{frame.line}"),
            "function": one_line(frame.function),
            "start": frame.start,
            "line": frame.line,
            "lines": printable(frame.statement).split("\n") if frame.statement else [],
            "isInstalled": frame.is_installed,
        }
        for frame in tables.frames
    ]
    model = one_line(model_summary(function.model, [function.name])).partition(": ")[2] if function.model else ""
    stored = {"launches": tables.launches, "stacks": list(tables.stacks), "frames": frames}
    return {"plans": plans, "calls": calls, "model": model, **stored}
