"""Sort, top-k, and the order statistics. Of equal elements, the one with the lower index always comes first."""

import math
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.sorting import drydock_sort_merge, drydock_sort_tiles
from drydock.plan.operators.table import replaces, upper_bound
from drydock.plan.operators.tensors import along, aten, blocks, log2_above, packed, positions

# One warp takes a tile. A network across warps goes through shared memory, which is slower than more merges.
_LOG_TILE, _LOG_SMALLEST_TILE = 9, 7
_LOG_MOST_SELECTED = 7  # Beyond this, a round of selection drops too little of a tile.
_INDICES = 2**32  # An entry has 32 bits for its index.


def _sort_tiles(source: Tensor, target: Tensor, log_block: int, log_keep: int, **flags: bool) -> None:
    rows, length = math.prod(source.shape[:-1]), source.shape[-1]
    log_rows = max(_LOG_SMALLEST_TILE - log_block, 0)
    drydock_sort_tiles[(blocks(rows, 1 << log_rows) * blocks(length, 1 << log_block),)](
        *(source, target, rows, length, target.shape[-1]),
        **{"HAS_ENTRIES": False, "DESCENDING": False, "LOW_HALF": False, "WILL_MERGE": False, **flags},
        ROWS=1 << log_rows,
        LOG_BLOCK=log_block,
        LOG_KEEP=log_keep,
        num_warps=1,
    )


def _sorted(x: Tensor, **flags: bool) -> Tensor:
    """The entries of each row, in order."""
    rows, length = math.prod(x.shape[:-1]), x.shape[-1]
    log_length = log2_above(min(upper_bound(length), _INDICES))
    log_block, will_merge = min(log_length, _LOG_TILE), log_length > _LOG_TILE
    halves = torch.empty((1 + will_merge, *x.shape), dtype=torch.int64, device=x.device)
    _sort_tiles(x, halves, log_block, log_block, WILL_MERGE=will_merge, **flags)
    for log_run in range(log_block, log_length):
        is_needed = torch.sym_min((length - 1) // (1 << log_run), 1)  # type: ignore[no-untyped-call]
        drydock_sort_merge[(is_needed * rows * blocks(length, 1 << _LOG_TILE),)](
            halves, rows, length, 1 << log_run, LOG_BLOCK=_LOG_TILE, num_warps=1
        )
    return halves[0]


def _selected(x: Tensor, log_keep: int, **flags: bool) -> Tensor:
    """The least entries of each row, in order. Each round keeps the least of every tile, until one tile is left."""
    log_length = log2_above(min(upper_bound(x.shape[-1]), _INDICES))
    log_keep, length = min(log_keep, log_length), x.shape[-1]
    while log_length > _LOG_TILE:
        length = blocks(length, 1 << _LOG_TILE) * (1 << log_keep)
        least = torch.empty((*x.shape[:-1], length), dtype=torch.int64, device=x.device)
        _sort_tiles(x, least, _LOG_TILE, log_keep, **flags)
        x, log_length, flags = least, log_length - _LOG_TILE + log_keep, {"HAS_ENTRIES": True}
    least = torch.empty((*x.shape[:-1], 1 << log_keep), dtype=torch.int64, device=x.device)
    _sort_tiles(x, least, log_length, log_keep, **flags)
    return least


def _order(x: Tensor, descending: bool, k: Any) -> Tensor:
    """The indices of each row's first k elements, or of all. Of a 64-bit element, only the upper half counts."""
    torch._check(x.shape[-1] <= _INDICES, lambda: "A sorted row may have 2**32 elements.")  # type: ignore[no-untyped-call]
    if k is None:
        return _sorted(x, DESCENDING=descending) & (_INDICES - 1)
    if (log_keep := log2_above(upper_bound(k))) <= _LOG_MOST_SELECTED:
        entries = _selected(x, log_keep, DESCENDING=descending)
    else:
        entries = _sorted(x, DESCENDING=descending)
    # A slice would guard on a dynamic k.
    return along(entries, -1, torch.arange(k, device=x.device)) & (_INDICES - 1)


def _ordered(x: Tensor, dim: int, descending: bool, k: Any = None) -> tuple[Tensor, Tensor]:
    if x.ndim == 0:
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    if upper_bound(x.numel()) == 0 or (k is not None and upper_bound(k) == 0):
        values = torch.zeros_like(x if k is None else x.narrow(dim, 0, k))
        return values, values.to(torch.int64, copy=True)
    rows = packed(x.movedim(dim, -1))
    if x.element_size() < 8:
        order = _order(rows, descending, k)
    else:
        by_low_half = _sorted(rows, DESCENDING=descending, LOW_HALF=True) & (_INDICES - 1)
        order = along(by_low_half, -1, _order(packed(along(rows, -1, by_low_half)), descending, k))
    return along(rows, -1, order).movedim(-1, dim), order.movedim(-1, dim)


@replaces(aten.sort.default, aten.sort.stable)
def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> tuple[Tensor, Tensor]:
    return _ordered(x, dim, descending)


@replaces(aten.topk.default)
def topk(x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, Tensor]:
    return _ordered(x, dim, largest, k)


def _picked(ordered: tuple[Tensor, Tensor], dim: int, keepdim: bool, place: Tensor) -> tuple[Tensor, Tensor]:
    if ordered[0].ndim == 0:
        return ordered
    values, indices = (along(one, dim, place) for one in ordered)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


@replaces(aten.kthvalue.default)
def kthvalue(x: Tensor, k: Any, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _picked(
        _ordered(x, dim, False, k), dim, keepdim, torch.full((1,), k - 1, dtype=torch.int64, device=x.device)
    )


@replaces(aten.median.dim)
def median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    numbers, length = (x == x).sum(dim, keepdim=True), x.shape[dim] if x.ndim else 1
    # The first NaN lies just after the numbers.
    return _picked(_ordered(x, dim, False), dim, keepdim, torch.where(numbers < length, numbers, (numbers - 1) // 2))


@replaces(aten.nanmedian.dim)
def nanmedian(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    numbers = (x == x).sum(dim, keepdim=True)
    return _picked(_ordered(x, dim, False), dim, keepdim, (numbers - 1).clamp(min=0) // 2)


@replaces(aten.median.default)
def median_of_all(x: Tensor) -> Tensor:
    return median(x.flatten(), 0)[0] if upper_bound(x.numel()) else x.new_full((), math.nan)


@replaces(aten.nanmedian.default)
def nanmedian_of_all(x: Tensor) -> Tensor:
    return nanmedian(x.flatten(), 0)[0] if upper_bound(x.numel()) else x.new_full((), math.nan)


@replaces(aten.mode.default)
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The least of the most frequent values, and its last index."""
    values, indices = _ordered(x, dim, False)
    if x.ndim == 0:
        return values, indices
    place = positions(values, dim)
    starts = torch.where(values != along(values, dim, (place - 1).clamp(min=0)), place, 0)
    return _picked((values, indices), dim, keepdim, (place - starts.cummax(dim).values).argmax(dim, keepdim=True))
