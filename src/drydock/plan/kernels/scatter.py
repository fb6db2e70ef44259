"""Scatters that combine what they write with what is there, and bags of embeddings. All indices come in checked."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait


@triton.jit(do_not_specialize=["count"])
def drydock_scatter_atomic(
    target, places, values, count: tl.int64, KIND: tl.constexpr, BLOCK: tl.constexpr, DEPENDENT: tl.constexpr = False
):
    """For integers, whose sum and maximum are the same in any order."""
    wait(DEPENDENT)
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    place, value = tl.load(places + at, at < count, 0), tl.load(values + at, at < count, 0)
    if KIND == "sum":
        tl.atomic_add(target + place, value, at < count, sem="relaxed")
    else:
        tl.atomic_max(target + place, value, at < count, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def drydock_scatter_sorted(
    target, places, values, count: tl.int64, KIND: tl.constexpr, BLOCK: tl.constexpr, DEPENDENT: tl.constexpr = False
):
    """The places are sorted. The first lane of each run of equal places takes in the run's values, in order."""
    wait(DEPENDENT)
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    place = tl.load(places + at, at < count, -1)
    is_first = (at < count) & (place != tl.load(places + at - 1, (at > 0) & (at < count), -1))
    total, is_open = tl.load(target + place, is_first), is_first
    while tl.max(is_open.to(tl.int32)) != 0:
        value = tl.load(values + at, is_open)
        if KIND == "sum":
            value = total + value
        elif KIND == "prod":
            value = total * value
        total, at = tl.where(is_open, value, total), at + 1
        is_open = is_open & (tl.load(places + at, is_open & (at < count), -1) == place)
    tl.store(target + place, total, is_first)


# fmt: off
@triton.jit(do_not_specialize=["bags", "count", "padding"])
def drydock_embedding_bag(
    table, indices, offsets, scales, target, sizes, winners,
    bags: tl.int64, count: tl.int64, padding: tl.int64, width, row_stride, column_stride,
    MODE: tl.constexpr, BAGS: tl.constexpr, COLUMNS: tl.constexpr, UNROLL: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Takes each bag's rows in order, as torch does. Unrolling keeps several rows in flight."""
    wait(DEPENDENT)
    program, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLUMNS)
    bag = program // parts * BAGS + tl.arange(0, BAGS)[:, None]
    column = program % parts * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    # Offsets that these bounds change are reported elsewhere.
    start = tl.minimum(tl.maximum(tl.load(offsets + bag, bag < bags, 0).to(tl.int64), 0), count)
    end = tl.where(bag + 1 < bags, tl.load(offsets + bag + 1, bag + 1 < bags, 0).to(tl.int64), count)
    length = tl.where(bag < bags, tl.minimum(tl.maximum(end, 0), count) - start, 0)
    total = tl.zeros((BAGS, COLUMNS), tl.float64 if table.dtype.element_ty == tl.float64 else tl.float32)
    size, winner = tl.zeros((BAGS, 1), tl.int64), tl.full((BAGS, COLUMNS), -1, tl.int64)
    done, longest = program * 0, tl.max(length)
    while done < longest:
        for step in tl.static_range(UNROLL):
            index = tl.load(indices + start + done + step, done + step < length, 0).to(tl.int64)
            counts = (done + step < length) & (index != padding)
            row = tl.load(table + index * row_stride + column * column_stride, counts & (column < width), 0.0)
            row = row.to(total.dtype)
            if MODE == "max":
                wins = counts & ((size == 0) | (row > total))
                total, winner = tl.where(wins, row, total), tl.where(wins, index, winner)
            elif scales is not None:
                total += row * tl.load(scales + start + done + step, counts, 0.0).to(total.dtype)
            else:
                total += row
            size += counts.to(tl.int64)
        done += UNROLL
    if MODE == "mean":
        # Triton's 32-bit quotient is approximate.
        total = (total.to(tl.float64) / tl.maximum(size, 1).to(tl.float64)).to(total.dtype)
    tl.store(target + bag * width + column, total, (bag < bags) & (column < width))
    tl.store(sizes + bag, size, (bag < bags) & (program % parts == 0))
    if MODE == "max":
        tl.store(winners + bag * width + column, winner, (bag < bags) & (column < width))
# fmt: on
