"""Reads what a tensor's memory holds, as a pattern that fills it."""

import ctypes
from typing import NamedTuple

import torch

from drydock.capture.storage import StorageState, state_of_storage
from drydock.plan.export.values.layout import Layout
from drydock.plan.export.values.replay import MAX_REPLAYED_BYTES, expanded, replay
from drydock.schema.target import MIB

MAX_STORED_BYTES = 256 * MIB  # of one model's constants and initial state, once repeats are folded


class Contents(NamedTuple):
    pattern: bytes = b""
    problem: str = ""  # why there is no pattern, and the remedy
    is_uninitialised: bool = False  # any value is then right for state, and none for a constant


def read(layout: Layout) -> Contents:
    state, unit = state_of_storage(layout.storage), layout.dtype.itemsize
    is_meta = layout.storage.device.type == "meta"
    if not layout.size:
        return Contents(bytes(unit))
    if state.is_drawn:
        return Contents(
            problem="comes from the GPU's random numbers, which a build cannot draw. Draw them on the CPU and move "
            "them, or make it a buffer of weights=, so that it comes from a checkpoint."
        )
    if not is_meta and not state.uncomputed:
        memory = torch.empty(0, dtype=torch.uint8, device=layout.storage.device).set_(layout.storage)
    elif (made := state.recipe and replay(state.recipe)) is None:
        return Contents(problem=_why_unknown(state, is_meta))
    elif isinstance(made, bytes):
        if unit % len(made) == 0:
            return Contents(made * (unit // len(made)), is_uninitialised=state.is_uninitialised)
        if layout.storage.nbytes() > MAX_REPLAYED_BYTES:
            return Contents(problem=_why_unknown(state, is_meta))
        memory = expanded(made, layout.storage.nbytes())
    else:
        memory = made
    pattern = _pattern(memory[layout.start : layout.end].cpu(), layout)
    if pattern is None:
        return Contents(
            problem=f"takes over {MAX_STORED_BYTES // MIB} MiB. "
            "Make it a buffer of weights=, so that it comes from a checkpoint."
        )
    # `empty` gives zeros during a build. Anything else was written past the operators, as through NumPy.
    return Contents(pattern, is_uninitialised=state.is_uninitialised and pattern == bytes(unit))


def _why_unknown(state: StorageState, is_meta: bool) -> str:
    if is_meta:
        return "is unknown, since it is on the meta device and cannot be computed again. Make it on the CPU."
    if state.left_out:
        return "was left out by --no-data, and cannot be computed again. Build without --no-data."
    return (
        "is unknown, since it was given to a kernel or computed by one, and a build runs none. "
        "Declare the function before that launch, or compute it with torch."
    )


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
