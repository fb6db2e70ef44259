"""Launches a compiled kernel in each way that code does. With a folder for an argument, it also uses the driver."""

import ctypes
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl
import triton.profiler as proton


@triton.jit(launch_metadata=lambda grid, kernel, args: {"name": f"{kernel.name} of {args['n']}"})
def add(x, n, step, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + step, i < n)


@triton.jit
def square(x, K, BK: tl.constexpr):
    m, k = tl.arange(0, 128), tl.arange(0, BK)
    total = tl.zeros((128, 128), tl.float32)
    for at in range(0, K, BK):
        rows = tl.load(x + m[:, None] * K + at + k[None, :])
        total += tl.dot(rows, tl.load(x + (at + k[:, None]) * 128 + m[None, :]))
    tl.store(x + m[:, None] * 128 + m[None, :], total)


x, stream = torch.zeros(256, device="cuda"), torch.cuda.current_stream().cuda_stream
kernel = add[(2,)](x, 256, 1.0, BLOCK=128)
kernel[2, 1, 1](x, 256, 2, 128)
add.warmup(torch.float32, 256, 1.0, BLOCK=128, grid=(1,))[2, 1, 1](x.data_ptr(), 256, 4.0, 128)
kernel.run(2, 1, 1, stream, kernel.function, kernel.packed_metadata, None, None, None, x, 256, 8.0, 128)
add[torch.tensor([2, 1])](x, 256, 16.0, BLOCK=128)
print(x.unique().tolist())

ones = torch.ones(128 * 512, device="cuda", dtype=torch.half)
for stages in (16, 2):
    try:
        large = square[(1,)](ones, 512, BK=64, num_stages=stages)
    except triton.OutOfResources as error:
        print(error)
print(ones[0].item(), [(one.n_regs, one.n_spills, one.n_max_threads) for one in (kernel, large)])

if sys.argv[1:]:
    values = ctypes.c_void_p(x.data_ptr()), ctypes.c_int(256), ctypes.c_float(32), ctypes.c_void_p(), ctypes.c_void_p()
    parameters = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    shape = (2, 1, 1, 32 * kernel.metadata.num_warps, 1, 1, kernel.metadata.shared)
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    print(launch(ctypes.c_void_p(kernel.function), *shape, ctypes.c_void_p(stream), parameters, None))
    proton.start(f"{sys.argv[1]}/profile", hook="triton")
    add[(2,)](x, 256, 64.0, BLOCK=128)
    proton.finalize()
    print(x.unique().tolist(), "add of 256" in Path(sys.argv[1], "profile.hatchet").read_text())
