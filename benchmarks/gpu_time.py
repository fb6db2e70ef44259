"""GPU time of four kernels, by the JIT and from a bundle, interleaved in one run. It needs an NVIDIA GPU."""

from functools import partial
from pathlib import Path

from side_by_side import bundle_for, medians, prepared, report

import drydock

LAUNCHES = 20  # in a graph, so that the host's time plays no part
UNSEEN = "matmul at M=1000"  # it was built at M=1024


def captured(launch):
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            launch()
    return graph, launch  # which holds the tensors


def both_sides(case, jit, bundle):
    out, launch = case()
    launch(jit)
    expected = out.clone()
    out.zero_()
    launch(bundle)
    assert out.equal(expected)
    return {"JIT": captured(partial(launch, jit)), "bundle": captured(partial(launch, bundle))}


def gpu_microseconds(path):
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    path[0].replay()  # so that the GPU is busy, and its cache the same, when the timed one is queued
    start.record()
    path[0].replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1e3 / LAUNCHES


def main():
    bundle = drydock.load(bundle_for(__doc__, "gpu_time", Path(__file__).with_name("gpu_kernels.py"), vary="M"))
    import gpu_kernels

    cases = gpu_kernels.CASES | {UNSEEN: partial(gpu_kernels.matmul_case, 1000)}
    pairs = prepared({name: partial(both_sides, case, gpu_kernels, bundle) for name, case in cases.items()})
    times = {}
    for name, sides in pairs.items():
        times |= {f"{name}, {side}": taken for side, taken in medians(sides, gpu_microseconds).items()}
    report(times, [(f"{name}, bundle", f"{name}, JIT", 1.05 if name == UNSEEN else 1.02) for name in cases])


if __name__ == "__main__":
    main()
