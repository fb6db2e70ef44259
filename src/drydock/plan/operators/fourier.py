"""Fourier transforms, on a last axis that holds a real and an imaginary part, and the windows that go with them.

All of it is in float64, so that a pass may sum many terms and still err less than cuFFT does.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.numerics import drydock_fourier_pass
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import along, aten, blocks, log2_above, packed
from drydock.plan.operators.tiling import fixed

_BLOCK, _RADIX = 256, 16
_LONGEST_SUM, _LONGEST = 2048, 2**26


def _radices(length: int) -> list[int]:
    """Small factors, and last what they leave."""
    radix = next((radix for radix in range(_RADIX, 1, -1) if length % radix == 0), length)
    return [] if length == 1 else [radix, *_radices(length // radix)]


def _roots(powers: Tensor, order: Any) -> Tensor:
    angle = powers.double() * (-2 * math.pi) / order
    return torch.stack([angle.cos(), angle.sin()], -1)


def _times(x: Tensor, y: Tensor) -> Tensor:
    (a, b), (c, d) = x.unbind(-1), y.unbind(-1)
    return torch.stack([a * c - b * d, a * d + b * c], -1)


def _conjugate(x: Tensor) -> Tensor:
    return x * (1 - 2 * torch.arange(2, device=x.device))


def _by_convolution(x: Tensor) -> Tensor:
    """Bluestein's method, for a length that has a large factor or is dynamic. It costs what the longest would."""
    length = x.shape[-2]
    padded = 1 << log2_above(2 * upper_bound(length) - 1)
    place = torch.arange(padded, device=x.device)
    distance = torch.minimum(place, padded - place)
    chirp = _roots(distance * distance % (2 * length), 2 * length)
    signal = torch.where(
        (place < length)[:, None], _times(along(x, -2, place.clamp(max=length - 1)[:, None]), chirp), 0
    )
    response = torch.where((distance < length)[:, None], _conjugate(chirp), 0)
    product = _times(_forward(signal), _forward(response))
    result = _times(_conjugate(_forward(_conjugate(product))), chirp) / padded
    return along(result, -2, torch.arange(length, device=x.device)[:, None])


def _forward(x: Tensor) -> Tensor:
    length = fixed(x.shape[-2]) or x.shape[-2]
    if upper_bound(length) > _LONGEST:
        raise Unsupported(f"The transform may be longer than {_LONGEST}. Give the size a lower `max`.")
    radices: list[Any] = _radices(length) if isinstance(length, int) else [None]
    if any((radix or upper_bound(length)) > _LONGEST_SUM for radix in radices):
        return _by_convolution(x)
    x, roots = packed(x), packed(_roots(torch.arange(length, device=x.device), length))
    count = math.prod(x.shape[:-1])
    for step, radix in enumerate(radices):
        source, x = x, x.new_empty(x.shape)
        drydock_fourier_pass[(blocks(count, _BLOCK),)](
            source, roots, x, count, length, DONE=math.prod(radices[:step]), RADIX=radix, BLOCK=_BLOCK
        )
    return x


def transformed(x: Tensor, dims: list[int], normalization: int, forward: bool) -> Tensor:
    """The axes count from the first. The normalization is torch's: 0 for none, 1 by the root of the size, 2 by it."""
    x = x.double() if forward else _conjugate(x.double())
    for dim in dims:
        x = _forward(x.movedim(dim, -2)).movedim(-2, dim)
    if normalization:
        size = x.new_full((), math.prod(x.shape[dim] for dim in dims), dtype=torch.int64).double()
        x = x / (size.sqrt() if normalization == 1 else size)
    return x if forward else _conjugate(x)


def _dtype_of(dtype: torch.dtype | None = None, **ignored: Any) -> torch.dtype:
    return dtype or torch.get_default_dtype()


def _window(shape: Any, length: Any, periodic: bool = True, *parameters: float, **options: Any) -> Tensor:
    place = torch.arange(length, dtype=torch.float64, device=options.get("device"))
    span = place.new_full((), length - int(not periodic), dtype=torch.int64).clamp(min=1)
    is_single = place.new_full((), length, dtype=torch.int64) == 1
    return torch.where(is_single, 1, shape(place / span, *parameters)).to(_dtype_of(**options))


def _cosines(x: Tensor, *weights: float) -> Any:
    return sum(weight * (x * (2 * math.pi * term)).cos() for term, weight in enumerate(weights))


def _hamming(x: Tensor, alpha: float = 0.54, beta: float = 0.46) -> Any:
    return _cosines(x, alpha, -beta)


def _kaiser(x: Tensor, beta: float = 12.0) -> Any:
    return (beta * (1 - (2 * x - 1) ** 2).sqrt()).i0() / x.new_full((), beta).i0()


_WINDOWS: dict[str, Callable[..., Tensor]] = {
    "hann": lambda x: _cosines(x, 0.5, -0.5),
    "hamming": _hamming,
    "blackman": lambda x: _cosines(x, 0.42, -0.5, 0.08),
    "bartlett": lambda x: 1 - (2 * x - 1).abs(),
    "kaiser": _kaiser,
}
for _name, _shape in _WINDOWS.items():
    _packet = getattr(aten, f"{_name}_window")
    _overloads = [getattr(_packet, name) for name in _packet.overloads() if not name.endswith("out")]
    replaces(*_overloads)(functools.partial(_window, _shape))


@replaces(aten.fft_fftfreq.default)
def fftfreq(length: Any, d: float = 1.0, **options: Any) -> Any:
    place = torch.arange(length, device=options.get("device"))
    return (torch.where(2 * place < length, place, place - length).double() / length / d).to(_dtype_of(**options))


@replaces(aten.fft_rfftfreq.default)
def rfftfreq(length: Any, d: float = 1.0, **options: Any) -> Any:
    return (torch.arange(length // 2 + 1, device=options.get("device")).double() / length / d).to(_dtype_of(**options))
