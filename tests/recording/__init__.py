"""Recording drivers: strict stand-ins for libcuda.so.1 and libamdhip64.so that log launches and run nothing.

In the test:

    drivers = recording.build(folder)                  # once per folder; sanitize="address,undefined" or "thread"
    env = drivers.environment("sm_90,sm_80", log=log)  # or "gfx942"; also driver_version=, fail="cuInit:1:100"
    subprocess.run(command, env=env)
    (launch,) = recording.read_launches(log)           # read_log adds loads, stream-ordered memory and waits
    assert launch.parameters[3] == struct.pack("<i", 1001)

Equal launches are the same call to the GPU, by whichever API. `TensorMap.decode` opens a 128-byte parameter.

In the child, which can import this package and needs only the standard library for it:

    from recording.arrays import ExchangeArray         # also DLPackArray and InterfaceArray
    x = ExchangeArray(1024, "float32", device=0)
    driver = recording.Driver("cuda")                  # or "hip"; C programs include recording.h instead
    driver.fail("cuModuleLoadData", code=2); driver.live("modules"); driver.calls("cuLaunchKernelEx")
    recording.stock_jit.install()                      # before importing triton: its own JIT now launches here

Nothing has to be allocated or created first. The 2**40 addresses from `made_up_address(d)` are memory of device d,
and any number that is not the handle of a created stream is a stream of the current context.

Allocated memory has bytes, and copies and memsets run at once. `driver.memory(address, size)` gives those bytes. To run
launches too, call `driver.expose_memory()` first, and pass a function to `driver.on_launch`.

Work that is captured is logged only when its graph is launched, and on the stream that launches it.

A module must hold one kernel, only a cubin takes its parameters in a packed buffer, and devices have no peer access.
"""

from recording.arrays import made_up_address
from recording.control import Driver
from recording.libraries import Drivers, build
from recording.log import (
    Allocation,
    Attributes,
    Free,
    Launch,
    Load,
    Record,
    TensorMap,
    Unload,
    Wait,
    read_launches,
    read_log,
    text_hash,
)

__all__ = [
    "Allocation",
    "Attributes",
    "Driver",
    "Drivers",
    "Free",
    "Launch",
    "Load",
    "Record",
    "TensorMap",
    "Unload",
    "Wait",
    "build",
    "made_up_address",
    "read_launches",
    "read_log",
    "text_hash",
]
