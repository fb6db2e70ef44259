import torch
import triton
import triton.language as tl


@triton.jit
def square_kernel(X, Y, n, BLOCK: tl.constexpr = 1024):
    """Y = X * X"""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, i < n)
    tl.store(Y + i, x * x, i < n)


x = torch.rand(4096, device="cuda")
square_kernel[(4,)](x, torch.empty_like(x), 4096)
