"""serving.py SCRIPT BUNDLE: a cold start and GPU time, under the JIT and from a bundle. It needs an NVIDIA GPU.

Build the bundle with `--configs all`. A copy of it is tuned here.
"""

import ast
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

ROUNDS, CALLS = 15, 20


def load_script(path):
    """Runs the imports and all but the last statement, which is returned as a function: the call to time."""
    *set_up, call = ast.parse(Path(path).read_text()).body
    namespace = {"__name__": "__main__"}
    exec(compile(ast.Module(set_up, []), path, "exec"), namespace)
    code = compile(ast.Module([call], []), path, "exec")
    return lambda: exec(code, namespace)


def first_call(call):
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def gpu_time(call):
    """Of each kernel alone, so that the host's speed does not count: its launches, and microseconds a call."""
    import torch

    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
    kernels = (event for event in profile.key_averages() if event.self_device_time_total)
    return {event.key: (event.count, event.self_device_time_total / CALLS) for event in kernels}


def median_times(rounds):
    return {name: statistics.median(times[name][1] for times in rounds) for name in rounds[0]}


def measure_bundle(script, bundle):
    import drydock

    drydock.install(bundle, strict=True)
    return first_call(load_script(script))


def measure_jit(script, tuned):
    import drydock

    call = load_script(script)
    cold, samples = first_call(call), {"jit": [], "bundle": []}
    for _ in range(ROUNDS):
        for name, times in samples.items():
            with drydock.install(tuned, strict=True) if name == "bundle" else nullcontext():
                times.append(gpu_time(call))
    launched = {
        frozenset((name, count) for name, (count, _) in one.items()) for all_ in samples.values() for one in all_
    }
    if len(launched) > 1:
        sys.exit(f"The rounds did not launch the same kernels, so their times cannot be compared: {launched}")
    return cold, median_times(samples["jit"]), median_times(samples["bundle"])


def main(script, bundle):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TRITON_CACHE_DIR": f"{folder}/cache"}
        tuned = shutil.copy(bundle, folder)
        subprocess.run([sys.executable, "-m", "drydock", "tune", tuned, script], env=env, check=True)

        def in_child(function):
            command = [sys.executable, __file__, script, tuned, function.__name__]
            return json.loads(
                subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
            )

        served = in_child(measure_bundle)
        cold, jit, ours = in_child(measure_jit)
    for name in jit:
        print(f"{name[:56]:56} JIT {jit[name]:6.1f} us, bundle {ours[name]:6.1f} us")
    jit_us, bundle_us = sum(jit.values()), sum(ours.values())
    print(f"First call: JIT {cold:.2f} s, bundle {served:.3f} s, {cold / served:.0f} times faster")
    print(f"GPU time: JIT {jit_us:.1f} us, tuned bundle {bundle_us:.1f} us, ratio {bundle_us / jit_us:.3f}")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(globals()[sys.argv[3]](*sys.argv[1:3])))
    else:
        main(*sys.argv[1:])
