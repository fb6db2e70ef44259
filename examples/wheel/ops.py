"""A small library of kernels. `use.py` calls it from a wheel."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock


@triton.jit
def axpy(x, y, out, n, a, BLOCK: tl.constexpr = 1024):
    """out = a * x + y"""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def blend(x, y, a):
    """a * x + y, in a new tensor."""
    out = torch.empty_like(x)
    axpy[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), a)
    return out


if __name__ == "__main__":
    x, y = torch.rand(4096, device="cuda"), torch.rand(4096, device="cuda")
    n = Dim("n", min=1, max=2**30)
    drydock.function(blend, (x, y, 0.5), dynamic_shapes=({0: n}, {0: n}, Dim.DYNAMIC))
