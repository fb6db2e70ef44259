"""Convolution as an implicit product: rows are the result's positions, and the sum runs over taps and channels.

The axes are d, h and w, of which the last RANK are in use. A transposed convolution runs once for each phase, which is
a remainder of the position by the stride. One phase uses only every so many taps, so nothing is multiplied by a gap.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.tiles import add_product, aligned, known, zeros_to_sum

_NUMBERS = [
    *("batch", "groups", "channels", "filters", "x_b", "x_c", "out_b", "out_c", "w_g", "w_f", "w_c", "bias_c"),
    *(f"{name}_{axis}" for name in ("size", "extent", "taps", "pad", "x", "out", "w") for axis in "dhw"),
]


# fmt: off
@triton.jit
def _axis(
    rows, phase, extent, taps, pad,
    STRIDE: tl.constexpr, DILATION: tl.constexpr, SKIP: tl.constexpr, TRANSPOSED: tl.constexpr, USED: tl.constexpr,
):
    """Takes one axis off `rows` and `phase`. Also gives each row's position, its first tap and where that reads."""
    place, tap, source = tl.zeros(rows.shape, tl.int32), 0, tl.zeros(rows.shape, tl.int32)
    if USED and TRANSPOSED:
        count, remainder = tl.cdiv(extent, STRIDE), phase % STRIDE
        if DILATION == 1:
            tap = (remainder + pad) % STRIDE
        else:
            tap = taps
            for candidate in range(SKIP):
                tap = tl.where((remainder + pad - candidate * DILATION) % STRIDE == 0, candidate, tap)
        step = (rows % count).to(tl.int32)
        place, source = step * STRIDE + remainder, step + (remainder + pad - tap * DILATION) // STRIDE
        rows, phase = rows // count, phase // STRIDE
    elif USED:
        place = (rows % extent).to(tl.int32)
        rows, source = rows // extent, place * STRIDE - pad
    return rows, phase, place, tap, source


