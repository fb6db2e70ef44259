"""Sorts, scans, scatters, lookups and the rest of what Inductor has no code for, for the interpreter and for a GPU.

A case takes floats `x` and natural numbers `i`, both of shape (b, n). The floats are multiples of 1/8, so that they
tie often and their sums are exact. A group is small enough to build as one function.
"""

import math
from typing import NamedTuple

import torch
from torch.nn import functional as F

aten = torch.ops.aten


class Group(NamedTuple):
    sizes: tuple  # of (b, n)
    cases: dict

    def __call__(self, x, i):
        x = (x * 8).round() / 8
        return {name: case(x, i) for name, case in self.cases.items()}


def inputs(b, n, device="cpu"):
    generator = torch.Generator().manual_seed(n)
    x, i = torch.randn(b, n, generator=generator), torch.randint(1000, (b, n), generator=generator)
    return ((x * 8).round() / 8).to(device), i.to(device)


def odd(x, i):
    """With NaNs and infinities. Rounding has left zeros of both signs."""
    for number, value in enumerate([math.nan, math.inf, -math.inf]):
        x = torch.where(i % 41 == number, value, x)
    return x


def sort(x, dim=-1, descending=False):
    values, indices = x.sort(dim=dim, descending=descending, stable=True)
    return values, indices, values.double().signbit() & (values == 0)


def top(x, k, dim=-1, largest=True):
    """Torch may give any index of equal elements."""
    values, indices = x.topk(k, dim, largest)
    return values, x.gather(dim, indices), (indices.sort(dim).values.diff(dim=dim) > 0).all()


def picked(x, result):
    return result.values, x.gather(1, result.indices[:, None])


def ramp(x, size):
    return torch.arange(size, device=x.device)


def table(x, width):
    return (ramp(x, 11 * width) * 37 % 23 - 11).view(11, width) / 4


def bag(x, i, mode, width=5, dtype=torch.float32, has_end=False, **options):
    """The first bag is empty."""
    offsets = (ramp(x, 5 + has_end) - 1).clamp(min=0) ** 2 * i.numel() // 16
    rows = table(x, width).to(dtype)
    return F.embedding_bag(i.flatten() % 11, rows, offsets, mode=mode, include_last_offset=has_end, **options)


def reduce_all(x, i, dtype, kinds, **options):
    source, target = x.to(dtype), (x[:, :1] + ramp(x, 7)).to(dtype)
    return [target.scatter_reduce(1, i % 6, source, kind, **options) for kind in kinds]


def shuffled(x):
    return x.shape[1] - 1 - ramp(x, x.shape[1])


def matrices(x, size):
    """They are far from singular, and need their rows swapped."""
    entries = (x[:, :1, None] + ramp(x, size * size).view(size, size) ** 2 % 7).sin()
    return entries + 2 * size * (ramp(x, size)[:, None] == (ramp(x, size) + 1) % size)


def triangular(x, **options):
    square = matrices(x, 5).roll(1, -1) / 8
    right = x[:, None] + ramp(x, 5)[:, None]
    return torch.linalg.solve_triangular(square, right if options.get("left", True) else right.mT, **options)


def spectrum(x):
    return torch.complex(x, x.flip(1) / 2 + 0.0625)


def real(*values):
    return [torch.view_as_real(value.resolve_conj()) for value in values]


def rotary(x, i):
    turns = torch.polar(torch.ones_like(x), i / 100)
    return torch.view_as_real(torch.view_as_complex(torch.stack([x, x * x], -1)) * turns[:1]).flatten(1)


def short_time(x, i):
    window = torch.hann_window(20, device=x.device)
    frames = torch.stft(F.pad(x, (20, 20)), 20, 5, window=window, return_complex=True)
    return frames[..., :-1].abs() ** 2, frames.real, frames.imag


