"""A Python host function as a plan: guards, memory and launches. The numbers are those of the format.

All arithmetic is in registers. The first registers hold the plan's dimensions, and each operation defines the next
one. Memory is numbered too: the function's inputs, its outputs, the workspace, and then its model's tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum, IntFlag
from typing import Literal, NamedTuple

from drydock.schema.input_checks import InputCheck
from drydock.schema.model import Model
from drydock.schema.values import OMITTED, Value

MAX_RANK = 8
PLAN_KERNEL_PREFIX = "drydock_"  # starts the names of the kernels that only plans launch: ours and Inductor's


class Opcode(IntEnum):
    """Operations on 64-bit integers, with Python's semantics. Overflow refuses the call. A bool is 0 or 1."""

    CONSTANT = 1
    ADD = 2
    MULTIPLY = 3
    FLOOR_DIVIDE = 4
    MODULO = 5
    MINIMUM = 6
    MAXIMUM = 7
    LESS = 8
    EQUAL = 9
    AND = 10
    OR = 11
    XOR = 12
    POWER = 13
    TO_FLOAT = 14  # of `left`. From here to FLOAT_DIVIDE, a register holds a double's bits
    FLOAT_ADD = 15
    FLOAT_MULTIPLY = 16
    FLOAT_DIVIDE = 17
    REQUIRE = 18  # unless `left` is true, the call is not in this region
    ADDRESS = 19  # of the input whose number is `left`, or 0 if it has none


@dataclass(frozen=True)
class Operation:
    code: Opcode
    left: int = 0
    right: int = 0
    constant: int = 0


class ValueKind(IntEnum):
    """What an input, output or operand is. These are drydock.h's kinds."""

    CONSTANT = 0
    BOOL = 2
    INT = 3
    FLOAT = 5
    TUPLE = 8
    POINTER = 9
    DESCRIPTOR = 10
    TENSOR = 11


@dataclass(frozen=True)
class Dimension:
    """A dynamic size. The input's axis, or the scalar input, equals `scale * dimension + shift`."""

    name: str
    least: int
    most: int
    input: int
    axis: int = 0  # MAX_RANK + n means the stride of axis n
    scale: int = 1
    shift: int = 0


class IOFlag(IntFlag):
    MAY_BE_WRITTEN = 1
    ALIGNED = 2  # the wrapper read the tensor's address, and the trace assumed a multiple of 16


@dataclass(frozen=True)
class IOSpec:
    """An input or an output. Shape, strides (in elements), offset and size (in bytes) are registers."""

    kind: ValueKind
    dtype: str = ""
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    flags: IOFlag = IOFlag(0)  # noqa: RUF009
    memory: int = 0  # the number of the memory that holds an output
    offset: int = 0  # within that memory; for a scalar, its value
    size: int = 0  # of that memory, if it is this output's own


@dataclass(frozen=True)
class Operand:
    """An argument of a launch. A descriptor's items are its base, then its shape, strides and block shape."""

    kind: ValueKind
    value: Value = OMITTED
    register: int = 0  # a scalar, or a pointer's offset in bytes
    dtype: str = ""
    memory: int = 0
    size: int = 0  # the register with the bytes in a pointer's allocation, unless that is an input's
    items: tuple["Operand", ...] = ()
    fields: int = 0  # the checksum of a named tuple's fields
    flags: int = 0  # a descriptor's padding and rounding, as in drydock.h
    layout: str = ""


class Frame(NamedTuple):
    """A line of the user's Python, or of a library's, on the way to a launch."""

    file: str
    line: int
    function: str
    start: int  # the line at which `statement` starts
    statement: str
    is_installed: bool


Stack = tuple[Frame, ...]  # innermost first, and no further out than the declared function


@dataclass(frozen=True)
class Launch:
    kernel: str  # "name@id"
    operands: tuple[Operand, ...]
    options: tuple[tuple[str, Value], ...]
    grid: tuple[int, int, int]
    location: str  # "package/file.py:12"
    # Only views read the fields that are not compared, here and below. A stripped bundle lacks them.
    stacks: tuple[Stack, ...] = field(default=(), compare=False)  # one for each line that was fused into it


