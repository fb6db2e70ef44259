"""`python -m support.xla.on_cpu SCRIPT ...` runs it with JAX's CPU for a GPU, on the recording driver.

NumPy does the work of each launch, for the few kernels that these scripts have.
"""

import ctypes
import os
import runpy
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import recording
from jax.interpreters import mlir

from drydock import _native
from drydock.launch.xla import primitive
from drydock.schema.model import fault_code


def _array(address, count, kind=ctypes.c_float):
    return np.ctypeslib.as_array((kind * count).from_address(address))


def _run(launch):
    assert launch.stream == 0x5000
    at, rows = [int.from_bytes(one, "little") for one in launch.parameters], launch.grid[0]
    if launch.symbol == "axpy":
        *count, factor = launch.parameters[3:-2]  # Triton folds a count of 1
        x, y, out = (_array(address, at[3] if count else 1) for address in at[:3])
        out[:] = x * struct.unpack("f", factor)[0] + y
    elif launch.symbol == "combine":
        _array(at[2], 16 * rows)[:] = _array(at[0], 16 * rows) + _array(at[1], 16 * rows)
    elif launch.symbol == "through_scratch":
        _array(at[1], 1024)[:] = 2 * _array(at[0], 1024)
    else:
        ids, (bias, scale, total) = _array(at[0], rows, ctypes.c_int64), (_array(one, 16) for one in at[2:5])
        found = _array(at[1], 512).reshape(32, 16)[ids % 32] * scale + bias + total
        _array(at[6], 16 * rows)[:] = np.where(ids[:, None] < 32, found, np.nan).ravel()
        if ids.max() >= 32:
            _array(at[5], 1, ctypes.c_int32)[0] = fault_code("tiny_model.py:20: an index is outside 0 to 31")


def _shim(folder):
    flags = [*os.environ["SHIM_FLAGS"].split("\n"), f"-I{jax.ffi.include_dir()}", "-shared", "-fPIC"]
    source, library = Path(__file__).with_name("shim.c"), Path(folder, "shim.so")
    subprocess.run(["cc", source, *flags, "-lcuda", "-o", library], check=True)
    return ctypes.CDLL(library)


def _register(shim):
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for is_capturable, name in primitive.TARGET_NAMES.items():
        for stage, capsule in _native.xla_handlers(is_capturable).items():
            (ctypes.c_void_p * 2).in_dll(shim, stage)[is_capturable] = pointer_of(capsule, None)
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(shim.capturable if is_capturable else shim.direct))
    mlir.register_lowering(primitive.call_p, primitive.lower, platform="cpu")
    jax.devices()
    assert list((ctypes.c_uint32 * 2).in_dll(shim, "traits")) == [0, 1]


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    driver = recording.Driver()
    driver.expose_memory()
    with tempfile.TemporaryDirectory() as scratch:
        _register(_shim(scratch))
    del sys.argv[0]
    with driver.on_launch(_run):
        runpy.run_path(sys.argv[0], run_name="__main__")
