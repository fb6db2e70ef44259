"""The plan IR: what a front end learnt of a function, for the passes to make a plan of.

It is frozen, plain data, with nothing of torch or Triton in it. Sizes are expressions over the signature's dimensions.
Buffers have no address yet, and the arithmetic has no registers.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from drydock.schema.expressions import Expression, Variable, apply
from drydock.schema.function import PLAN_KERNEL_PREFIX, Dimension, Opcode, TreeSpec, ValueKind
from drydock.schema.input_checks import InputCheck
from drydock.schema.values import Value

Point = tuple[int, ...]  # a value for each dimension; for a float, its bits
Bounds = tuple[tuple[int, int], ...]  # of each dimension, both ends included
Stack = tuple[tuple[str, int, str], ...]  # the path, line and function of each of the user's frames, innermost first


@dataclass(frozen=True)
class Input:
    name: str
    kind: ValueKind
    dtype: str = ""
    shape: tuple[Expression, ...] = ()  # a scalar's value is its only item
    strides: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Signature:
    """The calls that a function was declared for."""

    dimensions: tuple[Dimension, ...]
    inputs: tuple[Input, ...]
    conditions: tuple[Expression, ...]  # true of every call, beyond the dimensions' own ranges
    example: Point
    parameters: TreeSpec
    positional: int

    def is_float(self, dimension: int) -> bool:
        return self.inputs[self.dimensions[dimension].input].kind == ValueKind.FLOAT

    def sizes_text(self, point: Point) -> str:
        sizes = [f"{one.name}={point[index]}" for index, one in enumerate(self.dimensions) if not self.is_float(index)]
        return ", ".join(sizes) or "its example's sizes"


@dataclass(frozen=True)
class Buffer:
    """The storage of an input or of a model's tensor, or an allocation."""

    size: Expression  # in bytes
    input: int | None = None
    is_taken_as_aligned: bool = False  # the function branched on its address
    tensor: int | None = None  # a root's number among the script's, until the model is known; then its index there


@dataclass(frozen=True)
class Pointer:
    buffer: int
    offset: Expression  # in bytes
    dtype: str


@dataclass(frozen=True)
class Scalar:
    kind: ValueKind
    expression: Expression


@dataclass(frozen=True)
class Descriptor:
    base: Pointer
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]
    block_shape: tuple[int, ...]
    flags: int
    layout: str


@dataclass(frozen=True)
class Tuple:
    items: tuple["Operand", ...]
    fields: int  # the checksum of a named tuple's fields


Operand = Pointer | Scalar | Descriptor | Tuple | Value


def leaves(operands: Iterable[Operand]) -> Iterator[Pointer | Scalar | Value]:
    """A tuple gives its items, and a descriptor its base."""
    for operand in operands:
        if isinstance(operand, Tuple):
            yield from leaves(operand.items)
        else:
            yield operand.base if isinstance(operand, Descriptor) else operand


def with_leaves(operand: Operand, change: Callable[[Pointer | Scalar], Any]) -> Operand:
    """A descriptor's sizes are changed as scalars are."""
    if isinstance(operand, Tuple):
        return replace(operand, items=tuple(with_leaves(item, change) for item in operand.items))
    if isinstance(operand, Descriptor):
        shape, strides = (
            tuple(change(Scalar(ValueKind.INT, size)).expression for size in sizes)
            for sizes in (operand.shape, operand.strides)
        )
        return replace(operand, base=change(operand.base), shape=shape, strides=strides)
    return change(operand) if isinstance(operand, Pointer | Scalar) else operand


@dataclass(frozen=True)
class Argument:
    name: str
    operand: Operand
    do_not_specialize: bool = False
    is_annotated: bool = False  # with a type, so that an integer's width does not depend on its value


@dataclass(frozen=True)
class Launch:
    kernel: str  # "name@id"
    arguments: tuple[Argument, ...]
    options: tuple[tuple[str, Value], ...]
    grid: tuple[Expression, ...]
    location: str
    # The front end keeps the live kernel in a side table, as Dynamo does. This is its index there.
    call: int = field(default=0, compare=False)
    stacks: tuple[Stack, ...] = field(default=(), compare=False)  # of each line that was fused into it

    @property
    def pointers(self) -> list[Pointer]:
        return [leaf for leaf in leaves(one.operand for one in self.arguments) if isinstance(leaf, Pointer)]

    @property
    def is_users_dependent(self) -> bool:
        """Whether it may touch any memory before the launch ahead of it has ended. Our own kernels wait first."""
        is_dependent = any(name == "launch_pdl" and value.plain for name, value in self.options)
        return is_dependent and not self.kernel.startswith(PLAN_KERNEL_PREFIX)

    def with_leaves(self, change: Callable[[Pointer | Scalar], Any]) -> "Launch":
        arguments = (replace(one, operand=with_leaves(one.operand, change)) for one in self.arguments)
        return replace(self, arguments=tuple(arguments))

    def with_pointers(self, change: Callable[[Pointer], Pointer]) -> "Launch":
        return self.with_leaves(lambda leaf: change(leaf) if isinstance(leaf, Pointer) else leaf)

    @cached_property
    def form(self) -> object:
        """Equal for launches that differ only in their buffers, as those of equal layers do."""
        return self.kernel, self.options, self.with_pointers(lambda pointer: replace(pointer, buffer=0)).arguments


Choice = tuple[Launch, ...]  # one autotune config: the launches of its pre_hook, and then the kernel's own
Step = tuple[Choice, ...]  # a call runs one of them


@dataclass(frozen=True)
class View:
    pointer: Pointer
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]


@dataclass(frozen=True)
class Returned:
    spec: TreeSpec
    names: tuple[str, ...]  # "result", or "result[0]" and so on
    outputs: tuple[View | Scalar, ...]


@dataclass(frozen=True)
class Raised:
    path: str
    line: int
    summary: str


@dataclass(frozen=True)
class Rejection:
    """Calls that take a trace's path, but that the trace is not right for. Only here may an address be read."""

    condition: Expression
    reason: str  # "file.py:12: ..."


@dataclass(frozen=True)
class Trace:
    """One path through the function. All calls within `bounds` that pass `guards` take it, and `point` is one."""

    point: Point
    bounds: Bounds
    guards: tuple[Expression, ...]
    buffers: tuple[Buffer, ...]
    steps: tuple[Step, ...]
    outcome: Returned | Raised
    rejections: tuple[Rejection, ...] = ()
    checks: frozenset[InputCheck] = frozenset()

    def conditions(self, signature: Signature) -> list[Expression]:
        """Its bounds and guards together, less what the signature says already."""
        truths = []
        for index, (dimension, (least, most)) in enumerate(zip(signature.dimensions, self.bounds, strict=True)):
            truths += [apply(Opcode.LESS, least - 1, Variable(index))] if least > dimension.least else []
            truths += [apply(Opcode.LESS, Variable(index), most + 1)] if most < dimension.most else []
        return [*truths, *self.guards]