@triton.jit
def _tap(
    index, x_at, w_at, in_x, in_w, first, source, size, taps, x_step, w_step,
    STRIDE: tl.constexpr, DILATION: tl.constexpr, SKIP: tl.constexpr, TRANSPOSED: tl.constexpr, USED: tl.constexpr,
):
    """Takes one axis off the index of a tap, and moves the offsets and their masks along it."""
    if USED:
        count = tl.cdiv(taps, SKIP)
        tap = first + index % count * SKIP
        move = index % count * (-DILATION * SKIP // STRIDE if TRANSPOSED else DILATION)
        index, x_at, w_at = index // count, x_at + move * x_step, w_at + tap * w_step
        in_x = in_x & ((source + move).to(tl.uint32) < size.to(tl.uint32))
        if TRANSPOSED:
            in_w = in_w & (tap < taps)
    return index, x_at, w_at, in_x, in_w


@triton.jit(do_not_specialize=_NUMBERS)
def drydock_convolve(
    out, x, w, bias, batch: tl.int32, groups: tl.int32, channels: tl.int32, filters: tl.int32,
    size_d: tl.int32, size_h: tl.int32, size_w: tl.int32, extent_d: tl.int32, extent_h: tl.int32, extent_w: tl.int32,
    taps_d: tl.int32, taps_h: tl.int32, taps_w: tl.int32, pad_d: tl.int32, pad_h: tl.int32, pad_w: tl.int32,
    x_b: tl.int64, x_c: tl.int64, x_d: tl.int64, x_h: tl.int64, x_w: tl.int64,
    out_b: tl.int64, out_c: tl.int64, out_d: tl.int64, out_h: tl.int64, out_w: tl.int64,
    w_g: tl.int64, w_f: tl.int64, w_c: tl.int64, w_d: tl.int64, w_h: tl.int64, w_w: tl.int64, bias_c: tl.int64,
    TAPS_D: tl.constexpr, TAPS_H: tl.constexpr, TAPS_W: tl.constexpr,
    STRIDE_D: tl.constexpr, STRIDE_H: tl.constexpr, STRIDE_W: tl.constexpr,
    DILATION_D: tl.constexpr, DILATION_H: tl.constexpr, DILATION_W: tl.constexpr,
    SKIP_D: tl.constexpr, SKIP_H: tl.constexpr, SKIP_W: tl.constexpr,
    GROUPS: tl.constexpr, CHANNELS: tl.constexpr, FILTERS: tl.constexpr,
    X_C: tl.constexpr, W_C: tl.constexpr, OUT_C: tl.constexpr,
    X_ALIGN: tl.constexpr, W_ALIGN: tl.constexpr, OUT_ALIGN: tl.constexpr,
    RANK: tl.constexpr, TRANSPOSED: tl.constexpr, WIDE: tl.constexpr, PRECISION: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """`size` is the input's and `extent` the result's. `channels` and `filters` count those of one group.

    SKIP is the distance between the taps of a phase. With a BLOCK_K of 1 there is no product of tiles, and a block of
    columns runs across the groups, which suits a depthwise convolution.
    """
    wait(DEPENDENT)
    groups, channels, filters = known(groups, GROUPS), known(channels, CHANNELS), known(filters, FILTERS)
    taps_d, taps_h, taps_w = known(taps_d, TAPS_D), known(taps_h, TAPS_H), known(taps_w, TAPS_W)
    x_b, x_d, x_h, x_w = aligned(x_b, X_ALIGN), aligned(x_d, X_ALIGN), aligned(x_h, X_ALIGN), aligned(x_w, X_ALIGN)
    w_g, w_f, w_d = aligned(w_g, W_ALIGN), aligned(w_f, W_ALIGN), aligned(w_d, W_ALIGN)
    w_h, w_w = aligned(w_h, W_ALIGN), aligned(w_w, W_ALIGN)
    x_c, w_c, out_c = known(x_c, X_C), known(w_c, W_C), known(out_c, OUT_C)

    program, phase = tl.program_id(0), 0
    if BLOCK_K == 1:
        blocks = tl.cdiv(groups * filters, BLOCK_N)
        columns, program = program % blocks * BLOCK_N + tl.arange(0, BLOCK_N)[None, :], program // blocks
        in_columns, group, own = columns < groups * filters, columns // filters, columns % filters
    else:
        blocks = tl.cdiv(filters, BLOCK_N)
        own, group = program % blocks * BLOCK_N + tl.arange(0, BLOCK_N)[None, :], program // blocks % groups
        in_columns, columns, program = own < filters, group * filters + own, program // blocks // groups
    if TRANSPOSED:
        phase, program = program % (STRIDE_D * STRIDE_H * STRIDE_W), program // (STRIDE_D * STRIDE_H * STRIDE_W)
    rows = program.to(tl.int64 if WIDE else tl.int32) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    rows, phase, place_w, first_w, from_w = _axis(
        rows, phase, extent_w, taps_w, pad_w, STRIDE_W, DILATION_W, SKIP_W, TRANSPOSED, True)
    rows, phase, place_h, first_h, from_h = _axis(
        rows, phase, extent_h, taps_h, pad_h, STRIDE_H, DILATION_H, SKIP_H, TRANSPOSED, RANK > 1)
    image, phase, place_d, first_d, from_d = _axis(
        rows, phase, extent_d, taps_d, pad_d, STRIDE_D, DILATION_D, SKIP_D, TRANSPOSED, RANK > 2)
    in_rows = (image < batch) & (place_d < extent_d) & (place_h < extent_h) & (place_w < extent_w)
    x += image * x_b + from_d * x_d + from_h * x_h + from_w * x_w + group * channels * x_c
    w += group * w_g + own * w_f

    total = zeros_to_sum(x, BLOCK_M, BLOCK_N)
    terms = tl.cdiv(taps_d, SKIP_D) * tl.cdiv(taps_h, SKIP_H) * tl.cdiv(taps_w, SKIP_W) * channels
    for start in range(0, terms, BLOCK_K):
        lanes = tl.arange(0, BLOCK_K)
        if CHANNELS is not None and CHANNELS % BLOCK_K == 0:
            index, channel, in_w = start // channels, aligned(start % channels, BLOCK_K) + lanes, lanes >= 0
        else:
            index, channel, in_w = (start + lanes) // channels, (start + lanes) % channels, start + lanes < terms
        index, x_at, w_at, in_x, in_w = _tap(
            index, channel * x_c, channel * w_c, in_rows, in_w, first_w, from_w, size_w, taps_w, x_w, w_w,
            STRIDE_W, DILATION_W, SKIP_W, TRANSPOSED, True)
        index, x_at, w_at, in_x, in_w = _tap(
            index, x_at, w_at, in_x, in_w, first_h, from_h, size_h, taps_h, x_h, w_h,
            STRIDE_H, DILATION_H, SKIP_H, TRANSPOSED, RANK > 1)
        index, x_at, w_at, in_x, in_w = _tap(
            index, x_at, w_at, in_x, in_w, first_d, from_d, size_d, taps_d, x_d, w_d,
            STRIDE_D, DILATION_D, SKIP_D, TRANSPOSED, RANK > 2)
        b = tl.load(w + w_at[:, None], in_w[:, None] & in_columns, other=0)
        if BLOCK_K == 1:
            total += tl.load(x + x_at, in_x & in_w & in_columns, other=0).to(total.dtype) * b.to(total.dtype)
        else:
            total = add_product(total, tl.load(x + x_at, in_x & in_w, other=0), b, PRECISION)

    if bias is not None:
        total += tl.load(bias + columns * bias_c, in_columns).to(total.dtype)
    out += aligned(image * out_b + place_d * out_d + place_h * out_h + place_w * out_w, OUT_ALIGN)
    tl.store(out + columns * out_c, total, in_rows & in_columns)
# fmt: on