# A step is a choice among autotune configs. Each choice is launches in order, of which the last is the kernel's own
# and any others are the work of the config's pre_hook.
Step = tuple[tuple[Launch, ...], ...]


class Temporary(NamedTuple):
    """A part of the workspace, and the steps from the first that is given it to the last."""

    offset: int  # a register, as is the size
    size: int
    first: int
    last: int


class Profile(NamedTuple):
    """What `tune` measured of each step of one call: its fastest config, and that config's time."""

    device: str
    point: tuple[int, ...]  # the value of each dimension
    choices: tuple[int, ...]
    microseconds: tuple[float, ...]


@dataclass(frozen=True)
class Region:
    """The calls that take one path through the wrapper: those within `bounds` that pass each REQUIRE."""

    bounds: tuple[tuple[int, int], ...]  # of each dimension, both ends included
    operations: tuple[Operation, ...]
    steps: tuple[Step, ...] = ()
    outputs: tuple[IOSpec, ...] = ()
    workspace: int = 0  # the register that holds the workspace's size in bytes
    rejection: str = ""  # the location and the reason, if the wrapper raises here or the plan cannot follow it
    temporaries: tuple[Temporary, ...] = field(default=(), compare=False)
    profiles: tuple[Profile, ...] = field(default=(), compare=False)

    def with_launches(self, change: Callable[[Launch], Launch]) -> "Region":
        return replace(self, steps=tuple(tuple(tuple(map(change, choice)) for choice in step) for step in self.steps))


@dataclass(frozen=True)
class Plan:
    """One declaration of a function, traced for one target. `operations` give the inputs' shapes and strides."""

    target: str
    dimensions: tuple[Dimension, ...]
    operations: tuple[Operation, ...]
    inputs: tuple[IOSpec, ...]
    regions: tuple[Region, ...]
    multiprocessors: int = 0  # the SM count that the plan relies on, or 0
    arch_specific: bool = False
    example: tuple[int, ...] = field(default=(), compare=False)  # the value of each dimension in the declaration

    @property
    def written_inputs(self) -> list[int]:
        return [index for index, spec in enumerate(self.inputs) if spec.flags & IOFlag.MAY_BE_WRITTEN]

    @property
    def served_regions(self) -> list[Region]:
        return [region for region in self.regions if not region.rejection]

    @property
    def launches(self) -> list[Launch]:
        return [launch for region in self.regions for step in region.steps for choice in step for launch in choice]


@dataclass(frozen=True)
class TreeSpec:
    """The pytree structure of a function's parameters or result. Each `port` leaf is the next input or output.

    A `fixed` leaf is a constant. Among parameters its `text` is `str(to_value(constant))`, and in a result it is
    JSON. A `tuple` with `keys` is a named tuple. A `record` was a dataclass, as a ModelOutput is.
    """

    kind: Literal["port", "fixed", "tuple", "list", "dict", "record"]
    text: str = ""
    items: tuple["TreeSpec", ...] = ()
    keys: tuple[str, ...] = ()

    @property
    def leaf_count(self) -> int:
        return (self.kind == "port") + sum(item.leaf_count for item in self.items)


@dataclass(frozen=True)
class Function:
    name: str
    origin: str
    inputs: tuple[str, ...]  # "x", "kv[0]"
    outputs: tuple[str, ...]  # "result", or "result[0]" and so on
    parameters: TreeSpec  # a dict, by the wrapper's parameters in order
    positional: int  # how many of those may come by position
    result: TreeSpec
    plans: tuple[Plan, ...]  # in the order in which they are tried. All agree on each IOSpec's kind
    doc: str = ""
    required: tuple[str, ...] = ()  # the fixed parameters that a call must pass, since their value is not their default
    input_checks: tuple[InputCheck, ...] = ()
    model: Model | None = None  # if it has one, it runs only in an instance. No output lies in a model's tensor
