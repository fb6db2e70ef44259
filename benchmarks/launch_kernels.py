"""The kernels that launch.py times. Run as a script, it makes the calls that the bundle is built from."""

import torch
import triton
import triton.language as tl

import drydock


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.autotune([triton.Config({"BLOCK": block}) for block in (1024, 512)], key=["n"])
@triton.jit
def tuned_add(x, y, out, n, BLOCK: tl.constexpr):
    add(x, y, out, n, BLOCK)


def twenty_adds(x, y, out):
    for _ in range(20):
        add[(1,)](x, y, out, 1024, BLOCK=1024)


if __name__ == "__main__":
    x = torch.zeros(1024, device="cuda")
    add[(1,)](x, x, x, 1024, BLOCK=1024)
    tuned_add[(1,)](x, x, x, 1024)
    drydock.function(twenty_adds, (x, x.clone(), x.clone()))
