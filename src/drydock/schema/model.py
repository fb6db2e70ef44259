"""The memory that outlives a call: a model's weights, constants and state. The numbers are those of the format."""

import zlib
from dataclasses import dataclass
from enum import IntEnum

from drydock.schema.dtypes import DTYPE_SIZES


class Role(IntEnum):
    WEIGHT = 1  # comes from a checkpoint, and is only read
    CONSTANT = 2  # is in the bundle, and is only read
    STATE = 3  # may be written, and each instance has its own
    FAULT = 4  # an i32 of each instance. The host can read the first without waiting, and a second is on the device


@dataclass(frozen=True)
class ModelTensor:
    """Its memory runs from its first element to its last. Strides count elements, and none is negative."""

    names: tuple[str, ...]  # a tied weight has several
    role: Role
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # Repeated, it fills the memory of a constant or of new state. A weight has none, nor has state that only a
    # checkpoint gives.
    pattern: bytes = b""
    is_in_state_dict: bool = False  # true of every weight. Such state starts as the checkpoint's, if that has it

    @property
    def name(self) -> str:
        return self.names[0] if self.names else f"a {self.role.name.lower()}"

    @property
    def size(self) -> int:
        """The bytes of its memory."""
        span = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return span * DTYPE_SIZES[self.dtype] if all(self.shape) else 0


@dataclass(frozen=True)
class Model:
    """What the functions that were declared with one `weights=` share. An instance is a model on a device."""

    name: str  # that of its first function
    tensors: tuple[ModelTensor, ...]
    faults: tuple[str, ...] = ()  # what its kernels can report: "file.py:12: an index is outside 0 to 511"


def fault_code(message: str) -> int:
    """A positive i32. It depends on nothing else, so that joining plans need not change it."""
    return zlib.crc32(message.encode(errors="backslashreplace")) >> 2 | 1 << 30