def filtered(x, i):
    planes = torch.fft.rfft2(x[:, :1, None] * table(x, 6), norm="ortho")
    kept = torch.zeros_like(planes)
    kept[:, :3] = torch.einsum("bij,bjk->bik", planes[:, :3], planes[:, 4:8].conj())
    kept.real[:, 1].mul_(2)
    return torch.fft.irfft2(kept, (11, 6)), torch.fft.irfft(planes, 7, dim=1)


def arithmetic(z):
    return real(z / (z + 9j), 1 - z * 2, z.exp(), z.log(), z.sqrt(), z**2, z.sgn(), z.sum(0), torch.cat([z, z.real]))


SHORT, LONG = ((3, 5), (3, 37), (3, 300)), ((2, 60), (2, 513), (2, 9001))
ORDERS = ("amax", "amin")

GROUPS = {
    "sorts": Group(
        SHORT,
        {
            "falling": lambda x, i: sort(odd(x, i), descending=True),
            "columns": lambda x, i: sort(odd(x, i).bfloat16(), 0),
            "half": lambda x, i: sort(odd(x, i).half(), 0, True),
            "double": lambda x, i: sort(odd(x, i).double() * (1 + i.double() / 2**40)),
            "long": lambda x, i: sort((i % 7 - 3) * 2**40 + (i % 5) * 2**30, descending=True),
            "small": lambda x, i: [sort(one, 0) for one in (x > 0, i.to(torch.int8), i.to(torch.uint8))],
            "experts": lambda x, i: top(x[..., None] * table(x, 1)[:, 0], 2),
            "dynamic_k": lambda x, i: top(odd(x, i), x.shape[0], largest=False),
            "kthvalue": lambda x, i: picked(x, x.kthvalue(2)),
            "median": lambda x, i: [picked(y, f(y, 1)) for y in [odd(x, i)] for f in (torch.median, torch.nanmedian)],
            "mode": lambda x, i: picked(i % 5, (i % 5).mode()),
            "isin": lambda x, i: (torch.isin(i, ramp(x, 3) * 7), torch.isin(x, x[0] * 2, invert=True)),
            "bucketize": lambda x, i: torch.bucketize(odd(x, i), ramp(x, 5) / 4 - 0.5, right=True),
            "sorter": lambda x, i: torch.searchsorted(x, x + 0.25, sorter=x.argsort()),
        },
    ),
    "long_rows": Group(
        LONG,
        {
            "sort": lambda x, i: sort(odd(x, i), descending=True),
            "topk": lambda x, i: top(x + i / 1024, 50),
            "cumsum": lambda x, i: (x.cumsum(1), (x > 0).T.cumsum(0)),
            "cumprod": lambda x, i: torch.where(x > 0, 1.0, -1.0).cumprod(1),
            "logcumsumexp": lambda x, i: torch.where(i % 3 > 0, -math.inf, x).logcumsumexp(1),
            "cummax": lambda x, i: (*x.cummax(1), *torch.where(i == 7, math.nan, x).cummin(1), *i.cummin(1)),
        },
    ),
    "scatters": Group(
        SHORT,
        {
            "float": lambda x, i: reduce_all(x, i, torch.float32, ("sum", "mean", *ORDERS)),
            "nan": lambda x, i: reduce_all(odd(x, i), i, torch.float16, ORDERS, include_self=False),
            "long": lambda x, i: reduce_all(x * 8, i, torch.int64, ("sum", "mean", *ORDERS), include_self=False),
            "prod": lambda x, i: reduce_all(torch.where(x > 0, 1.0, -1.0), i, torch.float32, ["prod"]),
            "bool": lambda x, i: (x > 0).scatter_add(1, i % 3, x > 1),
            "scatter": lambda x, i: (i.scatter(1, shuffled(x)[None], i), (x > 0).scatter(1, i % 3, True)),
            "index_add": lambda x, i: (i % 3).bfloat16().index_add(1, i[0] % 3, (i % 2).bfloat16(), alpha=-1),
            "index_reduce": lambda x, i: x.index_reduce(-1, i[0] % 3, x * 2, "amax", include_self=False),
            "index_copy": lambda x, i: (x.index_copy(1, shuffled(x), x), x.index_fill(1, i[0] % 3 - 1, 5)),
            "accumulate": lambda x, i: i.index_put((i[0] % 2, i[1] % 3 - 1), i[0], accumulate=True),
            "mask": lambda x, i: (aten.index_put(x, [x > 0], x[0, 0]), aten.index_put(x.T, [x[0] > 0], x[:, 0])),
            "mask_of_values": lambda x, i: aten.index_put(x, [None, ramp(x, x.shape[1]) < 2], x[:, 1:3]),
            "masked_scatter": lambda x, i: x.masked_scatter(i[0] % 2 > 0, x.T),
            "slices": lambda x, i: [one[1:].scatter_add(1, i[1:] % 3, i[1:]) for one in (i, i * 2)],
            "put": lambda x, i: i.put(i % 5, i, accumulate=True),
            "counts": lambda x, i: (torch.bincount(i[0] % 7, minlength=9), x.histc(6, -1, 2), x.histc(4)),
            "repeat": lambda x, i: x[:, :3].repeat_interleave(ramp(x, 3) * 2, 1, output_size=6),
            "nonzero_static": lambda x, i: torch.nonzero_static(x > 1, size=20),
            "segments": lambda x, i: [
                torch.segment_reduce(x.T, kind, offsets=ramp(x, 4) ** 2 * x.shape[1] // 10, unsafe=True)
                for kind in ("mean", "max")
            ],
        },
    ),
    "embeddings": Group(
        SHORT,
        {
            "sum": lambda x, i: bag(x, i, "sum", 300, per_sample_weights=x.flatten(), has_end=True),
            "mean": lambda x, i: bag(x, i, "mean", padding_idx=3),
            "max": lambda x, i: bag(x, i, "max", 64, torch.float16, padding_idx=-1),
            "rows": lambda x, i: F.embedding_bag(i.int() % 5, table(x, 5).T, mode="sum"),
            "sparse": lambda x, i: F.embedding(i % 11, table(x, 5), sparse=True),
        },
    ),
    "numerics": Group(
        SHORT[:2],
        {
            "lower": lambda x, i: triangular(x, upper=False, unitriangular=True),
            "upper": lambda x, i: (triangular(x, upper=True), triangular(x, upper=True, left=False)),
            "inverse": lambda x, i: (matrices(x, 3).inverse(), matrices(x, 4).det()),
            "solve": lambda x, i: torch.linalg.solve(matrices(x, 3), x[:, :3]),
            "digamma": lambda x, i: (x * 3).digamma(),
            "integers": lambda x, i: (2 ** (i % 62), (i % 7 - 3) ** (i % 30 - 2), i.gcd(i.flip(0) - 500), i.lcm(i % 9)),
            "bytes": lambda x, i: (x.view(torch.uint8), (i - 500).view(torch.int16).view(torch.int32)),
            "windows": lambda x, i: [
                window(length, periodic=periodic, device=x.device)
                for window in (torch.hamming_window, torch.blackman_window, torch.bartlett_window, torch.kaiser_window)
                for length, periodic in ((1, True), (8, False), (9, True))
            ],
            "frequencies": lambda x, i: [f(9, 0.5, device=x.device) for f in (torch.fft.fftfreq, torch.fft.rfftfreq)],
        },
    ),
    "complex": Group(
        SHORT[:2],
        {
            "rotary": rotary,
            "stft": short_time,
            "filtered": filtered,
            "dynamic_length": lambda x, i: torch.fft.ifftn(spectrum(x)).real,
            "arithmetic": lambda x, i: arithmetic(spectrum(x)),
            "angle": lambda x, i: torch.where(x > 0, spectrum(x), 2j).T.angle(),
        },
    ),
}
