"""Squares a torch tensor through TVM-FFI, with no Triton and no Drydock.

drydock build examples/tvm_ffi/square.py
drydock export square.dock --to tvm-ffi -o kernels
python examples/tvm_ffi/launch.py kernels/square.so
"""

import sys

import torch
import tvm_ffi


def square(module, x, y, n):
    block = module.square_kernel_constant("BLOCK", x, y, n)
    module.square_kernel((n + block - 1) // block, x, y, n)


if __name__ == "__main__":
    module = tvm_ffi.load_module(sys.argv[1])
    with torch.cuda.stream(torch.cuda.Stream()):  # the launch follows torch's current stream
        x = torch.rand(5001, device="cuda")
        y = torch.zeros_like(x)
        square(module, x, y, len(x))
        wrong = int((y != x * x).sum())
    print(f"{wrong} of {len(x)} results are wrong")
    sys.exit(wrong != 0)
