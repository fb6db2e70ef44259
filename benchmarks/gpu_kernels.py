"""The kernels that gpu_time.py times. Run as a script, it makes the calls that the bundle is built from."""

from types import SimpleNamespace

import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), columns < width)


@triton.jit
def matmul(a, b, out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m * K + k[None, :], (m < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * N + n, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right, total)
    tl.store(out + m * N + n, total.to(tl.float16), (m < M) & (n < N))


@triton.jit
def attention(q, k, v, out, tokens, scale, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr):
    """Flash attention, for a count of tokens that both blocks divide."""
    head = tl.program_id(1) * tokens * D + tl.arange(0, D)[None, :]
    rows = head + (tl.program_id(0) * BQ + tl.arange(0, BQ))[:, None] * D
    queries = tl.load(q + rows)
    most, weight = tl.full((BQ,), -float("inf"), tl.float32), tl.zeros((BQ,), tl.float32)
    total = tl.zeros((BQ, D), tl.float32)
    for start in range(0, tokens, BK):
        block = head + (start + tl.arange(0, BK))[:, None] * D
        scores = tl.dot(queries, tl.trans(tl.load(k + block))) * scale
        new_most = tl.maximum(most, tl.max(scores, 1))
        powers, decay = tl.exp(scores - new_most[:, None]), tl.exp(most - new_most)
        total = tl.dot(powers.to(tl.float16), tl.load(v + block), total * decay[:, None])
        most, weight = new_most, weight * decay + tl.sum(powers, 1)
    tl.store(out + rows, (total / weight[:, None]).to(tl.float16))


def randn(*shape, dtype=torch.float16):
    return torch.randn(shape, device="cuda", dtype=dtype)


# Each gives its output, and a function that launches from this module or from a bundle.


def add_case():
    x, y, out = randn(3, 2**24, dtype=torch.float32)
    return out, lambda kernels: kernels.add[(2**14,)](x, y, out, 2**24, BLOCK=1024)


def softmax_case():
    x, out = randn(2, 4096, 4096, dtype=torch.float32)
    return out, lambda kernels: kernels.softmax[(4096,)](x, out, 4096, BLOCK=4096, num_warps=8)


def matmul_case(rows=1024):
    a, b, out = randn(rows, 4096), randn(4096, 4096), randn(rows, 4096)
    config = {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 3}
    return out, lambda kernels: kernels.matmul[triton.cdiv(rows, 128), 16](a, b, out, rows, 4096, 4096, **config)


def attention_case():
    q, k, v, out = randn(4, 32, 2048, 64)
    return out, lambda kernels: kernels.attention[16, 32](q, k, v, out, 2048, 0.125, D=64, BQ=128, BK=64)


CASES = {"add": add_case, "softmax": softmax_case, "matmul": matmul_case, "attention": attention_case}

if __name__ == "__main__":
    for case in CASES.values():
        case()[1](SimpleNamespace(**globals()))
