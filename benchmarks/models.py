"""Whole models beside eager torch, `torch.compile` and AOTInductor, each function at its example's sizes.

Each script and way is prepared in a process of its own, all at once. They are then timed one at a time.
With PROFILE=1, each one's log also gets its time in each kernel.
"""

import argparse
import fcntl
import gc
import json
import math
import os
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import drydock
from drydock import _native
from drydock.bundle import read_bundle
from drydock.schema import declaration
from drydock.serve.tune import tune
from drydock.views.inspect.costs import workspace_range

MODELS = Path(__file__).parents[1] / "tests/data/models"
WORKS, BY_HAND = (str(Path(__file__).with_name(name)) for name in ("model_works.py", "decode_by_hand.py"))
SAMPLES = ("bert", "llama", "mixed_block", "mlp", "resnet50", "top_p", "unet", "vit", "whisper")
INDUCTOR = {"compile": {}, "descent": {"coordinate_descent_tuning": True}, "autotune": {"max_autotune": True}}
PEERS = (*INDUCTOR, "aoti")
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


def peak_bytes(call, bundle, name):
    """Beyond weights, state and inputs. Each side's workspace counts: cuBLAS's, and an instance's for fixed sizes."""
    import torch

    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    peak = torch.cuda.max_memory_allocated() - before
    function = bundle and next(one for one in read_bundle(bundle).functions if one.name == name)
    least, most = workspace_range(function.plans) if function and function.model else (0, 0)
    return peak + most if least == most else None


def print_profile(call, folder):
    """The GPU's time in each kernel of a call. One that starts early counts from the end of the one before."""
    from torch.profiler import DeviceType, ProfilerActivity, profile

    with alone(folder), profile(activities=[ProfilerActivity.CUDA]) as profiler:
        median_microseconds(call)
    times, last_end = defaultdict(list), 0
    for event in sorted(profiler.events(), key=lambda event: event.time_range.end):
        if event.device_type == DeviceType.CUDA:
            times[event.name].append(event.time_range.end - max(event.time_range.start, last_end))
            last_end = event.time_range.end
    for name, each in sorted(times.items(), key=lambda item: -sum(item[1])):
        count, taken = len(each) / (WARM_UP + CALLS), sum(each) / (WARM_UP + CALLS)
        print(f"{taken:9.1f} us {count:5.0f} x {taken / count:7.1f}  {name[:100]}")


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


@cache
def loaded(bundle, weights):
    """A model's functions share its state, as they do in torch."""
    return drydock.load(bundle, weights=weights)


def prepare(way, bundle, folder, fn, args, kwargs, name, weights):
    import torch

    if bundle:
        return loaded(bundle, weights or (fn if isinstance(fn, torch.nn.Module) else None))[name]
    if way == "aoti":
        return exported(fn, args, kwargs, folder / f"{os.getpid()}{name}.pt2")
    return fn if way == "eager" else torch.compile(fn, dynamic=False, options=INDUCTOR[way])


def tuned(folder, label, bundle, script, arguments):
    with alone(folder):
        start = time.perf_counter()
        tune(Path(bundle), Path(script), arguments, path := folder / f"{label}.tuned.dock", drop_losers=False)
        print(f"Tuning took {time.perf_counter() - start:.1f} s.")
    return path


def checked_calls(way, bundle, folder, declared):
    calls = {}
    for fn, args, kwargs, _, name, weights in declared:
        try:
            call = partial(prepare(way, bundle, folder, fn, args, kwargs or {}, name, weights), *args, **kwargs or {})
            if not (error := relative_error(call(), fn(*args, **kwargs or {}))) <= MOST_ERROR:
                raise ValueError(f"its result is {error:.2g} from eager's")
            calls[name] = call
        except Exception:
            traceback.print_exc()
    return calls


def record(path, calls, bundle):
    rows = {}
    for name, call in calls.items():
        rows[name] = {"call": median_microseconds(call), "bytes": peak_bytes(call, bundle, name)}
        try:
            rows[name] |= {} if bundle else {"graph": median_microseconds(replayed(call))}
        except RuntimeError:
            traceback.print_exc()
        path.write_text(json.dumps(rows))


def measure(folder, label, way, bundle, script, *arguments):
    """In a child. It says that it is ready, and times when it is told to. Drydock's child times eager torch too."""
    import torch
    from torch._inductor.runtime.benchmarking import benchmarker

    def benchmark_gpu(call, *args, stock=benchmarker.benchmark_gpu, **kwargs):
        call()  # it may compile, which need not keep the others waiting
        with alone(folder):
            return stock(call, *args, **kwargs)

    benchmarker.benchmark_gpu = benchmark_gpu
    declared = []
    declaration.listeners.append(lambda *parts: declared.append(parts))
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")
    declaration.listeners.clear()
    bundles = {way: bundle}
    if way == "tuned":
        bundles = {"drydock": bundle, way: tuned(folder, label, bundle, script, arguments)}
        gc.collect()
        torch.cuda.empty_cache()
    if bundle:
        bundles["eager"] = ""
    torch.set_grad_enabled(False)
    calls = {one: checked_calls(one, path, folder, declared) for one, path in bundles.items()}
    (folder / f"{label}.{way}.ready").touch()
    while any(calls.values()) and not (folder / "go").exists():
        time.sleep(0.2)
    for one, path in bundles.items():
        with alone(folder):
            record(folder / f"{label}.{one}.json", calls[one], path)
    # The profiler slows every later launch of its process.
    for call in calls[way].values() if os.environ.get("PROFILE") else ():
        print_profile(call, folder)


