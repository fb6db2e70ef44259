"""What the GPU benchmarks share: bundles that may have been built on another machine, and paths timed in turns."""

import argparse
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

import drydock

ROUNDS = 61


def bundle_for(description, name, script, **options):
    """Reads the command line. The bundle is built unless its folder has it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, help="where the bundle is kept between runs")
    parser.add_argument("--build-only", action="store_true", help="build it there and stop, which needs no GPU")
    arguments = parser.parse_args()
    if arguments.build_only and not arguments.folder:
        parser.error("--build-only needs a folder")
    path = (arguments.folder or Path(_scratch.name)) / f"{name}.dock"
    if arguments.build_only or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        drydock.build(script, path, strip=True, **options)
    if arguments.build_only:
        sys.exit()
    return path


_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def prepared(makers):
    """Calls each. One that fails is reported and left out, so that the others are still measured."""
    made = {}
    for name, make in makers.items():
        try:
            made[name] = make()
        except Exception:
            print(f"{name} is left out:\n{traceback.format_exc()}", file=sys.stderr)
    return made


def host_seconds(burst):
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    burst()
    return time.perf_counter() - start


def medians(paths, measure=host_seconds):
    samples = {name: [] for name in paths}
    for _ in range(ROUNDS):
        for name, path in paths.items():
            samples[name].append(measure(path))
    return {name: statistics.median(times) for name, times in samples.items()}


def report(microseconds, ratios):
    """Each ratio is (path, peer, the most that it should be or None). Exits with 1 if a path is missing."""
    import torch
    import triton

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}")
    for name, taken in microseconds.items():
        print(f"{name:36}{taken:10.2f} us")
    for name, peer, most in ratios:
        if name in microseconds and peer in microseconds:
            ratio = microseconds[name] / microseconds[peer]
            verdict = f"  {'meets' if ratio <= most else 'MISSES'} {most:.3g}" if most else ""
            print(f"{f'{name} / {peer}':72}{ratio:7.3f}{verdict}")
    sys.exit(any(name not in microseconds for ratio in ratios for name in ratio[:2]))
