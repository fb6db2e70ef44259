"""Pools and resampling that Inductor leaves to ATen, or lowers for only one size.

A pool takes the axes one at a time: it gathers a window for each place in the result, and reduces it. Inductor fuses
the two, so no window is ever stored.
"""

# mypy: allow-untyped-calls
import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from drydock.plan.kernels.resampling import drydock_resize
from drydock.plan.operators.table import replaces
from drydock.plan.operators.tensors import along, blocks, packed
from drydock.plan.operators.tiling import fixed, wide

aten = torch.ops.aten

_LARGEST_UNROLLED = 25  # Inductor's own pools take windows of up to this many elements


class _Windows(NamedTuple):
    """Along one axis. Each tensor has a row for each place in the result."""

    places: Tensor
    is_used: Tensor


def _count(x: Tensor, size: Any) -> Tensor:
    return torch.arange(size, device=x.device)


def _windows(x: Tensor, axis: int, starts: Tensor, ends: Any, longest: Any, gap: Any = 1) -> _Windows:
    places = starts[:, None] + _count(x, longest) * gap
    is_used = (places >= 0) & (places < x.shape[axis])
    return _Windows(places.clamp(0, x.shape[axis] - 1), is_used if ends is None else is_used & (places < ends[:, None]))


def _gathered(x: Tensor, axis: int, windows: _Windows, filler: Any) -> Tensor:
    """The axis, which is negative, becomes two: the window, and then the place in it."""
    values = aten._unsafe_index(x, [*[None] * (x.dim() + axis), windows.places])
    return torch.where(_along(windows.is_used, axis), values, filler)


def _along(tensor: Tensor, axis: int) -> Tensor:
    return tensor[(..., *[None] * (-1 - axis))]


def _each(numbers: Any, rank: int) -> list[Any]:
    return (list(numbers) * rank)[:rank] if isinstance(numbers, Sequence) else [numbers] * rank


def _maxima(x: Tensor, windows: Sequence[_Windows]) -> tuple[Tensor, Tensor]:
    """The last axis goes first, so that of equal values the first in the plane wins."""
    least = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    indices, step, sizes = None, 1, x.shape
    for axis in range(-1, -1 - len(windows), -1):
        own = windows[axis]
        x, chosen = _gathered(x, axis, own, least).max(axis)
        # Padding wins where all else is as low, and must still name an element of the window.
        chosen = torch.maximum(chosen, _along(own.is_used.to(torch.int32).argmax(1), axis))
        place = aten._unsafe_index(own.places, [_along(_count(x, x.shape[axis]), axis), chosen])
        indices = place if indices is None else place * step + along(indices, axis, place)
        step *= sizes[axis]
    assert indices is not None
    return x, indices


def _means(x: Tensor, windows: Sequence[_Windows], counts: Sequence[Tensor] | int) -> Tensor:
    total = x.to(wide(x.dtype))
    for axis in range(-len(windows), 0):
        total = _gathered(total, axis, windows[axis], 0).sum(axis)
    if not isinstance(counts, int):
        return (total / math.prod(_along(counts[axis], axis) for axis in range(-len(windows), 0))).to(x.dtype)
    return (total / counts).to(x.dtype)


