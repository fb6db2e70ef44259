import torch
import triton
import triton.language as tl


@triton.jit
def axpy(a, x, y, n, BLOCK: tl.constexpr):
    """y += a * x"""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


x, y = torch.rand(2, 4096, device="cuda")
for block in (256, 1024):
    axpy[(4096 // block,)](2.0, x, y, 4096, BLOCK=block)
