"""Whole models beside eager torch, `torch.compile` and AOTInductor, each function at its example's sizes.

Each script and way is prepared in a process of its own, all at once. They are then timed one at a time.
With PROFILE=1, each one's log also gets its time in each kernel.
"""

import argparse
import fcntl
import json
import os
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import drydock
from drydock import _native
from drydock.schema import declaration

MODELS = Path(__file__).parents[1] / "tests/data/models"
SAMPLES = ("bert", "llama", "mixed_block", "mlp", "resnet50", "top_p", "unet", "vit", "whisper")
INDUCTOR = {"compile": {}, "descent": {"coordinate_descent_tuning": True}, "autotune": {"max_autotune": True}}
PEERS = ("eager", *INDUCTOR, "aoti")
WARM_UP, CALLS = 10, 50
MOST_ERROR = 0.1  # relative to eager's result. `drydock verify` is the strict check


@contextmanager
def alone(folder):
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def median_microseconds(call):
    import torch

    samples = []
    for _ in range(WARM_UP + CALLS):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[WARM_UP:]) * 1e6


def replayed(call):
    import torch

    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    return graph.replay


def print_profile(call):
    """The GPU's time in each kernel of a call."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        median_microseconds(call)
    for event in sorted(profiler.key_averages(), key=lambda event: -event.device_time_total):
        count, taken = event.count / (WARM_UP + CALLS), event.device_time_total / (WARM_UP + CALLS)
        print(f"{taken:9.1f} us {count:5.0f} x {event.device_time:7.1f}  {event.key[:100]}") if taken else None


def relative_error(result, expected):
    from torch.utils._pytree import tree_leaves

    pairs = zip(tree_leaves(result), tree_leaves(expected), strict=True)
    return max(
        float((one - other).float().norm() / other.float().norm()) for one, other in pairs if other.is_floating_point()
    )


def exported(fn, args, kwargs, path):
    import torch

    class Wrapper(torch.nn.Module):
        def forward(self, *args, **kwargs):
            return fn(*args, **kwargs)

    program = torch.export.export(fn if isinstance(fn, torch.nn.Module) else Wrapper(), tuple(args), kwargs)
    package = torch._inductor.aoti_compile_and_package(program, package_path=str(path))
    return torch._inductor.aoti_load_package(package, run_single_threaded=True)


def prepare(way, bundle, folder, fn, args, kwargs, name, weights):
    import torch

    if way == "drydock":
        return drydock.load(bundle, weights=weights or (fn if isinstance(fn, torch.nn.Module) else None))[name]
    if way == "aoti":
        return exported(fn, args, kwargs, folder / f"{os.getpid()}{name}.pt2")
    return fn if way == "eager" else torch.compile(fn, dynamic=False, options=INDUCTOR[way])


def measure(folder, label, way, bundle, script, *arguments):
    """In a child. It says that it is ready, and times when it is told to."""
    import torch
    from torch._inductor.runtime.benchmarking import benchmarker

    benchmarker.benchmark_gpu = alone(folder)(benchmarker.benchmark_gpu)
    declared, calls, rows = [], {}, {}
    declaration.listeners.append(lambda *parts: declared.append(parts))
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")
    torch.set_grad_enabled(False)
    for fn, args, kwargs, _, name, weights in declared:
        try:
            call = partial(prepare(way, bundle, folder, fn, args, kwargs or {}, name, weights), *args, **kwargs or {})
            if not (error := relative_error(call(), fn(*args, **kwargs or {}))) <= MOST_ERROR:
                raise ValueError(f"its result is {error:.2g} from eager's")
            calls[name] = call
        except Exception:
            traceback.print_exc()
    (folder / f"{label}.{way}.ready").touch()
    while not (folder / "go").exists():
        time.sleep(0.2)
    with alone(folder):
        for name, call in calls.items():
            rows[name] = {"call": median_microseconds(call)}
            if os.environ.get("PROFILE"):
                print_profile(call)
            try:
                rows[name] |= {} if way == "drydock" else {"graph": median_microseconds(replayed(call))}
            except RuntimeError:
                traceback.print_exc()
            (folder / f"{label}.{way}.json").write_text(json.dumps(rows))


def bundle_for(folder, label, command, tune):
    path, (script, *arguments) = folder / f"{label}.dock", command
    if not path.exists():
        target = ("--target", _native.present_target()[0])
        built = folder / f"{label}.untuned.dock" if tune else path
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        configs = ("--no-data", "--configs", "all" if tune else "first")
        run([sys.executable, "-m", "drydock", "build", script, "-o", built, *target, *configs, "--", *arguments])
        if tune:
            with alone(folder):
                run([sys.executable, "-m", "drydock", "tune", built, script, "-o", path, "--", *arguments])
    return path


def report(folder, labels, ways):
    print(f"{'us':28}{'drydock':>10}", *(f"{way:>10}{'+ graph':>10}" for way in ways), f"{'of best':>10}")
    is_whole = True
    for label in labels:
        files = {way: folder / f"{label}.{way}.json" for way in ("drydock", *ways)}
        found = {way: json.loads(path.read_text()) if path.exists() else {} for way, path in files.items()}
        is_whole &= bool(found["drydock"])
        for name in dict.fromkeys(name for rows in found.values() for name in rows):
            ours = found["drydock"].get(name, {}).get("call")
            times = [found[way].get(name, {}).get(kind) for way in ways for kind in ("call", "graph")]
            ratio = f"{ours / min(filter(None, times)):.2f}" if ours and any(times) else "-"
            is_whole &= ratio != "-"
            print(
                f"{f'{label} {name}':28}",
                *(f"{one:9.0f}" if one else f"{'-':>9}" for one in (ours, *times)),
                f"{ratio:>9}",
            )
    return is_whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", default=SAMPLES, help="a sample, work:NAME, or a path with arguments")
    parser.add_argument("--ways", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--bundles", type=Path, help="where bundles are kept between runs")
    parser.add_argument("--tune", action="store_true", help="run `drydock tune` on each new bundle")
    parser.add_argument("--wait", type=float, default=900, help="seconds, after which what is not ready is left out")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp())
    commands = {}
    for script, *arguments in map(shlex.split, options.scripts):
        if script.startswith("work:"):
            commands[script] = [str(Path(__file__).with_name("model_works.py")), script.removeprefix("work:")]
        else:
            path = MODELS / f"{script}.py" if script in SAMPLES else Path(script)
            commands["-".join([path.stem, *arguments])] = [str(path), *arguments]
    deadline = time.time() + options.wait

    def start(label, way):
        bundle = bundle_for(options.bundles or folder, label, commands[label], options.tune) if way == "drydock" else ""
        caches = {"TORCHINDUCTOR_CACHE_DIR": str(folder / label / way), "TORCHINDUCTOR_COMPILE_THREADS": "3"}
        command = [sys.executable, __file__, "--child", folder, label, way, bundle, *commands[label]]
        with open(folder / f"{label}.{way}.log", "w") as log:
            child = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | caches)
        while child.poll() is None and not (folder / f"{label}.{way}.ready").exists():
            child.kill() if time.time() > deadline else time.sleep(0.2)
        return child

    pairs = [(label, way) for label in commands for way in ("drydock", *options.ways)]
    with ThreadPoolExecutor(len(pairs)) as pool:
        children = list(pool.map(lambda pair: start(*pair), pairs))
    (folder / "go").touch()
    for child in children:
        child.wait()
    is_whole = report(folder, commands, options.ways)
    print(f"The logs are in {folder}.")
    sys.exit(not is_whole)


if __name__ == "__main__":
    measure(Path(sys.argv[2]), *sys.argv[3:]) if sys.argv[1:2] == ["--child"] else main()
