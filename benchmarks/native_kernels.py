"""The kernels and the function that native.py times. Run as a script, it makes the calls that they are built from."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


# fmt: off
@triton.jit
def wide(
    x, y, out, p0, p1, p2, p3, p4, p5, p6, gain, bias,
    s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, s12, s13,
    s14, s15, s16, s17, s18, s19, s20, s21, s22, s23, s24, s25, s26, s27,
):
    """As many pointers, floats and strides as an attention kernel has."""
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i) * gain + tl.load(y + i) + bias + s0 + s27)
# fmt: on


def twenty(x, y):
    for _ in range(20):
        out = torch.empty_like(x)
        add[(triton.cdiv(x.numel(), 1024),)](x, y, out, x.numel(), BLOCK=1024)
        x = out
    return x


if __name__ == "__main__":
    x, y = torch.zeros(1024, device="cuda"), torch.zeros(1024, device="cuda")
    add[(1,)](x, x, x, 1024, BLOCK=1024)
    wide[(1,)](*[x] * 10, 0.5, 0.25, *[1024] * 28)
    n = Dim("n", min=2, max=2**20)
    drydock.function(twenty, (x, y), dynamic_shapes=({0: n}, {0: n}))
