"""Convolution in all its forms. Operands and results have their channels last, where the kernel loads whole vectors.

Inductor fuses the change of layout into the launch that makes an operand, or the one that reads the result.
"""

# mypy: allow-untyped-calls
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from drydock.plan.kernels.convolution import drydock_convolve
from drydock.plan.kernels.tiles import tuned
from drydock.plan.operators import tiling
from drydock.plan.operators.table import replaces, upper_bound
from drydock.plan.operators.tensors import blocks, packed
from drydock.plan.operators.tiling import block_for, fixed, is_one, strides

aten = torch.ops.aten

_VECTOR = 8  # fewer channels than this gain nothing from lying together


def _channels_last(tensor: Tensor, axis: int) -> Tensor:
    if upper_bound(tensor.shape[axis]) < _VECTOR:
        return tensor
    return tiling.with_packed_rows(tensor.movedim(axis, -1)).movedim(-1, axis)


def _as_product(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int]) -> Tensor:
    """For windows that do not overlap, such as an image's patches. Inductor fuses what follows into the product."""
    rank = len(stride)
    for axis, (taps, step) in enumerate(zip(weight.shape[2:], stride, strict=True), 2):
        x = x.unfold(axis, taps, step)
    x = x.movedim(1, rank + 1)
    places, terms = x.shape[: rank + 1], math.prod(weight.shape[1:])
    rows, columns = packed(x).view(math.prod(places), terms), weight.reshape(weight.shape[0], terms).t()
    out = rows @ columns if bias is None else torch.addmm(bias, rows, columns)
    return out.view(*places, weight.shape[0]).movedim(-1, 1)


