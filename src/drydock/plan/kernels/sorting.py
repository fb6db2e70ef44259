"""Sorting and selection along contiguous rows: a bitonic network in each tile, then merges of pairs of runs.

An entry is an int64. Its upper half orders as the element does, and its lower half is the element's index. No two
entries of a row are equal, so every order is stable.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait

_LAST = tl.constexpr(2**63 - 1)  # after every entry
_PROBES = tl.constexpr(32)


@triton.jit
def _key(x, DESCENDING: tl.constexpr, LOW_HALF: tl.constexpr):
    """The upper half of an entry. As in torch, -0.0 equals 0.0 and every NaN is greatest."""
    BITS: tl.constexpr = x.dtype.primitive_bitwidth
    if x.dtype.is_floating():
        MAGNITUDE: tl.constexpr = (1 << (BITS - 1)) - 1
        INFINITY: tl.constexpr = MAGNITUDE >> x.dtype.fp_mantissa_width << x.dtype.fp_mantissa_width
        if BITS == 64:
            bits = x.to(tl.int64, bitcast=True)
        elif BITS == 32:
            bits = x.to(tl.int32, bitcast=True)
        else:
            bits = x.to(tl.int16, bitcast=True).to(tl.int32)
        magnitude = bits & MAGNITUDE
        key = tl.where(magnitude > INFINITY, MAGNITUDE, tl.where(bits < 0, -magnitude, magnitude)).to(tl.int64)
    elif x.dtype.is_int_unsigned() and BITS >= 32:
        key = x.to(tl.int64) ^ -(1 << (BITS - 1))
    else:
        key = x.to(tl.int64)
    if DESCENDING:
        key = ~key
    if LOW_HALF:
        key = key ^ 0x80000000
    elif BITS == 64:
        key = key >> 32
    return key << 32


@triton.jit
def _exchange(x, falling, DISTANCE: tl.constexpr):
    """Orders each entry and the one that is DISTANCE from it."""
    pairs = tl.reshape(x, (x.shape[0], x.shape[1] // (2 * DISTANCE), 2, DISTANCE))
    # The compiler cancels this arithmetic, and what is left is a move or a shuffle.
    other = tl.reshape(tl.sum(pairs, 2, keep_dims=True) - pairs, x.shape)
    is_second = (tl.arange(0, x.shape[1])[None, :] & DISTANCE) != 0
    return tl.where((x > other) != (is_second != falling), other, x)


@triton.jit
def _merge(x, LOG_RUN: tl.constexpr, FALLING: tl.constexpr):
    """Sorts each bitonic run. A run falls if its columns have the bit FALLING."""
    falling = (tl.arange(0, x.shape[1])[None, :] & FALLING) != 0
    for step in tl.static_range(LOG_RUN):
        x = _exchange(x, falling, 1 << (LOG_RUN - 1 - step))
    return x


@triton.jit
def _least(x, LOG_BLOCK: tl.constexpr, LOG_KEEP: tl.constexpr):
    """The least entries of each row, in order."""
    for log_run in tl.static_range(1, LOG_KEEP):
        x = _merge(x, log_run, 1 << log_run)
    for done in tl.static_range(LOG_BLOCK - LOG_KEEP):
        # The lesser of a rising run and a falling one is bitonic, and holds the least entries of both.
        x = _merge(x, LOG_KEEP, 1 << (LOG_BLOCK - 1 - done))
        x = tl.min(tl.reshape(x, (x.shape[0], 2, x.shape[1] // 2)), 1)
    return _merge(x, LOG_KEEP, 0)


@triton.jit
def _half(length, run):
    """Which half of the buffer holds runs of this length. Each merge changes halves, and the last ends in the first."""
    half = length * 0
    run += half
    while run < length:
        half, run = 1 - half, run * 2
    return half


# fmt: off
@triton.jit(do_not_specialize=["rows", "length", "kept"])
def drydock_sort_tiles(
    source, target, rows: tl.int64, length: tl.int64, kept: tl.int64,
    HAS_ENTRIES: tl.constexpr, DESCENDING: tl.constexpr, LOW_HALF: tl.constexpr, WILL_MERGE: tl.constexpr,
    ROWS: tl.constexpr, LOG_BLOCK: tl.constexpr, LOG_KEEP: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    """Writes the least entries of each tile, side by side, to rows of length `kept`."""
    wait(DEPENDENT)
    BLOCK: tl.constexpr = 1 << LOG_BLOCK
    KEEP: tl.constexpr = 1 << LOG_KEEP
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(length, BLOCK)
    row, tile = program // tiles * ROWS + tl.arange(0, ROWS)[:, None], program % tiles
    column = tile * BLOCK + tl.arange(0, BLOCK)[None, :]
    x = tl.load(source + row * length + column, (row < rows) & (column < length))
    if not HAS_ENTRIES:
        x = _key(x, DESCENDING, LOW_HALF) | column
    x = _least(tl.where(column < length, x, _LAST), LOG_BLOCK, LOG_KEEP)
    if WILL_MERGE:
        target += _half(length, BLOCK).to(tl.int64) * rows * length
    place = tile * KEEP + tl.arange(0, KEEP)[None, :]
    tl.store(target + row * kept + place, x, (row < rows) & (place < kept))
# fmt: on


@triton.jit(do_not_specialize=["rows", "length", "run"])
def drydock_sort_merge(
    halves, rows: tl.int64, length: tl.int64, run: tl.int64, LOG_BLOCK: tl.constexpr, DEPENDENT: tl.constexpr = False
):
    """Merges each two sorted runs into the other half of the buffer. A program writes one tile of the result."""
    wait(DEPENDENT)
    BLOCK: tl.constexpr = 1 << LOG_BLOCK
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(length, BLOCK)
    row, start, half = program // tiles, program % tiles * BLOCK, _half(length, run).to(tl.int64)
    base = start // (2 * run) * (2 * run)
    left = halves + (half * rows + row) * length + base
    lefts, rights = tl.minimum(length - base, run), tl.minimum(tl.maximum(length - base - run, 0), run)
    # The search finds how many of the entries before this tile are from the left run.
    before = start - base
    low, high = tl.maximum(before - rights, 0), tl.minimum(before, lefts)
    while low < high:
        step = tl.cdiv(high - low, _PROBES)
        probe = low + tl.arange(0, _PROBES) * step
        is_before = tl.load(left + probe, probe < high, 0) < tl.load(left + run + before - 1 - probe, probe < high, 0)
        passed = tl.sum(is_before.to(tl.int32))
        low, high = tl.maximum(low + (passed - 1) * step + 1, low), tl.minimum(low + passed * step, high)
    lane = tl.arange(0, BLOCK)[None, :]
    rising, falling = low + lane, before - low + BLOCK - 1 - lane
    x = tl.load(left + rising, rising < lefts, _LAST)
    x = tl.minimum(x, tl.load(left + run + falling, falling < rights, _LAST))
    tl.store(halves + ((1 - half) * rows + row) * length + start + lane, _merge(x, LOG_BLOCK, 0), start + lane < length)
