"""Kernels, their variants, and each variant's guards and contract. The numbers are those of the format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from functools import partial
from typing import Any

from drydock.schema.basis import Basis
from drydock.schema.function import Function
from drydock.schema.values import OMITTED, Value


class GuardKind(IntEnum):
    CONSTANT = 1
    POINTER = 2
    INTEGER = 3
    FLOAT = 4
    DESCRIPTOR = 5
    TUPLE = 6


class GuardFlag(IntFlag):
    DECLARED = 1  # the type was declared, not inferred from a value, so anything that fits will do
    UNDER_2_GIB = 2
    FULL_NAME = 4  # another symbol has the same name, so the name alone does not select this one
    TAKES_NAN_PADDING = 8
    TAKES_TF32_ROUNDING = 16
    NOT_ONE = 32  # the JIT makes a constant of 1, and may then compile something else


NO_FLAGS = GuardFlag(0)


@dataclass(frozen=True)
class Guard:
    """What a binary assumes of one argument, or of one item of a tuple."""

    kind: GuardKind
    dtype: str = ""
    flags: GuardFlag = NO_FLAGS
    divisor: int = 1
    value: Value = OMITTED  # the constant, or a descriptor's block shape
    items: tuple["Guard", ...] = ()
    fields: int = 0  # the checksum of a named tuple's fields
    layout: str = ""  # of a Gluon descriptor
    most: int = 0  # an integer's largest value, or 0 if any will do

    def walk(self, name: str = "") -> Iterator[tuple[str, "Guard"]]:
        """This guard and all within it, in the order that `Param.guard` counts, with names like `shape[1]`."""
        yield name, self
        for index, item in enumerate(self.items):
            yield from item.walk(f"{name}[{index}]")


class ArgumentFlag(IntFlag):
    CONSTEXPR = 1
    COMPUTED = 2  # a heuristic computes the argument, so the caller must always pass it
    KEYWORD_ONLY = 4
    VARIADIC = 8


@dataclass(frozen=True)
class Argument:
    name: str
    flags: ArgumentFlag
    default: Value = OMITTED


class Source(IntEnum):
    ARGUMENT = 1
    NULL = 2
    SCRATCH = 3
    TENSOR_MAP = 4
    BASE = 5
    SHAPE = 6
    STRIDE = 7
    NAN_PADDING = 8
    TF32_ROUNDING = 9


class MapFlag(IntFlag):
    FP4_PADDED = 1
    DOUBLED_SHAPE = 2
    SMALL_TENSOR_FIX = 4


@dataclass(frozen=True)
class TensorMap:
    """The fixed half of what the driver needs to encode a descriptor."""

    swizzle: int
    element_size: int
    element_type: int
    flags: MapFlag
    box: tuple[int, ...]


@dataclass(frozen=True)
class Param:
    """One parameter of a binary, and where its bytes come from."""

    name: str
    type: str
    size: int
    source: Source
    dtype: str = "u64"  # the parameter's own dtype, which is u64 for a pointer
    guard: int = 0
    dimension: int = 0
    tensor_map: TensorMap | None = None


@dataclass(frozen=True)
class Contract:
    symbol: str
    threads: int
    shared: int
    params: tuple[Param, ...]
    static_shared: int = 0
    cluster: tuple[int, int, int] = (1, 1, 1)
    cooperative: bool = False
    dependent: bool = False
    scratch_per_program: int = 0
    scratch_alignment: int = 1


@dataclass(frozen=True)
class Option:
    name: str
    value: Value
    chosen: bool = False  # neither Triton's default nor the autotune config's


@dataclass(frozen=True)
class Win:
    """A key for which a config was the fastest on a GPU model."""

    device: str
    key: tuple[Value, ...]


@dataclass(frozen=True)
class Config:
    """An autotune config. `values` and each key have an item for each argument, OMITTED where it is not set."""

    values: tuple[Value, ...]
    keys: tuple[tuple[Value, ...], ...] | None = None  # the keys that pruning kept it for; None if unpruned
    pre_hook: bool = False
    untuned: bool = False
    wins: tuple[Win, ...] = ()


@dataclass(frozen=True, eq=False)
class Blob:
    """Bytes that are read when asked for."""

    size: int
    read: Callable[[], bytes]

    @staticmethod
    def of(data: bytes) -> "Blob":
        return Blob(len(data), partial(bytes, data))  # unlike a lambda, it can be pickled


@dataclass(frozen=True, eq=False)
class Variant:
    target: str
    triton: str
    tier: str  # exact, aligned or general
    guards: tuple[Guard, ...]  # one for each argument
    options: tuple[Option, ...]
    config: Config | None
    contract: Contract
    binary: Blob
    arch_specific: bool = False
    binary_driver: int = 0  # the oldest driver that loads the binary, as cuDriverGetVersion counts
    ptx: Blob | None = None
    ptx_driver: int = 0
    registers: int = 0
    spill_bytes: int = 0
    stages: Mapping[str, bytes] = field(default_factory=dict)  # by stage, and sources as "file:PATH"
    basis: Basis = field(default_factory=Basis)
    # The arguments that it is proved never to write through. A file keeps those that all variants share.
    read_only: frozenset[int] = field(default=frozenset(), compare=False)


def qualified_name(name: str, kernel_id: str) -> str:
    """`name@id`, which tells a kernel from others of the same name. A lookup may give only the start of the id."""
    return f"{name}@{kernel_id}"


def joined_literals(parts: Sequence[Mapping[str, bool]]) -> dict[str, bool]:
    return {name: all(other.get(name, True) for other in parts) for part in parts for name in part}


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    id: str
    origin: str  # "package/file.py:12"
    arguments: tuple[Argument, ...]
    variants: tuple[Variant, ...]  # in the order in which they are tried
    doc: str = ""
    other_ids: Mapping[str, str] = field(default_factory=dict)  # by target, where the globals gave another id
    # For each constexpr or None that a launch passed, whether all that did wrote it as a literal.
    literals: Mapping[str, bool] = field(default_factory=dict)

    @property
    def qualified_name(self) -> str:
        return qualified_name(self.name, self.id)

    def named_guards(self, variant: Variant) -> list[tuple[str, Guard]]:
        pairs = zip(self.arguments, variant.guards, strict=True)
        return [named for argument, guard in pairs for named in guard.walk(argument.name)]


@dataclass(frozen=True, eq=False)
class Contents:
    """All that a bundle holds. `profiles` describe the fake GPU that the script saw, by target."""

    kernels: tuple[Kernel, ...]
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    functions: tuple[Function, ...] = ()
    # What Triton raised or Inductor chose in the build, by a digest of the question. `install` gives the same answer.
    outcomes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    partial: tuple[str, ...] = ()  # each build that failed, and gave only what it had recorded until then
