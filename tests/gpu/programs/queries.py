"""Prints what NVML, the driver and nvidia-smi say of the GPU. A build for that GPU must hear the same."""

import ctypes
import subprocess

import pynvml
import triton
import triton.language as tl
from recording.arrays import ExchangeArray

# The attributes that a target states, or that all GPUs share.
ATTRIBUTES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 18, 38, 39, 41, 75, 76, 81, 82, 95, 97, 111, 120, 127)


@triton.jit
def nothing(x):
    tl.store(x, 0)


pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
print("ANSWER", pynvml.nvmlDeviceGetName(gpu), pynvml.nvmlDeviceGetCudaComputeCapability(gpu))
print("ANSWER", pynvml.nvmlDeviceGetArchitecture(gpu))
driver, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert not driver.cuInit(0)
for attribute in ATTRIBUTES:
    print("ANSWER", attribute, driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0), value.value)
query = ["nvidia-smi", "-i", "0", "--query-gpu=name,compute_cap", "--format=csv"]
print("ANSWER", repr(subprocess.check_output(query, text=True)))
if not pynvml.nvmlDeviceGetUUID(gpu).strip("GPU-0"):  # only a build has this UUID, and it needs a launch
    nothing[(1,)](ExchangeArray(1))
