"""Products of a few rows with a layer's weights, as in decoding. Their time is that of reading the weights."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl
from triton.language.extra import libdevice

from drydock.plan.kernels.dependent import loads_early, wait


# fmt: off
@triton.jit
def _tile(weight, columns, inner, count, K: tl.constexpr):
    """Each weight is read once in a call, so it should push nothing else out of the cache.

    Prefetching later tiles to L2 only slows the loads that the call is waiting for.
    """
    inside = (columns[:, None] < count) & (inner[None, :] < K)
    return tl.load(weight + columns[:, None] * K + inner[None, :], inside, other=0.0, eviction_policy="evict_first")


@triton.jit
def _vector(pointer, at, count):
    return tl.load(pointer + at, at < count, other=0.0).to(tl.float32)


@triton.jit
def _optional(pointer, at, count):
    """An absent vector is a zero that nothing reads."""
    vector = 0.0
    if pointer is not None:
        vector = _vector(pointer, at, count)
    return vector


@triton.jit
def _activated(x, ACTIVATION: tl.constexpr):
    if ACTIVATION == "silu":
        x = x / (1 + libdevice.exp(-x))
    elif ACTIVATION == "gelu":
        x = 0.5 * x * (1 + libdevice.erf(x * 0.7071067811865476))
    elif ACTIVATION == "gelu_tanh":
        x = 0.5 * x * (1 + libdevice.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
    elif ACTIVATION == "relu":
        x = tl.where(x < 0, 0.0, x)
    return x


@triton.jit
def _normed(row, inner, NORM: tl.constexpr, EPSILON: tl.constexpr, K: tl.constexpr):
    if NORM == "layer":
        row = tl.where(inner < K, row - tl.sum(row) / K, 0.0)
    return row * tl.rsqrt(tl.sum(row * row) / K + EPSILON)


@loads_early("weight0", "weight1", "weight2", "gated", "first_gain", "gain")
@triton.jit(do_not_specialize=["rows"])
def drydock_project(
    out0, out1, out2, summed, x, skip, first_gain, gain, shift, residual,
    weight0, weight1, weight2, gated, bias0, bias1, bias2, gated_bias, rows: tl.int32,
    N0: tl.constexpr, N1: tl.constexpr, N2: tl.constexpr, K: tl.constexpr, ROWS: tl.constexpr,
    NORM: tl.constexpr, EPSILON: tl.constexpr, OFFSET: tl.constexpr,
    FIRST_EPSILON: tl.constexpr, FIRST_OFFSET: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """out = activation(norm(x) @ weight.T + bias) * (norm(x) @ gated.T + gated_bias) + residual, for up to 3 weights.

    Any part may be None. With `skip`, x first gets an RMS norm and is added to that, and the sum is stored too.
    ROWS is 1, or 16 for the tensor cores. With either norm it is 1, and BLOCK_K holds the whole row. For more rows, a
    norm in the loop takes longer than a launch of its own.
    """
    block, out, weight, bias, count = tl.program_id(0), out0, weight0, bias0, N0
    first: tl.constexpr = (N0 + BLOCK_N - 1) // BLOCK_N
    second: tl.constexpr = first + (N1 + BLOCK_N - 1) // BLOCK_N
    if N1 != 0 and block >= first:
        block, out, weight, count = block - first, out1, weight1, N1
        if bias is not None:
            bias = bias1
    if N2 != 0 and tl.program_id(0) >= second:
        block, out, weight, count = tl.program_id(0) - second, out2, weight2, N2
        if bias is not None:
            bias = bias2
    columns = block * BLOCK_N + tl.arange(0, BLOCK_N)
    inner = tl.arange(0, BLOCK_K)
    if ROWS == 1:
        tile = _tile(weight, columns, inner, count, K)
        if gated is not None:
            other = _tile(gated, columns, inner, count, K)
        first_gains, gains = _optional(first_gain, inner, K), _optional(gain, inner, K)
    wait(DEPENDENT)
    # No load moves above a reduction's barrier, so all start here and wait for memory together.
    lines = tl.arange(0, ROWS)[:, None]
    places, inside = lines * count + columns[None, :], (lines < rows) & (columns[None, :] < count)
    if residual is not None:
        residuals = tl.load(residual + places, inside, other=0.0)
    biases, gated_biases = _optional(bias, columns[None, :], count), _optional(gated_bias, columns[None, :], count)
    if ROWS == 1:
        row, skipped, shifts = _vector(x, inner, K), _optional(skip, inner, K), _optional(shift, inner, K)
        if skip is not None:
            row = _normed(row, inner, "rms", FIRST_EPSILON, K)
            if first_gain is not None:
                row *= first_gains + FIRST_OFFSET
            rounded = (row + skipped).to(summed.dtype.element_ty)
            tl.store(summed + inner, rounded, (inner < K) & (tl.program_id(0) == 0))
            row = rounded.to(tl.float32)
        if NORM != "":
            row = _normed(row, inner, NORM, EPSILON, K)
            if gain is not None:
                row *= gains + OFFSET
            if shift is not None:
                row += shifts
        terms = tile.to(tl.float32) * row[None, :]
        if gated is not None:
            other_terms = other.to(tl.float32) * row[None, :]
        for start in range(BLOCK_K, K, BLOCK_K):
            part = _vector(x, start + inner, K)[None, :]
            terms += _tile(weight, columns, start + inner, count, K).to(tl.float32) * part
            if gated is not None:
                other_terms += _tile(gated, columns, start + inner, count, K).to(tl.float32) * part
        total = tl.sum(terms, 1)[None, :]
        if gated is not None:
            factor = tl.sum(other_terms, 1)[None, :]
    else:
        total, factor = tl.zeros((ROWS, BLOCK_N), tl.float32), tl.zeros((ROWS, BLOCK_N), tl.float32)
        for start in range(0, K, BLOCK_K):
            at = start + inner
            left = tl.load(x + lines * K + at[None, :], (lines < rows) & (at[None, :] < K), other=0.0)
            total = tl.dot(left, _tile(weight, columns, at, count, K).T, total)
            if gated is not None:
                factor = tl.dot(left, _tile(gated, columns, at, count, K).T, factor)
    if bias is not None:
        total += biases
    total = _activated(total, ACTIVATION)
    if gated is not None:
        if gated_bias is not None:
            factor += gated_biases
        total *= factor
    if residual is not None:
        total += residuals.to(tl.float32)
    tl.store(out + places, total, inside)
# fmt: on
