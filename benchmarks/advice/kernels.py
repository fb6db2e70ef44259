"""The kernels of the pairs. `CASE` changes no code: it labels a variant with the side that launched it."""

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@triton.jit
def matmul(
    a,
    b,
    c,
    N,
    K,
    CASE: tl.constexpr,
    BM: tl.constexpr = 128,
    BN: tl.constexpr = 128,
    BK: tl.constexpr = 32,
    PRECISION: tl.constexpr = None,
    PRINTS: tl.constexpr = False,
    B_BY_COLUMNS: tl.constexpr = False,
):
    rows = tl.program_id(1) * BM + tl.arange(0, BM)
    columns = tl.program_id(0) * BN + tl.arange(0, BN)
    inner = tl.arange(0, BK)
    left = a + rows[:, None] * K + inner[None, :]
    right = b + (inner[:, None] + columns[None, :] * K if B_BY_COLUMNS else inner[:, None] * N + columns[None, :])
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        x = tl.load(left, inner[None, :] < K - k, 0.0)
        y = tl.load(right, inner[:, None] < K - k, 0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION)
        left += BK
        right += BK if B_BY_COLUMNS else BK * N
    if PRINTS and N < 0:
        tl.device_print("N", N)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(c.dtype.element_ty))


@triton.jit
def double(x, out, n, CASE: tl.constexpr, BLOCK: tl.constexpr = 1024):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < n)
    tl.store(out + at, values + values, at < n)


@triton.jit
def row_sums(x, out, row_stride, column_stride, CASE: tl.constexpr, N: tl.constexpr):
    row = tl.program_id(0)
    values = tl.load(x + row * row_stride + tl.arange(0, N) * column_stride)
    tl.store(out + row, tl.sum(values))


@triton.jit
def softmax(x, out, CASE: tl.constexpr, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    values = tl.load(x + at).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(out + at, (powers / tl.sum(powers)).to(out.dtype.element_ty))


@triton.jit
def sum_of_products(x, y, out, count, y_row_stride, y_column_stride, CASE: tl.constexpr, N: tl.constexpr):
    rows, columns = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    total = tl.zeros((N, N), tl.float32)
    for tile in range(count):
        ours = tl.load(x + tile * N * N + rows * N + columns)
        theirs = tl.load(y + tile * N * N + rows * y_row_stride + columns * y_column_stride)
        total += ours * theirs
    tl.store(out + tl.program_id(0) * N * N + rows * N + columns, total)


@gluon.jit
def sum_of_transposes(x, out, count, CASE: gl.constexpr, PHASES: gl.constexpr, LANES: gl.constexpr):
    by_rows: gl.constexpr = gl.BlockedLayout([1, 1], [LANES // 32, 32], [4, 1], [1, 0])
    by_columns: gl.constexpr = gl.BlockedLayout([1, 1], [32, LANES // 32], [1, 4], [0, 1])
    rows, columns = gl.arange(0, 32, gl.SliceLayout(1, by_rows)), gl.arange(0, 32, gl.SliceLayout(0, by_rows))
    at = rows[:, None] * 32 + columns[None, :]
    shared = gl.allocate_shared_memory(gl.float32, [32, 32], gl.SwizzledSharedLayout(1, 1, PHASES, [1, 0]))
    total = gl.zeros([32, 32], gl.float32, by_columns)
    for tile in range(count):
        shared.store(gl.load(x + tile * 1024 + at))
        total += shared.load(by_columns)
    gl.store(out + gl.program_id(0) * 1024 + at, gl.convert_layout(total, by_rows))
