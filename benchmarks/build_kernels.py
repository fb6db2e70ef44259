"""build_kernels.py COUNT FILE: launches that many variants of eight kernels, and writes when it began to the file."""

import itertools
import sys
import time
from pathlib import Path

import triton
import triton.language as tl


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf")).to(tl.float32) * SCALE
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + i, powers / tl.sum(powers, 0), i < n)


@triton.jit
def layer_norm(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0.0).to(tl.float32)
    centred = tl.where(i < n, row - tl.sum(row, 0) / n, 0.0)
    deviation = tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    tl.store(out + tl.program_id(0) * n + i, centred / deviation * SCALE, i < n)


@triton.jit
def rms_norm(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0.0).to(tl.float32)
    tl.store(out + tl.program_id(0) * n + i, row * tl.rsqrt(tl.sum(row * row, 0) / n + 1e-5) * SCALE, i < n)


@triton.jit
def swiglu(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate, up = tl.load(x + i, i < n).to(tl.float32), tl.load(x + n + i, i < n)
    tl.store(out + i, gate * tl.sigmoid(gate * SCALE) * up, i < n)


@triton.jit
def rotary(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.program_id(0) * 2 * n
    first, second = tl.load(x + row + i, i < n), tl.load(x + row + n + i, i < n)
    cosine, sine = tl.load(x + i, i < n) * SCALE, tl.load(x + n + i, i < n) * SCALE
    tl.store(out + row + i, first * cosine - second * sine, i < n)
    tl.store(out + row + n + i, second * cosine + first * sine, i < n)


@triton.jit
def running_sum(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, 0.0).to(tl.float32)
    tl.store(out + tl.program_id(0) * n + i, tl.cumsum(row * SCALE, 0), i < n)


@triton.jit
def log_sum_exp(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    highest, total = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        part = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf")).to(tl.float32) * SCALE
        higher = tl.maximum(highest, tl.max(part, 0))
        total = total * tl.exp(highest - higher) + tl.sum(tl.exp(part - higher), 0)
        highest = higher
    tl.store(out + tl.program_id(0), highest + tl.log(total))


@triton.jit
def square_matrix(x, out, n, BLOCK: tl.constexpr, SCALE: tl.constexpr):
    rows, columns = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for start in range(0, n, BLOCK // 16):
        k = start + tl.arange(0, BLOCK // 16)
        total += tl.dot(tl.load(x + rows[:, None] * n + k[None, :]), tl.load(x + k[:, None] * n + columns[None, :]))
    tl.store(out + rows[:, None] * n + columns[None, :], total * SCALE)


KERNELS = (square_matrix, softmax, layer_norm, rms_norm, swiglu, rotary, running_sum, log_sum_exp)


def variants(count):
    """Each one's kernel, dtype and constants, kernel by kernel as a library's script makes them."""
    for index, kernel in enumerate(KERNELS):
        choices = ((dtype, block, scale) for scale in itertools.count(2) for dtype, block in _SHAPES)
        for dtype, block, scale in itertools.islice(choices, len(range(index, count, len(KERNELS)))):
            yield kernel, dtype, {"BLOCK": block, "SCALE": 1 / scale}


_SHAPES = list(itertools.product(("fp16", "bf16"), (256, 512)))

if __name__ == "__main__":
    import torch

    tensors = {"fp16": torch.ones(64, 64, device="cuda").half(), "bf16": torch.ones(64, 64, device="cuda").bfloat16()}
    Path(sys.argv[2]).write_text(repr(time.time()))
    for kernel, dtype, constants in variants(int(sys.argv[1])):
        kernel[(1,)](tensors[dtype], tensors[dtype], 32, **constants)
