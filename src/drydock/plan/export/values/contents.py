"""Reads what a tensor's memory holds, as a pattern that fills it."""

import ctypes
from typing import NamedTuple

import torch

from drydock.capture.storage import state_of_storage
from drydock.plan.export.values.layout import Layout
from drydock.schema.target import MIB

MAX_STORED_BYTES = 512 * MIB  # of one model's constants and initial state, once repeats are folded


class Contents(NamedTuple):
    pattern: bytes = b""
    problem: str = ""  # why there is no pattern, and the remedy
    is_uninitialised: bool = False  # any value is then right for state, and none for a constant


def read(layout: Layout) -> Contents:
    state = state_of_storage(layout.storage)
    if not layout.size:
        return Contents(bytes(layout.dtype.itemsize))
    if state.uncomputed or layout.storage.device.type == "meta":
        return Contents(problem="has no value during the build.")
    memory = torch.empty(0, dtype=torch.uint8, device=layout.storage.device).set_(layout.storage)
    pattern = _pattern(memory[layout.start : layout.end].cpu(), layout)
    if pattern is None:
        return Contents(problem=f"takes over {MAX_STORED_BYTES // MIB} MiB. Make it a weight.")
    return Contents(pattern)


def _pattern(memory: torch.Tensor, layout: Layout) -> bytes | None:
    """Only an element and the slices along each dimension are tried. Most fail within their first bytes."""
    size, unit, address = memory.numel(), layout.dtype.itemsize, memory.data_ptr()
    for period in sorted({unit, size, *(stride * unit for stride in layout.strides if stride)}):
        if period <= MAX_STORED_BYTES and size % period == 0 and _is_equal(address, address + period, size - period):
            return ctypes.string_at(address, period)
    return None


def _is_equal(first: int, second: int, size: int) -> bool:
    return not ctypes.CDLL(None).memcmp(ctypes.c_void_p(first), ctypes.c_void_p(second), ctypes.c_size_t(size))


def is_uniform(layout: Layout) -> bool:
    return len(read(layout).pattern) == layout.dtype.itemsize
