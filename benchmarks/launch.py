"""Host time of one launch of a vector add, by each path, interleaved in one run. It needs an NVIDIA GPU."""

import ctypes
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import triton
from launch_kernels import add, tuned_add

import drydock

HERE = Path(__file__).parent
BURST, ROUNDS = 500, 61  # a burst is short enough that the driver's queue never fills


def native_paths(folder, bundle):
    runtime, library = HERE.parent / "runtime", folder / "native.so"
    includes = [f"-I{runtime}/include", f"-I{Path(triton.__file__).parent}/backends/nvidia/include"]
    sources = [HERE / "launch_native.c", *runtime.glob("src/*.c")]
    subprocess.run(["cc", "-O2", "-fPIC", "-shared", "-Wl,-Bsymbolic", *includes, *sources, "-o", library], check=True)
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    native = ctypes.CDLL(str(library))
    assert not native.prepare(bytes(bundle))
    return native


def paths(folder):
    x, y, out = torch.rand(3, 1024, device="cuda")
    bundle = drydock.build(HERE / "launch_kernels.py", folder / "launch.dock")
    kernels, native = drydock.load(bundle), native_paths(folder, bundle)
    pointers = [ctypes.c_uint64(tensor.data_ptr()) for tensor in (x, y, out)]

    def from_c(function):
        def burst():
            assert not function(BURST, *pointers)

        return burst

    def fixed(kernel):
        def burst():
            for _ in range(BURST):
                kernel[(1,)](x, y, out, 1024, BLOCK=1024)

        return burst

    def tuned(kernel):
        def burst():
            for _ in range(BURST):
                kernel[lambda meta: (-(-1024 // meta["BLOCK"]),)](x, y, out, 1024)

        return burst

    def installed(burst):
        with drydock.install(bundle, strict=True):
            patches = [(owner, owner.run) for owner in (triton.JITFunction, triton.runtime.Autotuner)]

        def served_burst():  # installing anew would load the kernels anew, which is no part of a launch
            stock = [(owner, owner.run) for owner, _ in patches]
            for owner, run in patches:
                owner.run = run
            burst()
            for owner, run in stock:
                owner.run = run

        return served_burst

    # Each with the peer that it is held against.
    bursts = {
        "C, bare cuLaunchKernelEx": (from_c(native.bare_driver), None),
        "C, drydock_launch": (from_c(native.runtime), "C, bare cuLaunchKernelEx"),
        "Python, Triton JIT": (fixed(add), None),
        "Python, drydock.load": (fixed(kernels.add), "Python, Triton JIT"),
        "Python, drydock.install": (installed(fixed(add)), "Python, Triton JIT"),
        "Autotuned, Triton JIT": (tuned(tuned_add), None),
        "Autotuned, drydock.load": (tuned(kernels.tuned_add), "Autotuned, Triton JIT"),
        "Autotuned, drydock.install": (installed(tuned(tuned_add)), "Autotuned, Triton JIT"),
    }
    for burst, _ in bursts.values():
        out.zero_()
        burst()
        assert torch.equal(out, x + y)
    return bursts


def main():
    with tempfile.TemporaryDirectory() as folder:
        bursts = paths(Path(folder))
    times = {name: [] for name in bursts}
    for _ in range(ROUNDS):
        for name, (burst, _) in bursts.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            burst()
            times[name].append((time.perf_counter() - start) / BURST * 1e6)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    floor = next(iter(medians.values()))
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}")
    print(f"{'path':28}{'us':>8}{'x floor':>10}{'x peer':>9}")
    for name, (_, peer) in bursts.items():
        against = f"{medians[name] / medians[peer]:9.2f}" if peer else ""
        print(f"{name:28}{medians[name]:8.2f}{medians[name] / floor:10.2f}{against}")


if __name__ == "__main__":
    main()
