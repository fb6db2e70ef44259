"""build.py [efficiency] [growth]: the speed of a build beside a serial `triton.compile` loop, and how it scales.

It needs no GPU, and uses caches of its own. The compile phase lasts from the script's first launch until its last
variant is compiled. The loop is timed from its second compile, so it pays for neither imports nor hashing Triton.
The same loop spread over a bare process pool shows what the machine's cores allow.
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from cpu_time import adopt_orphans, cpu_seconds, reap_orphans

SCRIPT = Path(__file__).with_name("build_kernels.py")


def code_of(binaries):
    """A digest of the machine code, which shows that both sides did the same work."""
    from drydock.bundle.binary import read_binary

    return hashlib.sha256(b"".join(sorted(read_binary(binary).text for binary in binaries))).hexdigest()


def compile_one(variant):
    import build_kernels
    import triton
    from triton.backends.compiler import GPUTarget

    name, dtype, constants = variant
    types = {"x": f"*{dtype}", "out": f"*{dtype}", "n": "i32"} | dict.fromkeys(constants, "constexpr")
    hints = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    source = triton.compiler.ASTSource(getattr(build_kernels, name), types, constants, hints)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


def triton_loop(count, folder, jobs):
    import build_kernels

    variants = [(kernel.__name__, *rest) for kernel, *rest in build_kernels.variants(count)]
    compile_one(("softmax", "fp32", {"BLOCK": 128, "SCALE": 1.0}))
    began, cpu = time.time(), cpu_seconds()
    if jobs == 1:
        binaries = list(map(compile_one, variants))
    else:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
            binaries = list(pool.map(compile_one, variants))
    return {"phase": time.time() - began, "cpu": cpu_seconds() - cpu, "code": code_of(binaries)}


def drydock_build(count, folder, jobs):
    from drydock.builder.api import build_contents
    from drydock.bundle import write_bundle
    from drydock.jobs.request import BuildOptions

    adopt_orphans()
    began, mark, bundle, steps = time.time(), folder / "began", folder / "kernels.dock", []
    options = BuildOptions(SCRIPT, targets=["sm_90"], jobs=jobs, args=[str(count), str(mark)], exact_only=True)
    built = build_contents(options, SimpleNamespace(note=print, progress=lambda *_: steps.append(time.time())))
    write_bundle(bundle, built.contents)
    ended, launched = time.time(), float(mark.read_text())
    reap_orphans()
    found = {"phase": steps[-1] - launched, "written": ended - launched, "whole": ended - began, "cpu": cpu_seconds()}
    for name, who in (("builder", resource.RUSAGE_SELF), ("capture", resource.RUSAGE_CHILDREN)):
        found[name] = resource.getrusage(who).ru_maxrss / 1024
    binaries = [variant.binary.read() for kernel in built.contents.kernels for variant in kernel.variants]
    found |= {"code": code_of(binaries), "bundle": hashlib.sha256(bundle.read_bytes()).hexdigest()}
    return found | {"compiled": built.counts.compiled}


SIDES = {"triton": triton_loop, "drydock": drydock_build}


def measure(side, count, folder, jobs):
    """In a new process, with the caches in the folder."""
    caches = {"TRITON_CACHE_DIR": f"{folder}/triton-cache", "DRYDOCK_CACHE_DIR": f"{folder}/drydock-cache"}
    command = [sys.executable, __file__, "--side", side, folder, "--variants", str(count), "-j", str(jobs)]
    done = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def describe(build):
    times = "compile phase {phase:.2f}, until written {written:.2f}, with imports {whole:.2f}, CPU in all {cpu:.2f}"
    return f"{build['compiled']} compiled, {times.format_map(build)}"


def efficiency(options):
    count, jobs, rounds = options.variants, options.jobs, []
    print(f"{count} variants on {jobs} cores, in seconds")
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
            print(f"build: {describe(cold := measure('drydock', count, folder, jobs))}")
            serial = measure("triton", count, folder, 1)
            is_same = serial["code"] == cold["code"]
            print(f"serial loop: {serial['phase']:.2f}, CPU {serial['cpu']:.2f}; the same machine code: {is_same}")
            ideal = serial["phase"] / jobs
            rounds.append(ideal / cold["phase"])
            print(f"efficiency: {rounds[-1]:.0%}, or until written {ideal / cold['written']:.0%}")
            if "pool" not in options.skip:
                pool = measure("triton", count, other, jobs)
                print(f"bare pool: {pool['phase']:.2f}, CPU {pool['cpu']:.2f}, efficiency {ideal / pool['phase']:.0%}")
            if "rebuild" not in options.skip:
                warm = measure("drydock", count, folder, jobs)
                print(f"rebuild: {describe(warm)}; the same bundle: {warm['bundle'] == cold['bundle']}")
    print(f"Parallel efficiency, the median of {len(rounds)}: {statistics.median(rounds):.0%}")


def growth(options):
    """Growth is linear if both steps cost the same for each variant that they add."""
    names = {"phase": "compile phase, s", "cpu": "CPU, s", "builder": "builder, MiB", "capture": "capture, MiB"}
    print(f"{'variants':22}" + "".join(f"{label:>18}" for label in names.values()))
    last = None
    for count in (100, 550, 1000):
        with tempfile.TemporaryDirectory() as folder:
            found = measure("drydock", count, folder, options.jobs)
        if last:
            steps = ((found[name] - last[1][name]) / (count - last[0]) * 100 for name in names)
            print(f"{'  for each 100 more':22}" + "".join(f"{step:18.2f}" for step in steps))
        print(f"{count:<22}" + "".join(f"{found[name]:18.2f}" for name in names))
        last = count, found


def main():
    measures = {"efficiency": efficiency, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help="efficiency or growth; by default both")
    parser.add_argument("--variants", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip", action="append", choices=["pool", "rebuild"], default=[])
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.measures) - measures.keys():
        parser.error(f"no such measure: {', '.join(unknown)}")
    sys.stdout.reconfigure(line_buffering=True)
    if options.side:
        print(json.dumps(SIDES[options.side[0]](options.variants, Path(options.side[1]), options.jobs)))
        return
    for name in options.measures or measures:
        measures[name](options)


if __name__ == "__main__":
    main()
