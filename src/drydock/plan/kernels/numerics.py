"""Arithmetic that needs a loop: a pass of a Fourier transform, elimination, and integer powers and divisors."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-incomplete-defs
import triton
import triton.language as tl

from drydock.plan.kernels.dependent import wait


@triton.jit(do_not_specialize=["count"])
def drydock_fourier_pass(
    source,
    roots,
    target,
    count: tl.int64,
    length,
    DONE: tl.constexpr,
    RADIX: tl.constexpr,
    BLOCK: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Stockham's step: joins transforms of length DONE, RADIX at a time. With no RADIX, it is the whole transform.

    Each number is a real part and then an imaginary one. `roots` has the `length` powers of a root of unity.
    """
    wait(DEPENDENT)
    radix = length if RADIX is None else RADIX
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    column, parts = (at % length).to(tl.int32), tl.arange(0, 2)[None, :]
    place = at - column + column // (DONE * radix) * DONE + column % DONE
    turn, power = column % (DONE * radix) * (length // (DONE * radix)), column * 0
    real, imaginary = tl.zeros((BLOCK,), tl.float64), tl.zeros((BLOCK,), tl.float64)
    for _ in range(radix):
        a, b = tl.split(tl.load(source + 2 * place[:, None] + parts, (at < count)[:, None], 0.0))
        c, d = tl.split(tl.load(roots + 2 * power[:, None] + parts))
        real, imaginary = real + (a * c - b * d), imaginary + (a * d + b * c)
        place, power = place + length // radix, power + turn
        power = tl.where(power < length, power, power - length)
    tl.store(target + 2 * at[:, None] + parts, tl.join(real, imaginary), (at < count)[:, None])


@triton.jit
def _row(x, index):
    return tl.sum(tl.where(tl.arange(0, x.shape[0])[:, None] == index, x, 0.0), 0, keep_dims=True)


@triton.jit
def _swapped(x, one, other):
    row = tl.arange(0, x.shape[0])[:, None]
    return tl.where(row == one, _row(x, other), tl.where(row == other, _row(x, one), x))


@triton.jit(do_not_specialize=["size", "width"])
def drydock_substitute(
    lower,
    source,
    target,
    size: tl.int64,
    width: tl.int64,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Solves with a lower triangle whose diagonal is 1, for some columns of one matrix of a batch."""
    wait(DEPENDENT)
    program, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLUMNS)
    row, column = tl.arange(0, ROWS)[:, None], program % parts * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    batch_row = program // parts * size + row
    x = tl.load(source + batch_row * width + column, (row < size) & (column < width), 0.0)
    for step in range(size - 1):
        factor = tl.load(lower + batch_row * size + step, (row > step) & (row < size), 0.0)
        x = tl.where(row > step, x - factor * _row(x, step), x)
    tl.store(target + batch_row * width + column, x, (row < size) & (column < width))


@triton.jit(do_not_specialize=["size", "width"])
def drydock_eliminate(
    matrices,
    source,
    target,
    pivots,
    size: tl.int64,
    width: tl.int64,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPENDENT: tl.constexpr = False,
):
    """Gauss-Jordan elimination with partial pivoting. The product of a matrix's `pivots` is its determinant."""
    wait(DEPENDENT)
    program, parts = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLUMNS)
    row, column = tl.arange(0, ROWS)[:, None], program % parts * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    batch_row, inner = program // parts * size + row, tl.arange(0, ROWS)[None, :]
    a = tl.load(matrices + batch_row * size + inner, (row < size) & (inner < size), 0.0)
    x = tl.load(source + batch_row * width + column, (row < size) & (column < width), 0.0)
    for step in range(size):
        factor = tl.sum(tl.where(inner == step, a, 0.0), 1, keep_dims=True)
        merit = tl.where((row >= step) & (row < size), tl.where(factor == factor, tl.abs(factor), float("inf")), -1.0)
        best = tl.min(tl.where(merit == tl.max(merit), row, ROWS))
        a, x, factor = _swapped(a, step, best), _swapped(x, step, best), _swapped(factor, step, best)
        pivot = _row(factor, step)
        tl.store(pivots + batch_row, tl.where(best == step, pivot, -pivot), (row == step) & (program % parts == 0))
        pivot = tl.where(pivot == 0, 1.0, pivot)
        a_row, x_row = _row(a, step) / pivot, _row(x, step) / pivot
        a, x = tl.where(row == step, a_row, a - factor * a_row), tl.where(row == step, x_row, x - factor * x_row)
    tl.store(target + batch_row * width + column, x, (row < size) & (column < width))


@triton.jit(do_not_specialize=["count"])
def drydock_integers(
    first, second, target, count: tl.int64, KIND: tl.constexpr, BLOCK: tl.constexpr, DEPENDENT: tl.constexpr = False
):
    """`pow` or `gcd`, in 64 bits."""
    wait(DEPENDENT)
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    a, b = tl.load(first + at, at < count, 0).to(tl.int64), tl.load(second + at, at < count, 0).to(tl.int64)
    if KIND == "pow":
        # Only 1 and -1 have a negative power that is not 0.
        result = ((b >= 0) | (tl.abs(a) == 1)).to(tl.int64)
        b = tl.where(b < 0, b & 1, b)
        while tl.max(b) != 0:
            result, a, b = tl.where((b & 1) != 0, result * a, result), a * a, b >> 1
    else:
        while tl.max((b != 0).to(tl.int32)) != 0:
            a, b = tl.where(b != 0, b, a), a % tl.where(b != 0, b, 1)
        result = tl.abs(a)
    tl.store(target + at, result, at < count)
