"""serving.py SCRIPT BUNDLE: the first call and GPU time, under the JIT and from a bundle. It needs an NVIDIA GPU.

Build the bundle with `--configs all`. A copy of it is tuned here. The JIT starts first with an empty cache, and then
with what that run left: binaries, and autotune results if the script has Triton keep them.
"""

import ast
import gc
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

ROUNDS, CALLS, STARTS = 15, 20, 3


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

    os.environ["TRITON_CACHE_DIR"] = f"{bundle}.cache"  # a server that has never compiled
    drydock.install(bundle, strict=True)
    return first_call(load_script(script))


def measure_warm_jit(script, _):
    return first_call(load_script(script))


def measure_jit(script, tuned):
    """The JIT runs twice in each round: with the configs that it chose, and with those that `tune` did."""
    from triton.runtime.autotuner import Autotuner

    import drydock

    call = load_script(script)
    cold, samples = first_call(call), {"jit": [], "same configs": [], "bundle": []}
    tuners = [found for found in gc.get_objects() if issubclass(type(found), Autotuner) and found.cache]
    caches = {"jit": [tuner.cache for tuner in tuners], "bundle": [{} for _ in tuners]}
    with drydock.install(tuned, strict=True):
        call()
    caches["same configs"] = [dict.fromkeys(tuner.cache, tuner.best_config) for tuner in tuners]
    for tuner in tuners:
        for key, config in tuner.cache.items():
            print(f"{tuner.base_fn.__name__}: JIT {config}; bundle {tuner.best_config}; for {key}", file=sys.stderr)
    for _ in range(ROUNDS):
        for name, times in samples.items():
            for tuner, cache in zip(tuners, caches[name], strict=True):
                tuner.cache = cache
            with drydock.install(tuned, strict=True) if name == "bundle" else nullcontext():
                times.append(gpu_time(call))
    launched = {
        frozenset((name, count) for name, (count, _) in one.items()) for all_ in samples.values() for one in all_
    }
    if len(launched) > 1:
        sys.exit(f"The rounds did not launch the same kernels, so their times cannot be compared: {launched}")
    return cold, *map(median_times, samples.values())


def main(script, bundle):
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TRITON_CACHE_DIR": f"{folder}/cache"}
        tuned = shutil.copy(bundle, folder)
        subprocess.run([sys.executable, "-m", "drydock", "tune", tuned, script], env=env, check=True)

        def in_child(function):
            command = [sys.executable, __file__, "--child", function.__name__, script, tuned]
            return json.loads(
                subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
            )

        cold, *times = in_child(measure_jit)
        starts = [(in_child(measure_warm_jit), in_child(measure_bundle)) for _ in range(STARTS)]
        keeps_results = any(Path(folder).rglob("*.autotune.json"))
    print(f"{'GPU time in us':56} {'JIT':>8} {'JIT, same configs':>18} {'bundle':>8}")
    for name in times[0]:
        print(f"{name[:56]:56} {times[0][name]:8.1f} {times[1][name]:18.1f} {times[2][name]:8.1f}")
    jit, same, ours = (sum(kernels.values()) for kernels in times)
    print(f"{'In all':56} {jit:8.1f} {same:18.1f} {ours:8.1f}")
    print(f"The bundle takes {ours / jit:.3f} of the JIT's GPU time, and {ours / same:.3f} under the same configs")
    warm, served = map(statistics.median, zip(*starts, strict=True))
    print(f"The first call takes {served:.3f} s from the bundle")
    for cache, taken in (("an empty cache", cold), ("a warm cache" + " and autotune results" * keeps_results, warm)):
        print(f"That is {served / taken:.3f} of the JIT's {taken:.3f} s with {cache}")


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        main(*sys.argv[1:])
