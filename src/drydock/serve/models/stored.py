"""A stored function, as the runtime evaluates it for one call, and that call's launches one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch

from drydock import _native
from drydock.schema.constants import Symbol
from drydock.schema.dtypes import DTYPES
from drydock.schema.expressions import MEANINGS, float_bits, scalar_value
from drydock.schema.function import MAX_RANK, Function, Launch, Opcode, Operand, Operation, Plan, ValueKind
from drydock.schema.kernel import Kernel, Variant
from drydock.schema.tensors import dtype_name
from drydock.schema.values import Kind, Value
from drydock.serve.models.layouts import bytes_of, span, torch_dtype, view_of

_SPACING = 2**44  # between the made-up addresses of two memories
_POISON = 0xFF  # NaN in every float, and -1


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def bytes(self) -> int:
        return span(self.shape, self.strides) * self.dtype.itemsize


@dataclass(frozen=True)
class Pointer:
    memory: int
    offset: int
    dtype: str
    size: int  # the bytes in the tensor or temporary that it points into


@dataclass(frozen=True)
class Descriptor:
    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    block_shape: tuple[int, ...]
    padding: str
    round_f32_to_tf32: bool
    layout: str | None


def pointers_in(value: Any) -> Iterator[Pointer]:
    if isinstance(value, Pointer):
        yield value
    for item in value if isinstance(value, tuple) else (value.base,) if isinstance(value, Descriptor) else ():
        yield from pointers_in(item)


def constant(value: Value) -> Any:
    if value.kind == Kind.TUPLE:
        return tuple(map(constant, value.items))
    return Symbol(value.text) if value.kind == Kind.SYMBOL else value.plain


@dataclass(frozen=True, eq=False)
class PlannedLaunch:
    kernel: Kernel
    stored: Launch
    arguments: Mapping[str, Any]
    grid: tuple[int, int, int]
    variant: Variant | str  # or why none takes the call

    @property
    def pointers(self) -> Iterator[Pointer]:
        return pointers_in(tuple(self.arguments.values()))


Choice = Sequence[PlannedLaunch]


@dataclass(frozen=True, eq=False)
class PlannedCall:
    plan: Plan
    region: int
    point: tuple[int, ...]
    outputs: Sequence[Any]  # as the dry run describes them
    sizes: Sequence[int]  # the bytes of the inputs, the outputs and the workspace
    steps: Sequence[Sequence[Choice]]


def _registers(point: Sequence[int], operations: Sequence[Operation]) -> list[int]:
    found = list(point)
    for one in operations:
        meaning = MEANINGS.get(one.code)
        found.append(
            meaning(found[one.left], found[one.right]) if meaning else one.constant * (one.code == Opcode.CONSTANT)
        )
    return found


def inputs_at(plan: Plan, point: Sequence[int]) -> list[Layout | int | float]:
    at = _registers(point, plan.operations).__getitem__
    return [
        Layout(torch_dtype(spec.dtype), tuple(map(at, spec.shape)), tuple(map(at, spec.strides)))
        if spec.kind == ValueKind.TENSOR
        else scalar_value(spec.kind, at(spec.offset))
        for spec in plan.inputs
    ]


def _point_of(plan: Plan, inputs: Sequence[Any]) -> Iterator[int]:
    for dimension in plan.dimensions:
        given, axis = inputs[dimension.input], dimension.axis
        if isinstance(given, Layout):
            given = given.shape[axis] if axis < MAX_RANK else given.strides[axis - MAX_RANK]
        yield float_bits(given) if isinstance(given, float) else (given - dimension.shift) // dimension.scale


def _argument(operand: Operand, evaluated: Any, registers: Sequence[int], sizes: Sequence[int]) -> Any:
    _, dtype, content = evaluated
    if operand.kind == ValueKind.POINTER:
        size = sizes[operand.memory] if operand.memory < len(sizes) else registers[operand.size]
        return Pointer(operand.memory, content - (operand.memory + 1) * _SPACING, DTYPES[dtype], size)
    if operand.kind == ValueKind.TUPLE:
        return tuple(_argument(*pair, registers, sizes) for pair in zip(operand.items, content, strict=True))
    if operand.kind == ValueKind.DESCRIPTOR:
        base, shape, strides, block, flags, layout = content
        base = _argument(operand.items[0], base, registers, sizes)
        return Descriptor(base, shape, strides, block, "nan" if flags & 1 else "zero", bool(flags & 2), layout or None)
    return constant(operand.value) if operand.kind == ValueKind.CONSTANT else content


@dataclass(frozen=True, eq=False)
class StoredFunction:
    bundle: _native.Bundle
    index: int
    function: Function
    kernels: Mapping[str, Kernel]  # by qualified name
    target: str

    def evaluate(self, inputs: Sequence[Any]) -> PlannedCall:
        """Each input is a tensor, a layout or a number. It raises `Refusal` as a call would."""
        function = self.function
        inputs = [
            Layout(one.dtype, tuple(one.shape), one.stride()) if isinstance(one, torch.Tensor) else one
            for one in inputs
        ]
        sizes = [one.bytes if isinstance(one, Layout) else 0 for one in inputs]
        described = [
            (DTYPES.index(dtype_name(one.dtype)), max(one.bytes, 1), *one[1:]) if isinstance(one, Layout) else one
            for one in inputs
        ]
        count = len(inputs) + len(function.outputs) + 1 + len(function.model.tensors if function.model else ())
        addresses = [_SPACING * (memory + 1) for memory in range(count)]
        number, region, outputs, workspace, dry = self.bundle.dry_run(self.index, self.target, described, addresses)
        plan, evaluated = function.plans[number], iter(dry)
        point = tuple(_point_of(plan, inputs))
        registers = _registers(point, plan.regions[region].operations)

        def planned(launch: Launch) -> PlannedLaunch:
            (_, _, values), grid, variant = next(evaluated)
            kernel = self.kernels[launch.kernel]
            arguments = {
                argument.name: _argument(operand, value, registers, sizes)
                for argument, operand, value in zip(kernel.arguments, launch.operands, values, strict=False)
                if operand.kind != ValueKind.CONSTANT or operand.value.kind != Kind.OMITTED
            }
            chosen = kernel.variants[variant] if isinstance(variant, int) else variant
            return PlannedLaunch(kernel, launch, arguments, grid, chosen)

        steps = [[list(map(planned, choice)) for choice in step] for step in plan.regions[region].steps]
        return PlannedCall(plan, region, point, outputs, [*sizes, *(row[3] for row in outputs), workspace], steps)


class Launcher(Protocol):
    """What runs kernels: a GPU, or an interpreter."""

    def choose_target(self, targets: Sequence[str]) -> str: ...

    def affords(self, call: PlannedCall, example: PlannedCall) -> bool:
        """Whether a call at other sizes than the example's is small enough to check."""

    def rank(self, launch: PlannedLaunch, run: "Run") -> tuple[float, int] | None:
        """The distance to a key at which its config won, and its variant's number. None if it has no variant."""

    def launch(self, launch: PlannedLaunch, run: "Run") -> None: ...

    def instance(self, function: Function, weights: Mapping[str, torch.Tensor]) -> Any:
        """What a user's program would get from `drydock.load`, or None."""


