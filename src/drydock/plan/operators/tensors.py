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


def not_negative(index: torch.Tensor, size: Any) -> torch.Tensor:
    """Moves negative indices further out of range, where Inductor reports them and does not count from the end."""
    return torch.where(index < 0, index.long() - size, index)


def require(condition: torch.Tensor, fault: str) -> None:
    """Reports a fault unless the condition holds throughout. The call goes on, so it must stay in bounds anyway."""
    aten._assert_async.msg(condition.all(), fault)


def widened(x: torch.Tensor) -> torch.Tensor:
    """In a type of at least 32 bits, which atomics take and in which torch accumulates."""
    return x if x.element_size() >= 4 else x.to(torch.float32 if x.is_floating_point() else torch.int32)


def ranks(x: torch.Tensor) -> torch.Tensor:
    """Integers that order as the elements do, with -0.0 equal to 0.0 and every NaN greatest."""
    if not (x := widened(x)).is_floating_point():
        return x
    bits = x.view(torch.int32 if x.element_size() == 4 else torch.int64)
    most = torch.iinfo(bits.dtype).max
    return torch.where(x.isnan(), most, torch.where(bits < 0, -(bits & most), bits))


def reversed_order(x: torch.Tensor) -> torch.Tensor:
    """The greatest of these is the least of the elements, or a NaN. Applied twice, it changes nothing."""
    return -x if x.is_floating_point() else ~x


def is_mask(index: torch.Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)
