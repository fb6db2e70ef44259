"""Writes through indices and masks. Inductor has only plain stores and the atomic sums of some types."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.kernels.scatter import drydock_scatter_atomic, drydock_scatter_sorted
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import (
    along,
    aten,
    blocks,
    is_mask,
    not_negative,
    packed,
    positions,
    ranks,
    require,
    reversed_order,
    widened,
)

Indices = Sequence[Tensor | None]
_BLOCK = 256
_ATOMIC = (torch.float32, torch.float64, torch.int32)  # what Inductor adds well on every target
_KINDS = {None: "set", "add": "sum", "multiply": "prod"}


def _launched(x: Tensor, indices: Indices, values: Tensor, kind: str) -> Tensor:
    # Inductor checks the indices as it would for a load, and never stores this range.
    places = aten.index(torch.arange(x.numel(), device=x.device).view(x.shape), indices)
    places, values = packed(places).view(-1), packed(values.expand(places.shape)).view(-1)
    kernel = drydock_scatter_atomic
    if x.is_floating_point() or kind not in ("sum", "max"):
        places, order = (places.int() if upper_bound(x.numel()) < 2**31 else places).sort(stable=True)
        kernel, values = drydock_scatter_sorted, along(values, 0, order)
    target, count = packed(x), places.numel()
    kernel[(blocks(count, _BLOCK),)](target, places, values, count, KIND=kind, BLOCK=_BLOCK)
    return target


def _greatest(x: Tensor, indices: Indices, values: Tensor) -> Tensor:
    rank = _launched(before := ranks(x), indices, ranks(values), "max")
    if not x.is_floating_point():
        return rank.to(x.dtype)
    magnitude = rank.abs().view(widened(x).dtype)
    return torch.where(rank == before, x, torch.where(rank < 0, -magnitude, magnitude).to(x.dtype))


def _combined(x: Tensor, indices: Indices, values: Tensor, kind: str) -> Tensor:
    """`index_put`, where each value is combined with what is there."""
    if any(index is not None and upper_bound(index.numel()) == 0 for index in indices):
        return x.clone()
    if kind == "amax":
        return _greatest(x, indices, values)
    if kind == "amin":
        return reversed_order(_greatest(reversed_order(x), indices, reversed_order(values)))
    index_put: Callable[..., Tensor] = aten.index_put
    is_free = not torch.are_deterministic_algorithms_enabled()
    if kind == "set":
        return index_put(x, indices, values) if is_free else _launched(x, indices, values, kind)
    wide, values = widened(x), widened(values)
    if kind == "sum" and is_free and wide.dtype in _ATOMIC:
        return index_put(wide, indices, values, True).to(x.dtype)
    return _launched(wide, indices, values, kind).to(x.dtype)


def _identity(dtype: torch.dtype, kind: str) -> Any:
    if kind not in ("amax", "amin"):
        return int(kind == "prod")
    if dtype.is_floating_point:
        return -math.inf if kind == "amax" else math.inf
    if dtype == torch.bool:
        return kind == "amin"
    return torch.iinfo(dtype).min if kind == "amax" else torch.iinfo(dtype).max


def _reduced(x: Tensor, indices: Indices, values: Tensor, kind: str, include_self: bool = True) -> Tensor:
    if not include_self:
        x = _combined(x, indices, x.new_full((), _identity(x.dtype, kind)), "set")
    if kind != "mean":
        return _combined(x, indices, values, kind)
    counts = torch.full_like(x, int(include_self), dtype=torch.int32)
    counts = _combined(counts, indices, counts.new_ones(()), "sum").clamp(min=1)
    if x.is_floating_point():
        return (_combined(widened(x), indices, widened(values), "sum") / counts).to(x.dtype)
    return (_combined(x, indices, values, "sum") // counts).to(x.dtype)


def _masked(x: Tensor, dim: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """`index_put` through one mask, whose axes start at `dim`. They are a single axis of the values."""
    mask, after = mask.bool(), x.ndim - dim - mask.ndim
    torch._check(mask.shape == x.shape[dim : dim + mask.ndim], lambda: "the mask's shape is not that of the tensor")  # type: ignore[no-untyped-call]
    rank = dim + 1 + after
    values = values.reshape([*[1] * rank, *values.shape][-rank:])
    if not statically_known_true(values.shape[dim] == 1):
        require(mask.sum() == values.shape[dim], "index_put: the mask must select as many elements as there are values")
        if upper_bound(values.shape[dim]) == 0:
            return x.clone()
        place = (mask.flatten().cumsum(0) - 1).clamp(0, values.shape[dim] - 1).view(mask.shape)
        values = aten._unsafe_index(values, [*[None] * dim, place])
    else:
        values = values.reshape(*values.shape[:dim], *[1] * mask.ndim, *values.shape[dim + 1 :])
    return torch.where(mask.reshape((*mask.shape, *[1] * after)), x + values if accumulate else values, x)


@replaces(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Any:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if any(is_mask(index) for _, index in given):
        if len(given) > 1:
            raise Unsupported(
                "How a mask pairs with another index depends on the data. Make them one mask, or use `torch.where`."
            )
        return _masked(x, *given[0], values.to(x), accumulate)
    if not torch.are_deterministic_algorithms_enabled() and (not accumulate or x.dtype in _ATOMIC):
        return NotImplemented
    return _combined(x, indices, values.to(x), "sum" if accumulate else "set")


@replaces(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Inductor reads past a source that is too short."""
    x, mask = torch.broadcast_tensors(x, mask)  # type: ignore[no-untyped-call]
    require(mask.sum() <= source.numel(), "masked_scatter: the mask selects more elements than the source has")
    if upper_bound(source.numel()) == 0:
        return x.clone()
    place = (mask.flatten().cumsum(0) - 1).clamp(0, source.numel() - 1).view(x.shape)
    return torch.where(mask, along(source.flatten(), 0, place), x)