def bundle_for(folder, label, command, configs="first"):
    path, (script, *arguments) = folder / f"{label}.dock", command
    if not path.exists():
        flags = ("-o", path, "--target", _native.present_target()[0], "--no-data", "--configs", configs)
        build = [sys.executable, "-m", "drydock", "build", script, *flags, "--", *arguments]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    return path


def rows_of(folder, label, ways):
    files = {way: folder / f"{label}.{way}.json" for way in ("drydock", *ways)}
    return {way: json.loads(path.read_text()) if path.exists() else {} for way, path in files.items()}


def report_memory(folder, labels, ways):
    print(f"{'MB beyond weights and state':28}", *(f"{way:>9}" for way in ("drydock", *ways)))
    for label in labels:
        found = rows_of(folder, label, ways)
        for name in found["drydock"]:
            peaks = (rows.get(name, {}).get("bytes") for rows in found.values())
            print(f"{f'{label} {name}':28}", *(f"{'-':>9}" if one is None else f"{one / 1e6:9.2f}" for one in peaks))


def report_decode(folder, bundle, ours):
    done = subprocess.run([sys.executable, BY_HAND, bundle], check=True, stdout=subprocess.PIPE)
    own = rows_of(folder, "work:decode", [ours])[ours].get("run", {}).get("call", math.nan)
    for peer, taken in json.loads(done.stdout).items():
        print(f"work:decode takes {own / taken:.2f} of {peer}, which is {taken:.0f} us.")


def report(folder, labels, ours, ways):
    """The ratio is that of the last of `ours`. The first of `ways` is eager torch."""
    headings = (*ours, *(heading for way in ways for heading in (way, "+ graph")), "of best")
    print(f"{'us':28}", *(f"{heading:>9}" for heading in headings))
    is_whole = True
    for label in labels:
        found = rows_of(folder, label, (*ours, *ways))
        is_whole &= bool(found["drydock"])
        for name in dict.fromkeys(name for rows in found.values() for name in rows):
            own = [found[way].get(name, {}).get("call") for way in ours]
            times = [found[way].get(name, {}).get(kind) for way in ways for kind in ("call", "graph")]
            ratio = f"{own[-1] / min(filter(None, times)):.2f}" if own[-1] and any(times) else "-"
            # Eager torch is always timed, so it must not hide the failure of every peer that was asked for.
            is_whole &= ratio != "-" and any(name in found[way] for way in ways[1:] or ways)
            cells = (f"{one:9.0f}" if one else f"{'-':>9}" for one in (*own, *times))
            print(f"{f'{label} {name}':28}", *cells, f"{ratio:>9}")
    return is_whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", default=SAMPLES, help="a sample, work:NAME, or a path with arguments")
    parser.add_argument("--ways", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--bundles", type=Path, help="where bundles are kept between runs")
    parser.add_argument("--tune", action="store_true", help="build every config, and time each bundle tuned as well")
    parser.add_argument("--wait", type=float, default=900, help="seconds, after which what is not ready is left out")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp())
    commands = {}
    for script, *arguments in map(shlex.split, options.scripts):
        if script.startswith("work:"):
            commands[script] = [WORKS, script.removeprefix("work:")]
        else:
            path = MODELS / f"{script}.py" if script in SAMPLES else Path(script)
            commands["-".join([path.stem, *arguments])] = [str(path), *arguments]
    deadline, kept = time.time() + options.wait, options.bundles or folder
    ours, configs = (("drydock", "tuned"), "all") if options.tune else (("drydock",), "first")

    def start(label, way):
        bundle = bundle_for(kept, label, commands[label], configs) if way in ours else ""
        caches = {"TORCHINDUCTOR_CACHE_DIR": str(folder / label / way), "TORCHINDUCTOR_COMPILE_THREADS": "3"}
        command = [sys.executable, __file__, "--child", folder, label, way, bundle, *commands[label]]
        with open(folder / f"{label}.{way}.log", "w") as log:
            child = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | caches)
        while child.poll() is None and not (folder / f"{label}.{way}.ready").exists():
            child.kill() if time.time() > deadline else time.sleep(0.2)
        return child

    pairs = [(label, way) for label in commands for way in (ours[-1], *options.ways)]
    with ThreadPoolExecutor(len(pairs) + 1) as pool:
        by_hand = "work:decode" in commands and pool.submit(bundle_for, kept, "by_hand", [BY_HAND])
        started = [pool.submit(start, *pair) for pair in pairs]
    (folder / "go").touch()
    print(f"Timing. The logs and each way's times are in {folder}.", flush=True)
    for one in started:
        print(one.exception(), file=sys.stderr) if one.exception() else one.result().wait()
    peers = ("eager", *options.ways)
    is_whole = report(folder, commands, ours, peers)
    report_memory(folder, commands, peers)
    if by_hand and not by_hand.exception():
        report_decode(folder, by_hand.result(), ours[-1])
    sys.exit(not is_whole)


if __name__ == "__main__":
    measure(Path(sys.argv[2]), *sys.argv[3:]) if sys.argv[1:2] == ["--child"] else main()
