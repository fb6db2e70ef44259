"""Products and distances that Inductor would leave to cuBLAS or ATen."""

import math
import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.products import drydock_multiply
from drydock.plan.kernels.tiles import tuned
from drydock.plan.operators import tiling
from drydock.plan.operators.table import Unsupported, replaces, upper_bound
from drydock.plan.operators.tensors import blocks, packed
from drydock.plan.operators.tiling import block_for, fixed, is_one, strides, wide

aten = torch.ops.aten


def _configs(dtype: torch.dtype, rows: Any, columns: Any, terms: Any) -> list[dict[str, int]]:
    tiles = [(64, 64, 4), (32, 32, 4)]
    if dtype.itemsize <= 2:
        tiles.insert(0 if min(upper_bound(rows), upper_bound(columns)) >= 512 else 2, (128, 128, 8))
    return [
        {
            "BLOCK_M": block_for(rows, 16, m),
            "BLOCK_N": block_for(columns, 16, n),
            "BLOCK_K": block_for(terms, 32 if dtype.itemsize == 1 else 16, 128 // dtype.itemsize),
            "num_warps": warps,
            "num_stages": tiling.stages(3),
        }
        for m, n, warps in tiles
    ]


def multiply(
    a: Tensor,
    b: Tensor,
    dtype: torch.dtype | None = None,
    *,
    ends: Tensor | None = None,
    scales: Sequence[Tensor] = (),
    bias: Tensor | None = None,
    is_tf32: bool = False,
) -> Tensor:
    """`a @ b`, into a contiguous result. `ends` divides the rows of `a` or, if `b` too is a matrix, the sum's terms."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    ragged = "none" if ends is None else "rows" if b.dim() == 3 else "terms"
    outer = a.shape[:-2] if ends is None else ends.shape
    groups = math.prod(outer)
    out = a.new_empty((m, n) if ragged == "rows" else (*outer, m, n), dtype=dtype or a.dtype)
    steps = [*[0, *strides(a)][-3:], *[0, *strides(b)][-3:]]
    inner = dict(zip(("A_M", "A_K", "B_K", "B_N"), steps[1:3] + steps[4:], strict=True))
    # Each group may end in a partial block, and so may the rows that are in none.
    spare, copies, typical = (groups, 1, blocks(m, groups)) if ragged == "rows" else (0, groups, m)
    vectors: list[Any] = [one.reshape(-1).expand(size) for one, size in zip(scales, (m, n), strict=False)]
    kernel = tuned(drydock_multiply, _configs(a.dtype, typical, n, k))
    kernel[lambda tile: ((blocks(m, tile["BLOCK_M"]) + spare) * blocks(n, tile["BLOCK_N"]) * copies,)](
        *(out, a, b, *(one if one is None else packed(one) for one in (ends, *(vectors or (None, None)), bias))),
        *(groups, m, n, k, *steps),
        N=fixed(n),
        K=fixed(k),
        **{name: 1 if is_one(step) else None for name, step in inner.items()},
        ALIGN=tiling.divisor(steps[0], steps[3], *(step for step in inner.values() if not is_one(step))),
        RAGGED=ragged,
        PRECISION="tf32" if is_tf32 and a.dtype == torch.float32 else "ieee",
        BLOCK_G=block_for(groups + 1) if ragged == "rows" else 1,
    )
    return out


def _is_tf32() -> bool:
    return tiling.allows_tf32(torch.backends.cuda.matmul)


@replaces(aten.mm.default, aten.mm.dtype, aten.bmm.default, aten.bmm.dtype)
def _product(self: Tensor, mat2: Tensor, out_dtype: torch.dtype | None = None) -> Any:
    dtype = out_dtype or self.dtype
    if any(fixed(size) == 0 for size in (*self.shape, *mat2.shape)):
        return self.new_zeros((*self.shape[:-1], mat2.shape[-1]), dtype=dtype)
    if self.is_complex():
        return NotImplemented
    if not self.is_floating_point():
        return (self.unsqueeze(-1) * mat2.unsqueeze(-3)).sum(-2).to(dtype)
    if out_dtype or dtype == torch.float64:
        return multiply(self, mat2, dtype, is_tf32=_is_tf32())
    return NotImplemented


def _added(self: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """With a `beta` of 0, a NaN in the tensor is ignored."""
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + self.to(product.dtype) * beta


@replaces(aten.addmm.default, aten.addmm.dtype, aten.baddbmm.default, aten.baddbmm.dtype)
def _add_product(
    self: Tensor, mat1: Tensor, mat2: Tensor, out_dtype: torch.dtype | None = None, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    product = _product(mat1, mat2, out_dtype)
    return product if product is NotImplemented else _added(self, product, beta, alpha)


@replaces(aten.addbmm.default)
def _add_products(self: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(self, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta=beta, alpha=alpha)


@replaces(aten._addmm_activation.default)
def _activated(
    self: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1, use_gelu: bool = False
) -> Tensor:
    out = torch.addmm(self, mat1, mat2, beta=beta, alpha=alpha)
    return torch.nn.functional.gelu(out, approximate="tanh") if use_gelu else out.relu()


@replaces(aten.mv.default, aten.dot.default, aten.vdot.default)
def _with_vector(self: Tensor, vector: Tensor) -> Any:
    if self.dtype not in tiling.HALVES:
        return NotImplemented
    return (self.float() * vector.float()).sum(-1).to(self.dtype)


@replaces(aten._int_mm.default)
def _int8_product(self: Tensor, mat2: Tensor) -> Tensor:
    return multiply(self, mat2, torch.int32)


@replaces(aten._weight_int8pack_mm.default)
def _int8_weights(self: Tensor, mat2: Tensor, scales: Tensor) -> Tensor:
    """The sums could overflow fp16 before they are scaled."""
    return (torch.mm(self, mat2.to(self.dtype).t(), wide(self.dtype)) * scales).to(self.dtype)


def _dequantized(x: Tensor, scale: Tensor) -> Tensor:
    """Along each axis, a scale serves one element or a block of 128."""
    rows, columns = (
        torch.arange(size, device=x.device) // (1 if fixed(size - count) == 0 else 128)
        for size, count in zip(x.shape, scale.shape, strict=True)
    )
    return x.float() * scale[rows[:, None], columns]


@replaces(aten._scaled_mm.default)
def _scaled_product(
    self: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    dtype = out_dtype or self.dtype
    if scale_a.dtype != torch.float32 or scale_b.dtype != torch.float32:
        raise Unsupported("This product has MX or NVFP4 scales. Quantize to fp8 with float32 scales.")
    if not tiling.is_amd() and torch.cuda.get_device_capability() < (8, 9):
        raise Unsupported("The target has no fp8 products. Build for sm_89 or later, or keep the weights in bf16.")
    if scale_result is not None and dtype.itemsize == 1:
        raise Unsupported("This product scales an fp8 result. Ask for bf16, and then scale and convert that.")
    if scale_a.dim() == 2 and not is_one(scale_a.shape[1]):
        return multiply(_dequantized(self, scale_a), _dequantized(mat2, scale_b), dtype, bias=bias)
    return multiply(self, mat2, dtype, scales=(scale_a, scale_b), bias=bias)


@replaces(aten._grouped_mm.default)
def _grouped_product(
    self: Tensor,
    mat2: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if bias is not None:
        raise Unsupported("Torch has no grouped product with a bias. Add the bias to the result.")
    if self.dim() == 3 and mat2.dim() == 2:
        return multiply(mat2.mT, self.mT, out_dtype, ends=offs, is_tf32=_is_tf32()).mT
    return multiply(self, mat2, out_dtype, ends=offs, is_tf32=_is_tf32())


@replaces(aten._trilinear.default)
def _trilinear(
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: Sequence[int],
    expand2: Sequence[int],
    expand3: Sequence[int],
    sumdim: Sequence[int],
    unroll_dim: int = 1,
) -> Tensor:
    rank = i1.dim() + len(expand1)

    def without(axes: Sequence[int]) -> str:
        return "".join(string.ascii_letters[axis] for axis in range(rank) if axis not in [one % rank for one in axes])

    # Naming the intermediate keeps the order the same whether or not opt_einsum is installed.
    first, second, third, result = map(without, (expand1, expand2, expand3, sumdim))
    kept = "".join(letter for letter in without([]) if letter in first + second and letter in third + result)
    return torch.einsum(f"{kept},{third}->{result}", torch.einsum(f"{first},{second}->{kept}", i1, i2), i3)


def _distance(a: Tensor, b: Tensor, p: float) -> Tensor:
    gaps = (a.to(wide(a.dtype)) - b).abs()
    if p == math.inf:
        return gaps.amax(-1).to(a.dtype)
    return ((gaps != 0).sum(-1) if p == 0 else (gaps**p).sum(-1) ** (1 / p)).to(a.dtype)


@replaces(aten._cdist_forward.default)
def _distances(x1: Tensor, x2: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return _distance(x1.unsqueeze(-2), x2.unsqueeze(-3), p)


@replaces(aten._pdist_forward.default)
def _pairwise_distances(self: Tensor, p: float = 2.0) -> Tensor:
    """Counted from the end, the rows of the triangle have 1, 2, 3... pairs."""
    count = self.shape[0]
    pairs = count * (count - 1) // 2
    back = pairs - 1 - torch.arange(pairs, device=self.device)
    row = (((8 * back + 1).double().sqrt() - 1) / 2).long()
    ends = count - 2 - row, count - 1 - (back - row * (row + 1) // 2)
    return _distance(aten._unsafe_index(self, [ends[0]]), aten._unsafe_index(self, [ends[1]]), p)
