"""Kernels that are slow for different causes, and some that only look it. A comment gives the advice on its line."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def loaded_offset(x, starts, out):
    at = tl.arange(0, 1024)
    first, second = tl.load(starts), tl.multiple_of(tl.load(starts + 1), 16)
    total = tl.load(x + first + at)  # narrow: the value loaded on line 12 is unknown: state it with `tl.multiple_of`
    total += tl.load(x + second + at)
    tl.store(out + at, total)


@triton.jit
def fetch(x, at):
    return tl.load(x + at)  # narrow: Align `odd` to 16 bytes


@triton.jit
def in_a_helper(odd, even, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, fetch(odd, at) + fetch(even, at))


@triton.jit
def constant_strides(x, out):
    rows, columns = tl.arange(0, 32)[:, None], tl.arange(0, 64)[None, :]
    total = tl.load(x + rows * 65 + columns)  # narrow: a multiple of 8 takes the place of the constant 65
    total += tl.load(x + rows * 72 + columns)
    total += tl.load(x + rows * 128 + columns * 2)  # uncoalesced: 2 apart, so it uses at most 16 of each 32
    tl.store(out + rows * 64 + columns, total)


@triton.jit(do_not_specialize=["period"])
def wraps_and_bounds(x, out, period, last):
    at = tl.arange(0, 1024)
    total = tl.load(x + at % period)  # narrow: `do_not_specialize` gets no hint
    total += tl.load(x + at, at <= last)  # narrow: Write the mask with `<`
    total += tl.load(x + tl.minimum(at, last))  # narrow: Use a mask in place of the clamp
    tl.store(out + at, total)


@triton.jit
def block_pointer(x, out, stride):
    block = tl.make_block_ptr(x, (64, 64), (stride, 1), (0, 0), (64, 64), (1, 0))
    values = tl.load(block, boundary_check=(0, 1))  # narrow: a multiple of 16 for `stride`
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], values)


@triton.jit
def gathers_and_scales(x, index, scales, out, stride):
    rows, columns = tl.arange(0, 128), tl.arange(0, 64)[None, :]
    chosen = tl.load(index + rows)
    values = tl.load(x + chosen[:, None] * 64 + columns) * tl.load(scales + rows * stride)[:, None]
    tl.store(out + rows[:, None] * 64 + columns, values + tl.load(x + chosen)[:, None])


@triton.jit
def interleaved(x, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + 2 * at) * tl.load(x + 2 * at + 1))


@triton.jit
def sines(x, out):
    at = tl.arange(0, 128)
    for row in range(64):
        tl.store(out + row * 128 + at, tl.sin(tl.load(x + row * 128 + at).to(tl.float32)))


@triton.jit
def loops(x, links, out, n):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    left, total, k = tl.load(x + at), tl.zeros((64, 64), tl.float32), 0
    while k < n:  # pipelining: only `for` loops
        total = tl.dot(left, tl.load(x + k * 4096 + at), total)
        k += 1
    for i in range(n):  # pipelining: no load under an `if`
        if tl.load(links + i) > 0:
            total = tl.dot(left, tl.load(x + i * 4096 + at), total)
    for _ in range(n):  # pipelining: earlier iterations
        total = tl.dot(left, tl.load(x + k * 4096 + at), total)
        k = tl.max(total).to(tl.int32) % 64
    for i in tl.range(2, num_stages=1):
        total = tl.dot(left, tl.load(x + i * 4096 + at), total)
    tl.store(out + at, total)


@triton.jit
def transposed_product(x, out, n):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    left, total = tl.load(x + at), tl.zeros((64, 64), tl.float32)
    for i in range(n):
        product = tl.dot(left, tl.load(x + i * 4096 + at))
        total += product * product.T  # conversion: a 64x64 block
        tl.store(out + i * 4096 + at, product)
    tl.store(out + at, total)


@triton.jit
def one_stage_of_tma(x, out, n):
    left, total = x.load([0, 0]), tl.zeros((64, 64), tl.float32)
    for i in tl.range(n, num_stages=1):  # pipelining: `num_stages=1`
        total = tl.dot(left, x.load([i * 64, 0]), total)
    out.store([0, 0], total.to(tl.float16))


@triton.jit
def short(x, out, n):
    at = tl.arange(0, 1024)
    total = tl.load(x + at, at < n)
    total += tl.load(x + at, at < 1001)  # narrow: a multiple of 8 takes the place of the constant 1001
    tl.store(out + at, total)


x, index = torch.empty(4096, 64, device="cuda", dtype=torch.float16), torch.zeros(128, device="cuda", dtype=torch.int32)
loaded_offset[(1,)](x, index, x)
in_a_helper[(1,)](x.flatten()[1:], x, x)
constant_strides[(1,)](x, x)
wraps_and_bounds[(1,)](x, x, 128, 1024)
block_pointer[(1,)](x, x, 100)
gathers_and_scales[(1,)](x, index, x, x, 7)
interleaved[(1,)](x, x)
sines[(1,)](x, x)
loops[(1,)](x, index, x, 8)
transposed_product[(1,)](x, x, 8)
one_stage_of_tma[(1,)](*[TensorDescriptor.from_tensor(x, [64, 64])] * 2, 8)
short[(1,)](x, x, 1)
