"""GPU time before and after following each kind of advice. It needs an NVIDIA GPU, and fails unless each time falls."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import drydock

SCRIPT = Path(__file__).with_name("pairs.py")
LAUNCHES, ROUNDS = 4, 15
MOST = 0.97  # of the time before


def bundles_in(folder, targets=()):
    """Only the last pair needs fallbacks, which would triple the time to build the others."""
    paths = {False: folder / "advice.dock", True: folder / "advice_fallback.dock"}
    for has_fallbacks, path in paths.items():
        if not path.exists():
            args = ["fallback"] * has_fallbacks
            drydock.build(SCRIPT, path, targets=targets, args=args, exact_only=not has_fallbacks, strip=True)
    return paths


def captured(launch):
    import torch

    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            launch()
    return graph


def microseconds(graph):
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # so that the GPU is busy, and its cache the same, when the timed one is queued
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1e3 / LAUNCHES


def times_of(sides, bundle):
    """Each side's best time, since other work on the GPU only adds. Their results must agree, to TF32's rounding."""
    graphs = [captured(partial(launch, bundle)) for _, launch in sides]
    samples = [list(map(microseconds, graphs)) for _ in range(ROUNDS)]
    before, after = (out.float() for out, _ in sides)
    assert (before - after).abs().max() <= 5e-3 * before.abs().max()
    return map(min, zip(*samples, strict=True))


def measure(paths):
    import pairs
    import torch

    print(f"{torch.cuda.get_device_name():28}{'before, us':>12}{'after, us':>12}")
    bundles, ratios = {key: drydock.load(path) for key, path in paths.items()}, []
    for name, pair in pairs.PAIRS.items():
        sides = [make(pairs.case_of(name, side)) for side, make in pair.items()]
        before, after = times_of(sides, bundles[name == "fallback"])
        ratios.append(after / before)
        print(
            f"{name:28}{before:12.1f}{after:12.1f}{before / after:8.2f}x{'  NO GAIN' * (ratios[-1] > MOST)}", flush=True
        )
    return max(ratios) <= MOST


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="where the bundles are kept between runs")
    parser.add_argument("--build-only", metavar="TARGET", help="build them there and stop, which needs no GPU")
    arguments = parser.parse_args()
    if arguments.build_only and not arguments.folder:
        parser.error("--build-only needs a folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        paths = bundles_in(folder, arguments.build_only or ())
        sys.exit(not (arguments.build_only or measure(paths)))


if __name__ == "__main__":
    main()
