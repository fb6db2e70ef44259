"""The function that replay.c binds: plain launches, host descriptors, and device descriptors, which need scratch."""

import torch
import triton
import triton.language as tl
from torch.export import Dim
from triton.tools.tensor_descriptor import TensorDescriptor

import drydock


@triton.jit(do_not_specialize=["x", "out", "count"])
def twice(x, out, count):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + offsets, tl.load(x + offsets, offsets < count) * 2, offsets < count)


@triton.jit(do_not_specialize=["rows"])
def plus_one_with_scratch(x, out, rows):
    source = tl.make_tensor_descriptor(x, [rows, 64], [64, 1], [16, 64])
    target = tl.make_tensor_descriptor(out, [rows, 64], [64, 1], [16, 64])
    row = tl.program_id(0) * 16
    target.store([row, 0], source.load([row, 0]) + 1)


@triton.jit
def plus_one(source, target):
    row = tl.program_id(0) * 16
    target.store([row, 0], source.load([row, 0]) + 1)


def four_steps(x):
    a, b, c, out = (torch.empty_like(x) for _ in range(4))
    elements, tiles = (triton.cdiv(x.numel(), 256),), (triton.cdiv(x.shape[0], 16),)
    twice[elements](x, a, x.numel())
    plus_one_with_scratch[tiles](a, b, x.shape[0])
    twice[elements](b, c, x.numel())
    plus_one[tiles](*[TensorDescriptor.from_tensor(tensor, [16, 64]) for tensor in (c, out)])
    return out


if __name__ == "__main__":
    drydock.function(
        four_steps, (torch.ones(20, 64, device="cuda"),), dynamic_shapes=({0: Dim("rows", min=2, max=4096)},)
    )
