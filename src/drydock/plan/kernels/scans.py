"""Scans of long contiguous rows. A row is cut into chunks: one launch totals each, and the next scans each."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait


@triton.jit
def _times(a, b):
    return a * b


@triton.jit
def _greater(a, b):
    return tl.maximum(a, b)


@triton.jit
def _log_add_exp(a, b):
    most, least = tl.where(a > b, a, b), tl.where(a > b, b, a)
    # Equal infinities have no difference.
    small = tl.exp(tl.where(a == b, 0.0, least - most))
    # This is log1p: the quotient undoes the rounding of the sum.
    rounded = 1 + small
    return most + tl.where(rounded == 1, small, tl.log(rounded) * (small / (rounded - 1)))


@triton.jit
def _combine(a, b, KIND: tl.constexpr):
    if KIND == "sum":
        both = a + b
    elif KIND == "prod":
        both = a * b
    elif KIND == "max":
        both = _greater(a, b)
    else:
        both = _log_add_exp(a, b)
    return both


@triton.jit
def _scan(x, KIND: tl.constexpr):
    if KIND == "sum":
        x = tl.cumsum(x, 0)
    elif KIND == "prod":
        x = tl.associative_scan(x, 0, _times)
    elif KIND == "max":
        x = tl.associative_scan(x, 0, _greater)
    else:
        x = tl.associative_scan(x, 0, _log_add_exp)
    return x


@triton.jit
def _last(x):
    return tl.sum(tl.where(tl.arange(0, x.shape[0]) == x.shape[0] - 1, x, 0))


@triton.jit
def _identity(dtype: tl.constexpr, KIND: tl.constexpr):
    if KIND == "sum":
        identity = tl.full((), 0, dtype)
    elif KIND == "prod":
        identity = tl.full((), 1, dtype)
    elif KIND == "max":
        identity = tl.full((), -(1 << (dtype.primitive_bitwidth - 1)), dtype)
    else:
        identity = tl.full((), float("-inf"), dtype)
    return identity


@triton.jit
def _span(chunk, chunks, length, BLOCK: tl.constexpr):
    span = tl.cdiv(tl.cdiv(length, BLOCK), chunks) * BLOCK
    return chunk * span, tl.minimum((chunk + 1) * span, length)


@triton.jit(do_not_specialize=["length", "chunks"])
def drydock_scan_totals(
    source,
    totals,
    length: tl.int64,
    chunks: tl.int64,
    KIND: tl.constexpr,
    BLOCK: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """The total of each chunk but a row's last."""
    wait(DEPENDENT)
    program, identity = tl.program_id(0).to(tl.int64), _identity(source.dtype.element_ty, KIND)
    row, chunk = program // (chunks - 1), program % (chunks - 1)
    start, end = _span(chunk, chunks, length, BLOCK)
    total = tl.broadcast_to(identity, (BLOCK,))
    while start < end:
        column = start + tl.arange(0, BLOCK)
        total = _combine(total, tl.load(source + row * length + column, column < end, identity), KIND)
        start += BLOCK
    tl.store(totals + row * chunks + chunk, _last(_scan(total, KIND)))


# fmt: off
@triton.jit(do_not_specialize=["length", "chunks"])
def drydock_scan(
    source, totals, target, length: tl.int64, chunks: tl.int64,
    KIND: tl.constexpr, BLOCK: tl.constexpr, MOST_CHUNKS: tl.constexpr, DEPENDENT: tl.constexpr = False,
):
    wait(DEPENDENT)
    program, identity = tl.program_id(0).to(tl.int64), _identity(source.dtype.element_ty, KIND)
    row, chunk, earlier = program // chunks, program % chunks, tl.arange(0, MOST_CHUNKS)
    carry = _last(_scan(tl.load(totals + row * chunks + earlier, earlier < chunk, identity), KIND))
    start, end = _span(chunk, chunks, length, BLOCK)
    while start < end:
        column = start + tl.arange(0, BLOCK)
        x = _combine(carry, _scan(tl.load(source + row * length + column, column < end, identity), KIND), KIND)
        tl.store(target + row * length + column, x, column < end)
        carry, start = _last(x), start + BLOCK
# fmt: on
