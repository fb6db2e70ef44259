"""Kernels whose instructions ptxas reorders: two dots in one loop, with and without warp specialisation."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def two_products(q, k, v, out, n):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    queries = tl.load(q + rows * 64 + columns)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        keys = tl.load(k + (start + rows) * 64 + columns)
        values = tl.load(v + (start + rows) * 64 + columns)
        scores = tl.dot(queries, keys.T)
        total = tl.dot(tl.exp2(scores).to(tl.float16), values, total)
    tl.store(out + rows * 64 + columns, total.to(tl.float16))


@triton.jit
def specialised(a, b, c, n):
    row = tl.program_id(0) * 128
    total = tl.zeros((128, 64), tl.float32)
    for k in tl.range(0, n, 64, warp_specialize=True):
        left = a.load([row, k])
        right = b.load([0, k])
        total = tl.dot(left, right.T, total)
    tl.store(c + (row + tl.arange(0, 128))[:, None] * 64 + tl.arange(0, 64)[None, :], total.to(tl.float16))


x = torch.empty(1024, 64, device="cuda", dtype=torch.float16)
two_products[(1,)](x, x, x, x, 1024)
specialised[(8,)](*(TensorDescriptor.from_tensor(x, [rows, 64]) for rows in (128, 64)), x, 64)
