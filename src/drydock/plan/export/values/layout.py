"""Where a tensor lies in its storage, and how it is a view of another."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from drydock.schema.tensors import dtype_name

MAX_RANK = 8
View = tuple[tuple[int, ...], tuple[int, ...], int]


@dataclass(frozen=True)
class Layout:
    storage_id: int
    start: int  # in bytes
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    storage: Any = field(compare=False, repr=False)

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        storage, shape = tensor.untyped_storage(), tuple(tensor.shape)
        strides = _row_major(shape) if tensor.is_contiguous() else tuple(tensor.stride())
        start = int(tensor.storage_offset()) * tensor.element_size()
        return Layout(storage._cdata, start, tensor.dtype, shape, strides, storage)

    @property
    def size(self) -> int:
        """In bytes, from its first element to its last."""
        last = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.dtype.itemsize if all(self.shape) else 0

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def is_dense(self) -> bool:
        """Does it have each element of its memory exactly once?"""
        steps = sorted((stride, length) for length, stride in zip(self.shape, self.strides, strict=True) if length > 1)
        return all(stride == math.prod(length for _, length in steps[:at]) for at, (stride, _) in enumerate(steps))

    def overlaps(self, other: "Layout") -> bool:
        return self.storage_id == other.storage_id and max(self.start, other.start) < min(self.end, other.end)

    def holds(self, other: "Layout") -> bool:
        """Can `other` be made of this by `view(dtype)` and `as_strided`?"""
        if self == other:
            return True
        is_inside = self.storage_id == other.storage_id and self.start <= other.start and other.end <= self.end
        unit = other.dtype.itemsize
        if not is_inside or not self.is_dense or (other.start - self.start) % unit:
            return False
        if unit == self.dtype.itemsize:
            return True
        steps = (*self.shape[-1:], *self.strides[:-1])
        return self.strides[-1:] == (1,) and not any(step * self.dtype.itemsize % unit for step in steps)

    def view_in(self, root: "Layout") -> View | None:
        return None if self == root else (self.shape, self.strides, (self.start - root.start) // self.dtype.itemsize)

    def tensor(self) -> torch.Tensor:
        empty = torch.empty(0, dtype=self.dtype, device=self.storage.device)
        return empty.set_(self.storage, self.start // self.dtype.itemsize, self.shape, self.strides)

    def packed(self) -> "Layout":
        return self if self.is_dense else replace(self, strides=_row_major(self.shape))

    def flat(self, start: int, end: int) -> "Layout":
        return replace(self, start=start, shape=((end - start) // self.dtype.itemsize,), strides=(1,))

    def as_real(self) -> "Layout":
        """Triton has no complex numbers, so a complex tensor is kept as `view_as_real` shows it."""
        if not self.dtype.is_complex:
            return self
        strides = (*(2 * stride for stride in self.strides), 1)
        return replace(self, dtype=self.dtype.to_real(), shape=(*self.shape, 2), strides=strides)


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(length, 1) for length in shape[at + 1 :]) for at in range(len(shape)))


def why_unusable(tensor: torch.Tensor) -> str | None:
    """What keeps a plan from treating the tensor as plain memory, with the remedy."""
    kind = type(tensor)
    if torch.nn.parameter.is_lazy(tensor):
        return "belongs to a lazy module, and has no shape yet. Call the model once before declaring it."
    if tensor.is_quantized or _has_own_operators(kind):
        what = "quantized" if tensor.is_quantized else f"a {kind.__name__}, which has operators of its own"
        return f"is {what}. Keep its parts, such as integers and scales, as plain tensors, and compute with those."
    if tensor.layout is not torch.strided or tensor.is_nested:
        return f"is {'nested' if tensor.is_nested else tensor.layout}. Make it a dense tensor."
    if tensor.is_conj() or tensor.is_neg():
        return "is a lazily conjugated view. Call resolve_conj() and resolve_neg() on it."
    if not dtype_name(tensor.dtype.to_real()):
        return f"is of {tensor.dtype}, which Triton lacks. Convert it, or view it as integers."
    return None


def _has_own_operators(kind: Any) -> bool:
    stock: Any = torch.Tensor
    handler = getattr(kind.__torch_function__, "__func__", None)
    is_stock = handler is None or handler is stock.__torch_function__.__func__
    return not is_stock or kind.__torch_dispatch__ is not stock.__torch_dispatch__


def has_layout(tensor: torch.Tensor) -> bool:
    return not torch.nn.parameter.is_lazy(tensor) and why_unusable(tensor) is None
