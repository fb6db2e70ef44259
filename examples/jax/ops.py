"""Two functions for main.py. Build them with `drydock build ops.py`."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock


@triton.jit
def axpy(x, y, out, count, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    tl.store(out + offsets, factor * tl.load(x + offsets, inside) + tl.load(y + offsets, inside), inside)


def blend(x, y, factor):
    """factor * x + y, in a new tensor."""
    out = torch.empty_like(y)
    axpy[(triton.cdiv(y.numel(), 1024),)](x, y, out, y.numel(), factor, BLOCK=1024)
    return out


def descend(weights, gradient, rate):
    """A step of gradient descent, in place."""
    axpy[(triton.cdiv(weights.numel(), 1024),)](gradient, weights, weights, weights.numel(), -rate, BLOCK=1024)
    return weights


if __name__ == "__main__":
    n = {0: Dim("n", min=2, max=2**24)}
    for function in (blend, descend):
        example = torch.ones(64, device="cuda"), torch.ones(64, device="cuda"), 0.5
        drydock.function(function, example, dynamic_shapes=(n, n, Dim.DYNAMIC))
