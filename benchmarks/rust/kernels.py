"""The kernels that the Rust benchmark times: one of 4 arguments, and one of 10 pointers and 30 integers."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


# fmt: off
@triton.jit
def wide(
    out, p1, p2, p3, p4, p5, p6, p7, p8, p9, a0, a1, a2, a3, a4, a5, a6, a7, a8, a9,
    b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, c0, c1, c2, c3, c4, c5, c6, c7, c8, c9,
):
    tl.store(out, tl.load(p1 + a0) + tl.load(p9 + c9))
# fmt: on


if __name__ == "__main__":
    x = torch.zeros(1024, device="cuda")
    add[(1,)](x, x, x, 1024, BLOCK=1024)
    wide[(1,)](*[x] * 10, *[48] * 30)