def _sliding(
    x: Tensor, rank: int, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[tuple[_Windows, Tensor]] | None:
    """Each axis's windows, and their lengths with the padding. None, where Inductor has a pool of its own."""
    taps = _each(kernel_size, rank)
    if (fixed(math.prod(taps)) or math.inf) <= _LARGEST_UNROLLED:
        return None
    found = []
    options = (_each(numbers, rank) for numbers in (stride or taps, padding, dilation))
    for axis, n, step, pad, gap in zip(range(-rank, 0), taps, *options, strict=True):
        size = x.shape[axis]
        last = (size + 2 * pad - gap * (n - 1) - 1 + (step - 1 if ceil_mode else 0)) // step
        # No window starts in the padding at the end.
        starts = _count(x, (torch.sym_min(last, (size + pad - 1) // step) if ceil_mode else last) + 1) * step - pad
        found.append((_windows(x, axis, starts, None, n, gap), (size + pad - starts).clamp(max=n)))
    return found


def _max_pool(
    rank: int, self: Tensor, kernel_size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: Any = 0
) -> Any:
    found = _sliding(self, rank, kernel_size, stride, padding, dilation, ceil_mode)
    return NotImplemented if found is None else _maxima(self, [windows for windows, _ in found])


def _average_pool(
    rank: int,
    self: Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    found = _sliding(self, rank, kernel_size, stride, padding, 1, ceil_mode)
    if found is None:
        return NotImplemented
    counts = [padded if count_include_pad else windows.is_used.sum(1) for windows, padded in found]
    return _means(self, [windows for windows, _ in found], divisor_override or counts)


def _adaptive(is_max: bool, self: Tensor, output_size: Sequence[Any]) -> Any:
    windows, counts = [], []
    for axis, count in enumerate(output_size, -len(output_size)):
        size, places = self.shape[axis], _count(self, count)
        starts, ends = places * size // count, ((places + 1) * size + count - 1) // count
        longest = size // count if fixed(size % count) == 0 else size // count + 2
        windows.append(_windows(self, axis, starts, ends, longest))
        counts.append(ends - starts)
    return _maxima(self, windows) if is_max else _means(self, windows, counts)


replaces(aten.max_pool2d_with_indices.default)(partial(_max_pool, 2))
replaces(aten.max_pool3d_with_indices.default)(partial(_max_pool, 3))
replaces(aten.avg_pool2d.default)(partial(_average_pool, 2))
replaces(aten.avg_pool3d.default)(partial(_average_pool, 3))
replaces(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)(partial(_adaptive, True))
replaces(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)(partial(_adaptive, False))


@replaces(aten.max_unpool2d.default, aten.max_unpool3d.default)
def _unpool(self: Tensor, indices: Tensor, output_size: Sequence[Any], *stride_and_padding: Any) -> Tensor:
    """Torch's decomposition trusts the indices, and `scatter` checks them."""
    outer = self.shape[: -len(output_size)]
    planes = self.new_zeros((*outer, math.prod(output_size)))
    return planes.scatter(-1, indices.flatten(len(outer)), self.flatten(len(outer))).view(*outer, *output_size)


@replaces(aten.col2im.default)
def _fold(self: Tensor, output_size: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    """Each place gathers from the windows over it. Torch's decomposition adds atomically, in the input's dtype."""
    indices, masks, counts = [], [], []
    for size, n, gap, pad, step in zip(output_size, kernel_size, dilation, padding, stride, strict=True):
        count = (size + 2 * pad - gap * (n - 1) - 1) // step + 1
        places = _count(self, size)[:, None] + pad
        windows = places // step - _count(self, gap * (n - 1) // step + 1)
        offsets = places - windows * step
        masks.append((windows >= 0) & (windows < count) & (offsets % gap == 0) & (offsets // gap < n))
        indices.append(((offsets // gap).clamp(0, n - 1), windows.clamp(0, count - 1)))
        counts.append(count)
    torch._check(self.shape[-1] == math.prod(counts), lambda: f"{self.shape} does not fold into {output_size}.")
    (tap_h, window_h), (tap_w, window_w) = indices
    taps, windows = _along(tap_h, -3) * kernel_size[1] + tap_w, _along(window_h, -3) * counts[1] + window_w
    columns = self.unflatten(-2, (-1, math.prod(kernel_size)))
    values = aten._unsafe_index(columns, [*[None] * (columns.dim() - 2), taps, windows])
    return torch.where(_along(masks[0], -3) & masks[1], values.to(wide(self.dtype)), 0).sum((-3, -1)).to(self.dtype)


def _antialiased(
    reach: int,
    self: Tensor,
    output_size: Sequence[Any],
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Tensor:
    x, block = packed(self), 256
    for axis, factor, dtype in (3, scales_w, wide(self.dtype)), (2, scales_h, self.dtype):
        size, count = x.shape[axis], output_size[axis - 2]
        out = x.new_empty((*x.shape[:axis], count, *x.shape[axis + 1 :]), dtype=dtype)
        if align_corners:
            ratio, factor = ((size - 1) * torch.sym_min(count - 1, 1), torch.sym_max(count - 1, 1)), None
        else:
            ratio = (1, 1) if factor else (size, count)
        elements, inner = math.prod(out.shape), math.prod(out.shape[axis + 1 :])
        drydock_resize[(blocks(elements, block),)](
            out, x, elements, size, count, inner, *ratio, FACTOR=float(factor or 1), REACH=reach, BLOCK=block
        )
        x = out
    return x


replaces(aten._upsample_bilinear2d_aa.default)(partial(_antialiased, 1))
replaces(aten._upsample_bicubic2d_aa.default)(partial(_antialiased, 2))

_NEAREST, _ZEROS, _REFLECTION = 1, 0, 2  # torch's numbers for the modes


def _source(coordinate: Tensor, size: Any, padding_mode: int, align_corners: bool) -> Tensor:
    span, start = (size - 1, 0.0) if align_corners else (size, -0.5)
    place: Tensor = (coordinate + 1) / 2 * span
    if padding_mode == _REFLECTION:
        place = place.abs() % (2 * torch.sym_max(span, 1))
        place = torch.minimum(place, 2 * span - place)
    return place + start if padding_mode == _ZEROS else (place + start).clamp(0, size - 1)


@replaces(aten.grid_sampler_3d.default)
def _sample_volume(input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Any:
    neighbours = []
    for size, coordinate in zip(input.shape[2:], reversed(grid.to(wide(grid.dtype)).unbind(-1)), strict=True):
        place = _source(coordinate[:, None], size, padding_mode, align_corners)
        low = place.round() if interpolation_mode == _NEAREST else place.floor()
        pairs = [(low, 1)] if interpolation_mode == _NEAREST else [(low, low + 1 - place), (low + 1, place - low)]
        neighbours.append([(at.long().clamp(0, size - 1), weight, (at >= 0) & (at < size)) for at, weight in pairs])
    outer = _along(_count(input, input.shape[0]), -5), _along(_count(input, input.shape[1]), -4)
    total: Any = 0
    for corner in itertools.product(*neighbours):
        places, weights, (in_d, in_h, in_w) = zip(*corner, strict=True)
        values = aten._unsafe_index(input, [*outer, *places])
        total = total + torch.where(in_d & in_h & in_w, values * math.prod(weights), 0)
    return total.to(input.dtype)


@replaces(aten.cudnn_grid_sampler.default)
def _sample_image(self: Tensor, grid: Tensor) -> Any:
    return aten.grid_sampler_2d(self, grid, 0, _ZEROS, True)
