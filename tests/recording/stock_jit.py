"""Lets the unmodified JIT of any Triton release launch onto the recording driver.

In a child started with `Drivers.environment`, and a TRITON_CACHE_DIR of its own:

    from recording import stock_jit
    stock_jit.install()
    import triton

Triton asks torch which device and stream are current, and only that is stood in for. Its compiler, its generated
launcher and its driver calls are its own. The stream is `ExchangeArray.streams[device]`.
"""

import ctypes
import functools
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from recording.arrays import Array, DType, ExchangeArray
from recording.control import Driver

_COMPUTE_CAPABILITY = (75, 76)


def install(device: int = 0, *, backend: str | None = None) -> Driver:
    """Make a device current and let Triton find it. The backend is that of the first recording device unless given.

    A real torch is patched if it is already imported; otherwise a small stand-in takes its name.
    `torch.cuda.set_device` changes the device afterwards.
    """
    driver = Driver(backend or ("hip" if os.environ.get("RECORDING_DEVICES", "").startswith("gfx") else "cuda"))
    driver.use_device(device)
    torch: Any = sys.modules.get("torch") or _small_torch()
    torch.version.hip = "7.1" if driver.backend == "hip" else None
    torch.cuda.is_available = lambda: True
    torch.cuda.set_device = driver.use_device
    torch.cuda.current_device = functools.partial(_current_device, driver)
    torch.cuda.get_device_capability = functools.partial(_capability, driver)
    torch._C._cuda_getCurrentRawStream = lambda index: ExchangeArray.streams.get(index, 0)
    return driver


def _current_device(driver: Driver) -> int:
    device = ctypes.c_int()
    if driver.backend == "hip":
        driver.call("hipGetDevice", ctypes.byref(device))
    elif driver.library.cuCtxGetDevice(ctypes.byref(device)):
        # Like torch, give a thread that has no context the first device.
        driver.use_device(0)
    return device.value


def _capability(driver: Driver, device: int | None = None) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    ordinal = _current_device(driver) if device is None else device
    for value, attribute in zip((major, minor), _COMPUTE_CAPABILITY, strict=True):
        driver.call("cuDeviceGetAttribute", ctypes.byref(value), attribute, ordinal)
    return major.value, minor.value


def _small_torch() -> ModuleType:
    torch = _module(
        "torch",
        cuda=_module("torch.cuda"),
        _C=_module("torch._C"),
        version=SimpleNamespace(),
        Tensor=type("Tensor", (), {}),
        uint8=DType("uint8"),
        empty=_empty,
    )
    torch.__path__ = []
    return torch


def _module(name: str, **attributes: object) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(attributes, __spec__=ModuleSpec(name, None))
    return module


def _empty(size: int, *, dtype: DType, device: str) -> Array:
    """Triton 3.2 to 3.4 keep a tensor map in a host tensor."""
    return Array(size, dtype.name, backend=device)