def _configs(dtype: torch.dtype, rows: Any, groups: Any, filters: Any, channels: Any, taps: Any) -> Any:
    if dtype not in (*tiling.HALVES, torch.float32) or (upper_bound(channels) <= 2 and upper_bound(filters) < _VECTOR):
        width = block_for(groups * filters, 1, 64)
        return [{"BLOCK_M": 2048 // max(width, 4), "BLOCK_N": width, "BLOCK_K": 1, "num_warps": 4, "num_stages": 1}]
    if dtype in tiling.HALVES:
        tiles = [(128, 128, 64, 8), (64, 64, 64, 4), (32, 32, 128, 4)]
    else:
        tiles = [(128, 64, 32, 8), (64, 64, 32, 4), (32, 32, 32, 4)]
    # The largest tile that leaves no processor idle comes first.
    cells = upper_bound(rows) * upper_bound(groups) * max(upper_bound(filters), 16)
    first = 0 if cells >= 4 * tiling.PROCESSORS * 128 * 128 else 1 if cells >= tiling.PROCESSORS * 64 * 32 else 2
    # A step of the sum that stays within one tap needs no arithmetic for each channel.
    divisor = math.gcd(fixed(channels) or 1, 128)
    deepest = divisor if divisor >= 32 else 64 if divisor >= _VECTOR else 32
    return [
        {
            "BLOCK_M": m,
            "BLOCK_N": block_for(filters, 16, n),
            "BLOCK_K": block_for(channels * taps, 16, min(k, deepest)),
            "num_warps": warps,
            "num_stages": tiling.stages(3),
        }
        for m, n, k, warps in tiles[first:] + tiles[:first]
    ]


@replaces(aten.convolution.default, aten._convolution.default, aten._convolution.deprecated)
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[Any],
    padding: Sequence[Any],
    dilation: Sequence[Any],
    transposed: bool,
    output_padding: Sequence[Any],
    groups: Any,
    *cudnn_flags: Any,
) -> Tensor:
    batch, _, *sizes = input.shape
    taps, rank = list(weight.shape[2:]), len(sizes)
    stride, padding, dilation, output_padding = (
        (list(numbers) * rank)[:rank] for numbers in (stride, padding, dilation, output_padding or [0])
    )
    stride, dilation = list(map(int, stride)), list(map(int, dilation))
    operands = [input, weight] if bias is None else [input, weight, bias]
    torch._check(
        all(one.dtype == input.dtype for one in operands),
        lambda: f"A convolution needs one dtype, but has {[one.dtype for one in operands]}.",
    )
    channels = weight.shape[0] // groups if transposed else weight.shape[1]
    torch._check(
        input.shape[1] == channels * groups, lambda: f"{input.shape} has the wrong channels for {weight.shape}."
    )

    is_tf32 = tiling.allows_tf32(torch.backends.cudnn.conv)  # type: ignore[attr-defined]
    if (
        not transposed
        and is_one(groups)
        and all(fixed(pad) == 0 for pad in padding)
        and all(
            is_one(n) or (fixed(n) == step and gap == 1) for n, step, gap in zip(taps, stride, dilation, strict=True)
        )
        # A product follows another setting.
        and (input.dtype != torch.float32 or is_tf32 == tiling.allows_tf32(torch.backends.cuda.matmul))
    ):
        return _as_product(input, weight, bias, stride)

    weight = weight.unflatten(0, (groups, weight.shape[0] // groups))
    weight = weight.transpose(1, 2) if transposed else weight
    filters = weight.shape[1]
    extents = [
        (size - 1) * step - 2 * pad + gap * (n - 1) + extra + 1
        if transposed
        else (size + 2 * pad - gap * (n - 1) - 1) // step + 1
        for size, n, step, pad, gap, extra in zip(sizes, taps, stride, padding, dilation, output_padding, strict=True)
    ]
    if upper_bound(groups * filters) < _VECTOR:
        out = input.new_empty((batch, groups * filters, *extents))
    else:
        out = input.new_empty((batch, *extents, groups * filters)).movedim(-1, 1)
    x, weight = _channels_last(input, 1), _channels_last(weight, 2)

    phases = stride if transposed else [1] * rank
    rows = batch * math.prod(map(blocks, extents, phases))
    # cuDNN too has no use for tensor cores where channels are few.
    precision = "tf32" if is_tf32 and min(upper_bound(channels), upper_bound(filters)) >= 16 else "ieee"
    configs = _configs(x.dtype, rows * math.prod(phases), groups, filters, channels, math.prod(taps))

    def grid(tile: dict[str, Any]) -> tuple[Any]:
        width = tile["BLOCK_N"]
        columns = blocks(groups * filters, width) if tile["BLOCK_K"] == 1 else groups * blocks(filters, width)
        return (blocks(rows, tile["BLOCK_M"]) * math.prod(phases) * columns,)

    def three(numbers: Sequence[Any], unused: int) -> list[Any]:
        return [unused] * (3 - rank) + list(numbers)

    x_steps, out_steps, w_steps = (
        [*steps[:-rank], *three(steps[-rank:], 0)] for steps in map(strides, (x, out, weight))
    )
    skips = [step // math.gcd(step, gap) for step, gap in zip(phases, dilation, strict=True)]
    by_axis = {"TAPS": list(map(fixed, taps)), "STRIDE": stride, "DILATION": dilation, "SKIP": skips}
    tuned(drydock_convolve, configs)[grid](
        *(out, x, weight, bias, batch, groups, channels, filters),
        *(*three(sizes, 1), *three(extents, 1), *three(taps, 1), *three(padding, 0)),
        *(*x_steps, *out_steps, *w_steps, 0 if bias is None else bias.stride(0)),
        **{
            f"{name}_{a}": n for name, numbers in by_axis.items() for a, n in zip("DHW", three(numbers, 1), strict=True)
        },
        GROUPS=fixed(groups),
        CHANNELS=fixed(channels),
        FILTERS=fixed(filters),
        X_C=1 if is_one(x_steps[1]) else None,
        W_C=1 if is_one(w_steps[2]) else None,
        OUT_C=1 if is_one(out_steps[1]) else None,
        X_ALIGN=tiling.divisor(x_steps[0], *x_steps[2:]),
        W_ALIGN=tiling.divisor(*w_steps[:2], *w_steps[3:]),
        OUT_ALIGN=tiling.divisor(out_steps[0], *out_steps[2:]),
        RANK=rank,
        TRANSPOSED=transposed,
        WIDE=upper_bound(rows) >= 1 << 30,
        PRECISION=precision if x.dtype == torch.float32 else "ieee",
    )
    return out
