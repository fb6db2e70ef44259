"""Tensors as the bytes that a plan sees."""

from collections.abc import Sequence

import torch

from drydock.schema.dtypes import FRAMEWORK_NAMES


def torch_dtype(name: str) -> torch.dtype:
    found: torch.dtype = getattr(torch, FRAMEWORK_NAMES[name])
    return found


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The count of elements from the first to the last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().as_strided((span(tensor.shape, tensor.stride()),), (1,)).view(torch.uint8)


def view_of(memory: torch.Tensor, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]) -> torch.Tensor:
    return memory[: span(shape, strides) * dtype.itemsize].view(dtype).as_strided(shape, strides)


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, it keeps any strides."""
    return view_of(bytes_of(tensor).clone(), tensor.dtype, tensor.shape, tensor.stride())


def assign(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """Unlike `copy_`, it takes a target that was expanded."""
    distinct = tuple(slice(None if stride else 1) for stride in target.stride())
    target[distinct].copy_(source[distinct])
    return target


def laid_out(source: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    memory = torch.zeros(span(source.shape, strides), dtype=source.dtype, device="cuda")
    return assign(memory.as_strided(source.shape, strides), source)
