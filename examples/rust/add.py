"""One call, with an n that is a multiple of 16. The Rust program calls the kernel with 3 and 1001."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    """out = x + y, for vectors of n elements."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


n = 98432
x, y, out = (torch.empty(n, dtype=torch.float32, device="cuda") for _ in range(3))
add[(triton.cdiv(n, 1024),)](x, y, out, n, BLOCK=1024)
