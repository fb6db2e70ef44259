"""Computes a storage from the notes of how it was made. One that repeats a single element takes no memory."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from drydock.capture.fake_gpu.operators import UNINITIALISED
from drydock.capture.fake_gpu.recipes import Operand, Step
from drydock.schema.target import MIB

Memory = bytes | torch.Tensor  # a few bytes that repeat, or all of them

MAX_REPLAYED_BYTES = 1024 * MIB  # of each tensor on the way
# With pointwise operators, these give each element the same value if they are given such tensors.
_UNIFORM = {
    *("zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"),
    *("zero_", "fill_", "copy_", "_to_copy", "clone"),
}


def replay(last: Step) -> Memory | None:
    """None if it is too large, or if the CPU cannot compute it."""
    steps = _steps_up_to(last)
    readers = Counter(source for step in steps for source in _sources(step))
    memories: dict[Step, Memory] = {}
    for step in steps:
        readers.subtract(_sources(step))
        given = {one: memories[one.made] if isinstance(one.made, Step) else one.made for one in step.call.operands}
        made = step.target.made
        is_shared = not isinstance(made, Step) or readers[made] > 0
        try:
            with _default_dtype(step.call.default_dtype), torch.no_grad():
                memories[step] = _uniform(step, given) or _in_full(step, given, is_shared)
        except (RuntimeError, IndexError, MemoryError):
            return None
        for source in _sources(step):
            if not readers[source]:
                memories.pop(source, None)
    return memories[last]


def _sources(step: Step) -> list[Step]:
    return [operand.made for operand in step.call.operands if isinstance(operand.made, Step)]


def _steps_up_to(last: Step) -> list[Step]:
    found, pending = {last: None}, [last]
    while pending:
        new = dict.fromkeys(source for source in _sources(pending.pop()) if source not in found)
        found |= new
        pending += new
    return sorted(found, key=lambda step: step.call.depth)


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


def _uniform(step: Step, given: dict[Operand, Memory | None]) -> bytes | None:
    operator, target = step.call.operator, step.target
    if operator._opname in UNINITIALISED:
        return bytes(1)
    if operator._opname not in _UNIFORM and torch.Tag.pointwise not in operator.tags:
        return None
    elements = {}
    for operand, memory in given.items():
        size = operand.dtype.itemsize
        if isinstance(memory, torch.Tensor) and memory.numel() == size:
            memory = bytes(memory.tolist())
        memory = bytes(1) if memory is None else memory
        if not isinstance(memory, bytes) or size % len(memory):
            return None
        element = torch.frombuffer(bytearray(memory * (size // len(memory))), dtype=operand.dtype)
        elements[operand] = element.view([1] * len(operand.shape))
    result = _call(step, elements.__getitem__, is_shrunk=True)
    pattern = bytes(result.reshape(1).view(torch.uint8).tolist())
    pattern = pattern[:1] if len(set(pattern)) == 1 else pattern
    # A write to a part leaves a storage uniform only if it changes nothing.
    is_whole = 0 not in target.strides and math.prod(target.shape) * target.dtype.itemsize == target.storage_size
    before = given.get(target)
    return pattern if before is None or is_whole or (isinstance(before, bytes) and before == pattern) else None


def _in_full(step: Step, given: dict[Operand, Memory | None], is_shared: bool) -> torch.Tensor:
    target = step.target
    memories = {operand: expanded(memory, operand.storage_size) for operand, memory in given.items()}
    if step.position is None:
        if is_shared and memories[target] is given[target]:
            memories[target] = memories[target].clone()
        _call(step, lambda operand: _view(memories[operand], operand))
        return memories[target]
    memory = expanded(None, target.storage_size)
    result = _call(step, lambda operand: _view(memories[operand], operand))
    if (result.dtype, result.shape) != (target.dtype, target.shape):
        raise RuntimeError("the result's shape depends on values")
    _view(memory, target).copy_(result)
    return memory


def expanded(memory: Memory | None, size: int) -> torch.Tensor:
    if isinstance(memory, torch.Tensor):
        return memory
    if size > MAX_REPLAYED_BYTES:
        raise MemoryError
    pattern = torch.tensor(list(memory or bytes(1)), dtype=torch.uint8, device="cpu")
    return pattern.repeat(-(-size // len(pattern)))[:size]


def _view(memory: torch.Tensor, operand: Operand) -> torch.Tensor:
    empty = torch.empty(0, dtype=operand.dtype, device="cpu")
    return empty.set_(memory.untyped_storage(), operand.offset, operand.shape, operand.strides)


def _call(step: Step, tensor_of: Callable[[Operand], torch.Tensor], is_shrunk: bool = False) -> Any:
    operator = step.call.operator
    args, kwargs = tree_map_only(Operand, tensor_of, (step.call.args, step.call.kwargs))
    names = [argument.name for argument in operator._schema.arguments]
    if is_shrunk:
        args = [[1] * len(value) if name == "size" else value for name, value in zip(names, args, strict=False)]
    if "device" in names:
        kwargs["device"] = torch.device("cpu")
    return tree_leaves(operator(*args, **kwargs))[step.position or 0]
