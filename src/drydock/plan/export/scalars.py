"""Eager torch reads a tensor on the host when it is an index with no axes, or an item of a list. A plan need not."""

from typing import Any

import torch
from torch import Tensor

from drydock.plan.export.nodes import aten


def stacked(data: Any, dtype: Any = None, device: Any = None, **_: Any) -> Tensor:
    """As `torch.tensor`."""
    if isinstance(data, list | tuple):
        return torch.stack([stacked(item, dtype, device) for item in data])
    return torch.as_tensor(data, dtype=dtype, device=device).reshape(())


def _axes(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype in (torch.bool, torch.uint8):
        return item.dim()
    return 0 if item is None or item is Ellipsis or isinstance(item, bool) else 1


def scalar_index(tensor: Tensor, index: Any) -> tuple[int, list[Any], tuple[Any, ...]] | None:
    """The axis of the first such index, it alone as `aten.index` takes it, and the rest."""
    items = index if isinstance(index, tuple) else (index,)
    for at, item in enumerate(items):
        is_scalar = isinstance(item, Tensor) and not item.dim() and item.dtype in (torch.int32, torch.int64)
        if is_scalar and item.constant is None:
            before, after = items[:at], items[at + 1 :]
            is_from_end = any(one is Ellipsis for one in before)
            axis = tensor.dim() - 1 - sum(map(_axes, after)) if is_from_end else sum(map(_axes, before))
            return axis, [*[None] * axis, item.view(1)], (*before, *after)
    return None


def selected(tensor: Tensor, axis: int, indices: list[Any]) -> Any:
    """A copy, where eager torch gives a view."""
    return aten.index(tensor, indices).squeeze(axis)


def assign(tensor: Tensor, index: Any, value: Any) -> None:
    if found := scalar_index(tensor, index):
        axis, indices, rest = found
        assign(row := selected(tensor, axis, indices), rest, value)
        aten.index_put_(tensor, indices, row.unsqueeze(axis))
    else:
        tensor[index] = value
