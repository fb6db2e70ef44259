"""Flash attention. Sizes and strides ask for no hints, so they cost no variants: constants say what divides them.

A row is one query of one head. The GROUP heads that share their keys lie side by side in a block of rows, so a single
query still fills a tile, and the cache is read once.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl
from triton.language.extra import libdevice

from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.tiles import add_product, aligned

MASK_ROW = tl.constexpr(16)  # a mask's rows are padded to a multiple of this, unless they have one element
_LOG2_E = tl.constexpr(1.4426950408889634)
_STRIDES = [f"{name}_{axis}" for name in ("out", "q", "k", "v", "mask", "span") for axis in "bhm"]


# fmt: off
@triton.jit
def _attend(
    total, weight, peak, q, k, v, mask, k_m, v_m, start, end, keys, horizon, scale,
    EDGE: tl.constexpr, CAUSAL: tl.constexpr, MASK: tl.constexpr, MASK_STEP: tl.constexpr, CAP: tl.constexpr,
    WIDTH: tl.constexpr, VALUE_WIDTH: tl.constexpr, PRECISION: tl.constexpr, BLOCK_N: tl.constexpr,
):
    """Takes in the blocks of keys from `start` to `end`. Only with EDGE may one hold a key that a row must not see."""
    lanes, value_lanes = tl.arange(0, q.shape[1]), tl.arange(0, total.shape[1])
    steps = tl.arange(0, BLOCK_N)
    k += steps.to(tl.int64)[None, :] * k_m + lanes[:, None]
    v += steps.to(tl.int64)[:, None] * v_m + value_lanes[None, :]
    for block in range(start, end):
        first = block * BLOCK_N
        columns = first + steps
        in_k, in_v = lanes[:, None] < WIDTH, value_lanes[None, :] < VALUE_WIDTH
        if EDGE:
            in_k, in_v = in_k & (columns[None, :] < keys), in_v & (columns[:, None] < keys)
        scores = tl.dot(q, tl.load(k + first * k_m, in_k, other=0.0), input_precision=PRECISION)
        factor = scale
        if CAP is not None:
            scores, factor = libdevice.tanh(scores * scale), CAP
        in_mask = columns[None, :] < tl.cdiv(keys, MASK_ROW) * MASK_ROW
        if MASK == "bias":
            # A bias of the lowest finite number would overflow in base 2, and its row would seem to have no keys.
            bias = tl.load(mask + columns[None, :] * MASK_STEP, in_mask, other=0.0)
            scores = scores * factor + bias.to(tl.float32)
        else:
            scores *= factor * _LOG2_E
        if EDGE:
            seen = columns[None, :] < keys
            if MASK == "bool":
                seen = seen & (tl.load(mask + columns[None, :] * MASK_STEP, in_mask, other=0) != 0)
            if CAUSAL:
                seen = seen & (columns[None, :] <= horizon[:, None])
            scores = tl.where(seen, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        origin = tl.where(higher == float("-inf"), 0.0, higher)
        if MASK == "bias":
            shares, decay = tl.exp(scores - origin[:, None]), tl.exp(peak - origin)
        else:
            shares, decay = tl.exp2(scores - origin[:, None]), tl.exp2(peak - origin)
        values = tl.load(v + first * v_m, in_v, other=0.0)
        total = add_product(total * decay[:, None], shares.to(values.dtype), values, PRECISION)
        weight, peak = weight * decay + tl.sum(shares, 1), higher
    return total, weight, peak


@triton.jit
def _mean(total, weight, BLIND_IS_NAN: tl.constexpr):
    return total / (weight if BLIND_IS_NAN else tl.where(weight == 0, 1.0, weight))[:, None]


@triton.jit
def _join(
    out, totals, peaks, weights, rows, heads_before, head, queries, out_h, out_m,
    GROUP: tl.constexpr, SPLITS: tl.constexpr, BLIND_IS_NAN: tl.constexpr, VALUE_WIDTH: tl.constexpr,
    BLOCK_V: tl.constexpr,
):
    """Joins the parts of some rows. Other processors wrote them, so the loads pass by this one's cache."""
    query, query_head = tl.minimum(rows // GROUP, queries - 1), head * GROUP + rows % GROUP
    parts = ((heads_before * GROUP + query_head) * queries + query)[:, None] * SPLITS + tl.arange(0, SPLITS)[None, :]
    lanes = tl.arange(0, BLOCK_V)
    totals += parts[:, :, None] * VALUE_WIDTH + lanes[None, None, :]
    total = tl.load(totals, lanes[None, None, :] < VALUE_WIDTH, other=0.0, cache_modifier=".cg")
    peak, weight = tl.load(peaks + parts, cache_modifier=".cg"), tl.load(weights + parts, cache_modifier=".cg")
    highest = tl.max(peak, 1)
    decay = tl.exp(peak - tl.where(highest == float("-inf"), 0.0, highest)[:, None])
    mean = _mean(tl.sum(total * decay[:, :, None], 1), tl.sum(weight * decay, 1), BLIND_IS_NAN)
    out += (query_head * out_h + query * out_m)[:, None] + lanes[None, :]
    tl.store(out, mean, (rows // GROUP < queries)[:, None] & (lanes[None, :] < VALUE_WIDTH))


@triton.jit(do_not_specialize=["heads", "queries", "keys", "shift", *_STRIDES])
def drydock_attention(
    out, totals, peaks, weights, arrivals, q, k, v, mask, firsts, gaps, ends, scale,
    heads: tl.int32, queries: tl.int32, keys: tl.int32, shift: tl.int32,
    out_b: tl.int64, out_h: tl.int64, out_m: tl.int64, q_b: tl.int64, q_h: tl.int64, q_m: tl.int64,
    k_b: tl.int64, k_h: tl.int64, k_m: tl.int64, v_b: tl.int64, v_h: tl.int64, v_m: tl.int64,
    mask_b: tl.int64, mask_h: tl.int64, mask_m: tl.int64, span_b: tl.int64, span_h: tl.int64, span_m: tl.int64,
    GROUP: tl.constexpr, SPLITS: tl.constexpr, JOINED: tl.constexpr, CAUSAL: tl.constexpr, MASK: tl.constexpr,
    MASK_STEP: tl.constexpr, CAP: tl.constexpr, BLIND_IS_NAN: tl.constexpr, ALIGN: tl.constexpr, WIDTH: tl.constexpr,
    VALUE_WIDTH: tl.constexpr, PRECISION: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_V: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """With CAUSAL, query i sees the keys up to i + `shift`. `heads` counts those of the keys.

    For each row of a mask, `firsts` has the first key that it shows, `gaps` the first that it hides, and `ends` the one
    after the last that it shows. A row that sees no key gives zeros, or NaN as a softmax does with BLIND_IS_NAN.

    With SPLITS, each program takes a part of the keys that its rows can see. `arrivals` starts as zeros and counts
    those that are done, and the last joins the parts, JOINED rows at a time.
    """
    blocks = tl.cdiv(queries.to(tl.int64) * GROUP, BLOCK_M).to(tl.int32)
    program = tl.program_id(0)
    split, program = program % SPLITS, program // SPLITS
    # Late queries see the most keys, so they start first.
    block, program = blocks - 1 - program % blocks, program // blocks
    head, batch = (program % heads).to(tl.int64), (program // heads).to(tl.int64)
    rows = block.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    # Rows past the end repeat the last query, so only stores need a mask.
    query, query_head = tl.minimum(rows // GROUP, queries - 1), head * GROUP + rows % GROUP
    lanes, value_lanes = tl.arange(0, BLOCK_K)[None, :], tl.arange(0, BLOCK_V)[None, :]
    q += aligned(batch * q_b + query_head * q_h + query * q_m, ALIGN)[:, None]
    k += aligned(batch * k_b + head * k_h, ALIGN)
    v += aligned(batch * v_b + head * v_h, ALIGN)
    k_m, v_m = aligned(k_m, ALIGN), aligned(v_m, ALIGN)
    if mask is not None:
        mask += aligned(batch * mask_b + query_head * mask_h + query * mask_m, MASK_ROW if MASK_STEP else 1)[:, None]

    wait(DEPENDENT)
    q = tl.load(q + lanes, lanes < WIDTH, other=0.0)

    # Every row sees the keys before `plain`, and none sees one outside `start` to `end`.
    start, plain, end = 0, keys, keys
    if firsts is not None:
        spans = batch * span_b + query_head * span_h + query * span_m
        start, end = tl.min(tl.load(firsts + spans)), tl.max(tl.load(ends + spans))
        if gaps is not None:
            plain = tl.min(tl.load(gaps + spans))
    horizon = query.to(tl.int32) + shift
    if CAUSAL:
        plain = tl.minimum(plain, tl.maximum(tl.min(horizon) + 1, 0))
        end = tl.minimum(end, tl.maximum(tl.max(horizon) + 1, 0))
    start, plain, end = start // BLOCK_N, plain // BLOCK_N, tl.cdiv(end, BLOCK_N)
    if SPLITS > 1:
        share = tl.cdiv(tl.maximum(end - start, 0), SPLITS)
        start += split * share
        end = tl.minimum(end, start + share)

    total = tl.zeros((BLOCK_M, BLOCK_V), tl.float32)
    weight, peak = tl.zeros((BLOCK_M,), tl.float32), tl.full((BLOCK_M,), float("-inf"), tl.float32)
    # A second loop takes as long again to compile, which pays only where arithmetic is the limit.
    if BLOCK_M >= 64 and q.dtype != tl.float32 and (MASK != "bool" or firsts is not None):
        plain = tl.maximum(start, tl.minimum(plain, end))
        total, weight, peak = _attend(
            total, weight, peak, q, k, v, mask, k_m, v_m, start, plain, keys, horizon, scale,
            False, CAUSAL, MASK, MASK_STEP, CAP, WIDTH, VALUE_WIDTH, PRECISION, BLOCK_N,
        )
        start = plain
    total, weight, peak = _attend(
        total, weight, peak, q, k, v, mask, k_m, v_m, start, end, keys, horizon, scale,
        True, CAUSAL, MASK, MASK_STEP, CAP, WIDTH, VALUE_WIDTH, PRECISION, BLOCK_N,
    )

    is_row = rows // GROUP < queries
    part = ((batch * heads * GROUP + query_head) * queries + query) * SPLITS + split
    if peaks is not None:
        tl.store(peaks + part, peak if MASK == "bias" else peak / _LOG2_E, is_row)
        tl.store(weights + part, weight, is_row)
    is_stored = is_row[:, None] & (value_lanes < VALUE_WIDTH)
    if SPLITS == 1:
        out += aligned(batch * out_b + query_head * out_h + query * out_m, ALIGN)[:, None]
        tl.store(out + value_lanes, _mean(total, weight, BLIND_IS_NAN), is_stored)
    else:
        tl.store(totals + part[:, None] * VALUE_WIDTH + value_lanes, total, is_stored)
        # One thread counts, so the others must have stored their parts by then.
        tl.debug_barrier()
        if tl.atomic_add(arrivals + tl.program_id(0) // SPLITS, 1, sem="acq_rel") % SPLITS == SPLITS - 1:
            for first in range(block * BLOCK_M, tl.minimum((block + 1) * BLOCK_M, queries * GROUP), JOINED):
                _join(
                    out + batch * out_b, totals, peaks, weights, first + tl.arange(0, JOINED), batch * heads, head,
                    queries, out_h, out_m, GROUP, SPLITS, BLIND_IS_NAN, VALUE_WIDTH, BLOCK_V,
                )
# fmt: on
