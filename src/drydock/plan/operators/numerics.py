"""Small linear systems, special functions, and arithmetic on integers and their bytes."""

import math
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.numerics import drydock_eliminate, drydock_integers, drydock_substitute
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import aten, blocks, log2_above, packed, positions, require

_LARGEST_TRIANGLE, _LARGEST_MATRIX, _TILE, _BLOCK = 1024, 64, 2048, 256
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _solved(kernel: Any, most: int, a: Tensor, b: Tensor, *results: Tensor) -> Tensor:
    if a.is_complex() or upper_bound(size := a.shape[-1]) > most:
        raise Unsupported(f"It is built for real matrices of at most {most} rows. Bound the size, or solve by blocks.")
    batch, width = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-1]  # type: ignore[no-untyped-call]
    a, b = packed(a.expand(*batch, size, size)), packed(b.expand(*batch, size, width))
    rows, x = 1 << log2_above(upper_bound(size)), b.new_empty(b.shape)
    columns = min(1 << log2_above(upper_bound(width)), _TILE // rows, 64)
    kernel[(math.prod(batch) * blocks(width, columns),)](a, b, x, *results, size, width, ROWS=rows, COLUMNS=columns)
    return x


@replaces(aten.linalg_solve_triangular.default)
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if upper:
        return solve_triangular(a.flip(-1, -2), b.flip(-2), upper=False, unitriangular=unitriangular).flip(-2)
    if unitriangular:
        return _solved(drydock_substitute, _LARGEST_TRIANGLE, a, b)
    diagonal = a.diagonal(0, -2, -1).unsqueeze(-1).double()
    return _solved(drydock_substitute, _LARGEST_TRIANGLE, a / diagonal, b / diagonal).to(b.dtype)


def _eliminated(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The solution and the pivots. They are in float64, since elimination errs more than torch's LU does."""
    pivots = a.new_empty((*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]), dtype=torch.float64)  # type: ignore[no-untyped-call]
    wide = torch.promote_types(a.dtype, torch.float64)
    return _solved(drydock_eliminate, _LARGEST_MATRIX, a.to(wide), b.to(wide), pivots), pivots


@replaces(aten.linalg_solve.default)
def solve(a: Tensor, b: Tensor, *, left: bool = True) -> Tensor:
    if not left:
        return solve(a.mT, b.mT).mT
    if b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1]):
        return solve(a, b.unsqueeze(-1).expand(*a.shape[:-1], 1)).squeeze(-1)
    x, pivots = _eliminated(a, b)
    require(pivots != 0, "linalg: a matrix is singular")
    return x.to(b.dtype)


@replaces(aten.linalg_inv.default, aten.inverse.default)
def inverse(a: Tensor) -> Tensor:
    return solve(a, (positions(a, -1) == positions(a, -2)).to(a.dtype))


@replaces(aten.linalg_det.default, aten.det.default)
def determinant(a: Tensor) -> Tensor:
    return _eliminated(a, a.new_zeros((a.shape[-1], 1)))[1].prod(-1).to(a.dtype)


def _real_type(x: Tensor) -> torch.dtype:
    return x.dtype if x.is_floating_point() else torch.get_default_dtype()


def _polynomial(x: Tensor, *coefficients: float) -> Tensor:
    total = torch.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@replaces(aten.digamma.default)
def digamma(x: Tensor) -> Tensor:
    """A reflection makes the argument positive, and ten steps of the recurrence make it large enough for the series."""
    wide = x.double()
    positive = torch.where(wide < 0, 1 - wide, wide)
    large = positive + 10
    series = _polynomial(large**-2, 0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)
    value = large.log() - 0.5 / large - series - sum(1 / (positive + step) for step in range(10))
    reflected = torch.where(wide == wide.floor(), math.nan, value - math.pi / (math.pi * wide.frac()).tan())
    return torch.where(wide == 0, -1 / wide, torch.where(wide < 0, reflected, value)).to(_real_type(x))


@replaces(aten.signbit.default)
def signbit(x: Tensor) -> Any:
    """Inductor's is false for a float64 -0.0."""
    return x.view(torch.int64) < 0 if x.dtype == torch.float64 else NotImplemented


def _integers(a: Any, b: Any, kind: str) -> Any:
    dtype, device = torch.result_type(a, b), (a if isinstance(a, Tensor) else b).device
    if dtype.is_floating_point or dtype.is_complex:
        return NotImplemented
    a, b = (
        one.to(dtype) if isinstance(one, Tensor) else torch.full((), one, dtype=dtype, device=device) for one in (a, b)
    )
    a, b = map(packed, aten.broadcast_tensors([a, b]))
    result = a.new_empty(a.shape)
    drydock_integers[(blocks(a.numel(), _BLOCK),)](a, b, result, a.numel(), KIND=kind, BLOCK=_BLOCK)
    return result


@replaces(aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(base: Any, exponent: Tensor) -> Any:
    return _integers(base, exponent, "pow")


@replaces(aten.gcd.default)
def gcd(a: Tensor, b: Tensor) -> Any:
    return _integers(a, b, "gcd")


@replaces(aten.lcm.default)
def lcm(a: Tensor, b: Tensor) -> Any:
    return (a // gcd(a, b).clamp(min=1) * b).abs()


def view_as(x: Tensor, dtype: torch.dtype) -> Any:
    """Packed weights are read so. Inductor views only between types of one width, and never as or from bool."""
    old, new = x.element_size(), dtype.itemsize
    if x.dtype == dtype or (old == new and torch.bool not in (x.dtype, dtype)):
        return NotImplemented
    bits = x.to(torch.uint8) if x.dtype == torch.bool else x.view(_INTEGERS[old])
    shifts = torch.arange(0, 8 * max(old, new), 8 * min(old, new), device=x.device)
    if old > new:
        bits = (bits.unsqueeze(-1) >> shifts).flatten(-2)
    elif old < new:
        parts = bits.reshape(*x.shape[:-1], x.shape[-1] * old // new, new // old).long() & ((1 << 8 * old) - 1)
        bits = (parts << shifts).sum(-1)
    bits = bits.to(_INTEGERS[new])
    return bits != 0 if dtype == torch.bool else bits.view(dtype)


# These give copies in place of views, so they apply only to a graph that has no mutation left.
VIEW_REPLACEMENTS: dict[Any, Any] = {aten.view.dtype: view_as}
