"""The records of a recording driver's log."""

import json
import struct
import zlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Attributes:
    """What took effect, so an attribute set to its default equals one left out."""

    cluster: Triple = (1, 1, 1)
    cluster_policy: int = 0
    """0 for the default, 1 for spread, 2 for load balancing."""
    cooperative: bool = False
    pdl: bool = False


@dataclass(frozen=True)
class _OfModule:
    symbol: str
    format: str
    """`cubin`, `ptx` or `hsaco`."""
    text_hash: str
    device: int
    context: int = field(compare=False)
    """The context's id, which depends on the history of the process and so is not compared."""


class Load(_OfModule):
    pass


class Unload(_OfModule):
    """An explicit unload. Modules that go with their context are not logged."""


@dataclass(frozen=True)
class Launch(_OfModule):
    grid: Triple
    block: Triple
    shared: int
    stream: int
    attributes: Attributes
    max_dynamic_shared: int
    non_portable: bool
    cache_config: int
    """1 after a request to prefer shared memory."""
    parameters: tuple[bytes, ...]
    """As many as the binary takes, each of the size that it declares."""


@dataclass(frozen=True)
class _OfMemory:
    address: int
    size: int
    stream: int
    device: int


class Allocation(_OfMemory):
    """A stream-ordered allocation."""


class Free(_OfMemory):
    """A stream-ordered free."""


@dataclass(frozen=True)
class Wait:
    """`stream` waits for an event last recorded on `on_stream`, or never recorded."""

    stream: int
    on_stream: int | None = None


Record = Launch | Load | Unload | Allocation | Free | Wait

_RECORDS: dict[str, type[Record]] = {"load": Load, "unload": Unload, "alloc": Allocation, "free": Free, "wait": Wait}


@dataclass(frozen=True)
class TensorMap:
    """The inputs of cuTensorMapEncodeTiled, in the driver's order: innermost dimension first, strides in bytes."""

    address: int
    data_type: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    interleave: int
    swizzle: int
    l2_promotion: int
    fill: int
    bit_21: bool
    """Always set by the driver, so False means that the launcher cleared it."""

    @classmethod
    def decode(cls, parameter: bytes) -> "TensorMap":
        address, data_type, rank, marks, interleave, swizzle, l2_promotion, fill = struct.unpack_from("<Q7B", parameter)
        return cls(
            address=address,
            data_type=data_type,
            shape=struct.unpack_from(f"<{rank}Q", parameter, 16),
            strides=struct.unpack_from(f"<{rank - 1}Q", parameter, 56),
            box=struct.unpack_from(f"<{rank}H", parameter, 88),
            element_strides=struct.unpack_from(f"<{rank}B", parameter, 98),
            interleave=interleave,
            swizzle=swizzle,
            l2_promotion=l2_promotion,
            fill=fill,
            bit_21=bool(marks & 0x20),
        )


def text_hash(code: bytes) -> str:
    """The hash that is logged for this `.text` section, or for this whole PTX."""
    return f"{zlib.crc32(code):08x}"


def read_log(path: Path) -> list[Record]:
    """Every record in order; none if nothing was logged. Deleting the file starts the log afresh."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [parse_record(line) for line in lines]


def read_launches(path: Path) -> list[Launch]:
    return [record for record in read_log(path) if isinstance(record, Launch)]


def parse_record(text: str | bytes) -> Record:
    line = json.loads(text)
    values: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in line.items()}
    event = values.pop("event")
    if event != "launch":
        return _RECORDS[event](**values)
    values["attributes"] = Attributes(**{each.name: values.pop(each.name) for each in fields(Attributes)})
    values["parameters"] = tuple(map(bytes.fromhex, values["parameters"]))
    return Launch(**values)