class Run:
    """One call on memory of its own, in which outputs and the workspace start as NaN."""

    def __init__(self, call: PlannedCall, inputs: Sequence[Any], model: Sequence[torch.Tensor]) -> None:
        self.call, self.inputs = call, inputs
        fresh = [torch.full((size,), _POISON, dtype=torch.uint8, device="cuda") for size in call.sizes[len(inputs) :]]
        given = [bytes_of(one) if isinstance(one, torch.Tensor) else fresh[-1][:0] for one in inputs]
        self.memories = [*given, *fresh, *map(bytes_of, model)]

    def reach_of(self, pointer: Pointer) -> torch.Tensor:
        """The bytes of its tensor, or those of a temporary's length from where it points."""
        start = pointer.offset if pointer.memory == len(self.call.sizes) - 1 else 0
        return self.memories[pointer.memory][start : start + pointer.size]

    def best_choice(self, step: Sequence[Choice], launcher: Launcher) -> Choice:
        """As the runtime chooses. If no config has a variant, the first one's launch says why."""
        if len(step) == 1:
            return step[0]
        ranks = [launcher.rank(choice[-1], self) if all(choice[-1].grid) else (0, -1) for choice in step]
        return step[ranks.index(min(filter(None, ranks), default=None))]

    def launches(self, launcher: Launcher) -> Iterator[PlannedLaunch]:
        for step in self.call.steps:
            yield from (launch for launch in self.best_choice(step, launcher) if all(launch.grid))

    def outputs(self) -> Iterator[Any]:
        for (kind, dtype, number), shape, strides, _, offset, within_input, within_output in self.call.outputs:
            if kind != ValueKind.POINTER:
                yield number
                continue
            memory = self.memories[within_input if within_input >= 0 else len(self.inputs) + within_output]
            yield view_of(memory[offset:], torch_dtype(DTYPES[dtype]), shape, strides)
