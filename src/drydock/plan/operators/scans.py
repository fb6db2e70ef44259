"""Long scans, and the operators that a scan and a binary search make."""

import math
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.scans import drydock_scan, drydock_scan_totals
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import (
    along,
    aten,
    blocks,
    not_negative,
    packed,
    positions,
    ranks,
    require,
    reversed_order,
    widened,
)

_LONGEST_FUSED = 8192  # Inductor gives a row to one program, and fuses the scan with its neighbours.
_BLOCK, _MOST_CHUNKS = 1024, 256
_MOST_COMPARED = 64


def _is_short(x: Tensor, dim: int) -> bool:
    return x.ndim == 0 or upper_bound(x.shape[dim]) <= _LONGEST_FUSED or upper_bound(x.numel()) == 0


def _scanned(x: Tensor, dim: int, kind: str) -> Tensor:
    source = packed(widened(x).movedim(dim, -1))
    rows, length = math.prod(source.shape[:-1]), source.shape[-1]
    chunks = torch.sym_max(torch.sym_min(blocks(length, _BLOCK), _MOST_CHUNKS), 1)  # type: ignore[no-untyped-call]
    totals, target = source.new_empty(rows * _MOST_CHUNKS), source.new_empty(source.shape)
    drydock_scan_totals[(rows * (chunks - 1),)](source, totals, length, chunks, KIND=kind, BLOCK=_BLOCK)
    drydock_scan[(rows * chunks,)](
        source, totals, target, length, chunks, KIND=kind, BLOCK=_BLOCK, MOST_CHUNKS=_MOST_CHUNKS
    )
    return target.movedim(-1, dim).to(x.dtype)


def _accumulated(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    return x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64))


@replaces(aten.cumsum.default)
def cumsum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Any:
    return NotImplemented if _is_short(x, dim) else _scanned(_accumulated(x, dtype), dim, "sum")


@replaces(aten.cumprod.default)
def cumprod(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Any:
    return NotImplemented if _is_short(x, dim) else _scanned(_accumulated(x, dtype), dim, "prod")


@replaces(aten.logcumsumexp.default)
def logcumsumexp(x: Tensor, dim: int) -> Any:
    return NotImplemented if _is_short(x, dim) else _scanned(x, dim, "logsumexp")


def _records(x: Tensor, dim: int, rank: Tensor) -> tuple[Tensor, Tensor]:
    """The last element so far that has the greatest rank so far, and its index."""
    index = _scanned(torch.where(rank == _scanned(rank, dim, "max"), positions(x, dim), 0), dim, "max")
    return along(x, dim, index), index


@replaces(aten.cummax.default)
def cummax(x: Tensor, dim: int) -> Any:
    return NotImplemented if _is_short(x, dim) else _records(x, dim, ranks(x))


@replaces(aten.cummin.default)
def cummin(x: Tensor, dim: int) -> Any:
    return NotImplemented if _is_short(x, dim) else _records(x, dim, ranks(reversed_order(x)))


@replaces(aten.searchsorted.Tensor)
def searchsorted(boundaries: Tensor, x: Tensor, *, sorter: Tensor | None = None, **options: Any) -> Any:
    """Inductor puts a NaN first, where torch puts it last, and reads wherever a sorter says."""
    dtype = torch.result_type(boundaries, x)
    if sorter is not None:
        boundaries = boundaries.gather(-1, not_negative(sorter, boundaries.shape[-1]))
    elif not dtype.is_floating_point:
        return NotImplemented
    return torch.searchsorted(packed(ranks(boundaries.to(dtype))), packed(ranks(x.to(dtype))), **options)


@replaces(aten.bucketize.Tensor)
def bucketize(x: Tensor, boundaries: Tensor, **options: Any) -> Any:
    return searchsorted(boundaries, x, **options)


@replaces(aten.isin.Tensor_Tensor)
def isin(x: Tensor, members: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Torch chooses its method by comparing sizes, which would guard on them."""
    dtype = torch.result_type(x, members)
    x, members = x.to(dtype), members.to(dtype).flatten()
    if upper_bound(members.numel()) <= _MOST_COMPARED:
        found = (x.unsqueeze(-1) == members).any(-1)
    else:
        members = members.sort().values
        found = along(members, 0, torch.searchsorted(ranks(members), ranks(x)).clamp(max=members.numel() - 1)) == x
    return ~found if invert else found


@replaces(aten.repeat_interleave.Tensor)
def repeat_interleave(repeats: Tensor, *, output_size: Any = None) -> Tensor:
    if output_size is None:
        raise Unsupported("The size of its result depends on the data. Pass `output_size=`.")
    fault = "repeat_interleave: the repeats must not be negative, and must add up to output_size"
    require((repeats >= 0).all() & (repeats.sum() == output_size), fault)
    index = torch.searchsorted(repeats.cumsum(0), torch.arange(output_size, device=repeats.device), right=True)
    return index.clamp(max=repeats.numel() - 1).to(repeats.dtype)


@replaces(aten.nonzero_static.default)
def nonzero_static(x: Tensor, *, size: Any, fill_value: int = -1) -> Tensor:
    if x.ndim == 0 or upper_bound(x.numel()) == 0:
        return x.new_full((size, x.ndim), fill_value, dtype=torch.int64)
    place = torch.searchsorted((x != 0).flatten().cumsum(0), torch.arange(size, device=x.device), right=True)
    indices = [place // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)]
    return torch.where((place < x.numel()).unsqueeze(1), torch.stack(indices, 1), fill_value)
