"""`drydock verify` or `tune` with no GPU: torch computes on the CPU, and what reaches the driver is interpreted.

That covers the instance, its weights, its graphs and the packing of parameters. The driver knows no bounds.
"""

import struct
import sys

import torch
from recording.arrays import lend_as_gpu_memory
from recording.control import Driver
from recording.log import text_hash
from support import interpreter
from support.oracle.launcher import Interpreter, fixed_by, interpret
from support.oracle.scripts import interpret_own_kernels

from drydock import cli
from drydock.bundle import read_bundle
from drydock.bundle.binary import read_binary
from drydock.capture import fake_gpu
from drydock.schema.kernel import GuardKind, Source
from drydock.schema.target import any_target
from drydock.serve.models.gpu import GpuLauncher

_REACH = 2**40
_FLOATS = {"fp32": "<f", "fp64": "<d"}


def _typed(guard, parameter):
    if guard.kind == GuardKind.CONSTANT:
        return fixed_by(guard)
    number = int.from_bytes(parameter, "little", signed=guard.dtype.startswith("i"))
    if guard.kind == GuardKind.POINTER:
        return interpreter.Pointer(number, guard.dtype, number - _REACH, number + _REACH)
    is_float = guard.kind == GuardKind.FLOAT
    return interpreter.Number(struct.unpack(_FLOATS[guard.dtype], parameter)[0] if is_float else number, guard.dtype)


def launch_from(path):
    """Tuples and descriptors are not read."""
    variants = {
        (variant.contract.symbol, text_hash(read_binary(variant.binary.read()).text)): (kernel, variant)
        for kernel in read_bundle(path).kernels
        for variant in kernel.variants
    }

    def launch(recorded):
        kernel, variant = variants[recorded.symbol, recorded.text_hash]
        pairs = zip(variant.contract.params, recorded.parameters, strict=True)
        given = {param.guard: data for param, data in pairs if param.source == Source.ARGUMENT}
        interpret(kernel, recorded.grid, [_typed(guard, given.get(at)) for at, guard in enumerate(variant.guards)])

    return launch


def fewest_programs(launcher, choice, run, restore):
    """In place of a clock."""
    restore()
    for launch in choice:
        launcher.launch(launch, run)
    return 1e-3 * choice[-1].grid[0]


def fewest_programs_in_all(launcher, calls, run, restore):
    return [1e-3 * sum(launch.grid[0] for launch in call) for call in calls]


def main():
    (driver := Driver()).expose_memory()
    driver.use_device(0)
    fake_gpu.install(target := any_target("sm_90"), True)
    interpret_own_kernels(target)
    lend_as_gpu_memory(torch.Tensor)
    del torch._C._dynamo.guards._empty_strided_cuda
    GpuLauncher.affords = lambda launcher, call, example: Interpreter(100).affords(call, example)
    GpuLauncher.milliseconds = fewest_programs
    GpuLauncher.call_milliseconds = fewest_programs_in_all
    with driver.on_launch(launch_from(sys.argv[2])):
        try:
            cli.main()
        except SystemExit as ended:
            return ended.code


sys.exit(main())