@replaces(aten.put.default)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return _combined(x.flatten(), [index.flatten()], source.flatten(), "sum" if accumulate else "set").view(x.shape)


@replaces(aten.scatter_reduce.two)
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Any, reduce: str, *, include_self: bool = True
) -> Tensor:
    if upper_bound(index.numel()) == 0:
        return x.clone()
    target, index = torch.atleast_1d(x, index)  # type: ignore[no-untyped-call]
    indices = [positions(index, axis) for axis in range(index.ndim)]
    # The source may be larger than the index.
    values = aten._unsafe_index(source, indices) if isinstance(source, Tensor) and source.ndim else source
    indices[dim] = not_negative(index, target.shape[dim])
    values = values if isinstance(values, Tensor) else x.new_full((), values)
    return _reduced(target, indices, values, reduce, include_self).view(x.shape)


@replaces(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(x: Tensor, dim: int, index: Tensor, source: Any, *, reduce: str | None = None) -> Tensor:
    return scatter_reduce(x, dim, index, source, _KINDS[reduce])


@replaces(aten.scatter_add.default)
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return scatter_reduce(x, dim, index, source, "sum")


@replaces(aten.index_reduce.default)
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    target = x if x.ndim else x.unsqueeze(0)
    indices = [*[None] * (dim % target.ndim), not_negative(index.flatten(), target.shape[dim])]
    result = _reduced(target, indices, source, reduce, include_self)
    return result if x.ndim else result.squeeze(0)


@replaces(aten.index_add.default)
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1) -> Tensor:
    return index_reduce(x, dim, index, source if alpha == 1 else (source * alpha).to(x.dtype), "sum")


@replaces(aten.index_copy.default)
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    return (
        index_reduce(x, dim, index, source, "set") if torch.are_deterministic_algorithms_enabled() else NotImplemented
    )


@replaces(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    """Unlike the others, it counts a negative index from the end."""
    value = value.to(x) if isinstance(value, Tensor) else x.new_full((), value)
    target = x if x.ndim else x.unsqueeze(0)
    return _combined(target, [*[None] * (dim % target.ndim), index.flatten()], value, "set").view(x.shape)


@replaces(aten.bincount.default)
def bincount(x: Tensor, weights: Tensor | None = None, minlength: Any = 0) -> Tensor:
    """The result has `minlength` bins, and a value past them is a fault."""
    if upper_bound(minlength) == 0:
        raise Unsupported("The size of its result depends on the data. Pass the number of bins as `minlength=`.")
    if weights is None:
        weights = x.new_ones((), dtype=torch.int64)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    return _combined(weights.new_zeros(minlength), [not_negative(x.long(), minlength)], weights, "sum")


@replaces(aten.histc.default)
def histc(x: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    values = (widened(x) if x.is_floating_point() else x.long()).flatten()
    low, high = values.new_full((), min), values.new_full((), max)
    if min == max:
        if upper_bound(x.numel()):
            low, high = values.amin(), values.amax()
            require(low.isfinite() & high.isfinite(), "histc: the range of the data is not finite")
        low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    scaled = (values - low) * bins
    # Triton's 32-bit quotient is approximate, and a value on an edge must not slip into the bin before.
    place = (scaled.double() / (high - low)).to(values.dtype) if x.is_floating_point() else scaled // (high - low)
    is_counted = (values >= low) & (values <= high)
    counts = x.new_zeros(bins, dtype=torch.int32 if upper_bound(x.numel()) < 2**31 else torch.int64)
    return _combined(counts, [place.long().clamp(0, bins - 1)], is_counted.to(counts.dtype), "sum").to(x.dtype)


@replaces(aten.segment_reduce.default)
def segment_reduce(
    x: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Any = None,
) -> Tensor:
    if offsets is None:
        assert lengths is not None
        offsets = aten.constant_pad_nd(lengths.cumsum(-1), (1, 0))
    lengths, length = offsets.diff(), x.shape[axis]
    require((lengths >= 0).all() & (offsets >= 0) & (offsets <= length), "segment_reduce: a segment is out of range")
    # Two more segments take what lies before the first offset and after the last.
    place = torch.arange(length, device=x.device).expand(*offsets.shape[:-1], length)
    segment = torch.searchsorted(packed(offsets.long()), packed(place), right=True)
    kind, after = {"max": "amax", "min": "amin", "mean": "sum"}.get(reduce, reduce), x.shape[offsets.ndim :]
    start = _identity(x.dtype, kind) if initial is None else initial
    totals = widened(x).new_full((*lengths.shape[:-1], lengths.shape[-1] + 2, *after), start)
    segment, lengths = (one.view(*one.shape, *[1] * len(after)) for one in (segment, lengths))
    totals = scatter_reduce(totals, axis, segment.expand(x.shape), widened(x), kind).narrow(
        axis, 1, offsets.shape[-1] - 1
    )
    if reduce == "mean":
        totals = totals / (lengths if initial is None else lengths.clamp(min=1))
    return totals.to(x.dtype)
