"""Small steps on tensors of symbolic size that several replacements share."""

from typing import Any

import torch

aten = torch.ops.aten


def blocks(size: Any, block: int) -> Any:
    return (size + block - 1) // block


def log2_above(size: int) -> int:
    return max(size - 1, 0).bit_length()


def packed(x: torch.Tensor) -> torch.Tensor:
    """`contiguous`, with no guard. Inductor drops the copy where it is not needed."""
    return x.clone(memory_format=torch.contiguous_format)


def positions(x: torch.Tensor, dim: int) -> torch.Tensor:
    """Each element's index along one axis, in a shape that broadcasts with the tensor."""
    shape: list[Any] = [1] * x.ndim
    shape[dim] = x.shape[dim]
    return torch.arange(x.shape[dim], device=x.device).view(shape)


def along(x: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    """`gather`, for indices that are in range whatever the data. It needs no check, and so no fault word."""
    indices = [index if axis == dim % x.ndim else positions(x, axis) for axis in range(x.ndim)]
    taken: torch.Tensor = aten._unsafe_index(x, indices)
    return taken
