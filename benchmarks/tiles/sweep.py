"""Times the loop of a model's matrix product over configs, beside cuBLAS. The rule in `tiles.py` is fitted to this.

It needs an NVIDIA GPU with TMA. Weights come from memory and activations from L2, as in a model.
"""

import argparse
import fcntl
import itertools
import json
import multiprocessing
import os
from collections import namedtuple

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

Config = namedtuple("Config", "m n k warps stages is_tma is_persistent parts ahead", defaults=[0])
LAUNCHES = 10
# fmt: off
LARGE = [
    (128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (256, 128, 64, 8, 4), (128, 128, 64, 8, 3), (128, 128, 64, 4, 3),
    (128, 128, 64, 8, 5), (128, 128, 64, 4, 5), (128, 128, 32, 4, 4), (64, 256, 64, 4, 4), (256, 64, 64, 8, 4),
    (64, 128, 64, 4, 3), (64, 128, 64, 4, 4), (128, 64, 64, 4, 3), (128, 64, 64, 4, 4), (128, 64, 64, 8, 4),
]
MEDIUM = [
    (64, 128, 64, 4, 7), (64, 128, 128, 4, 4), (64, 128, 128, 8, 4), (128, 64, 64, 8, 7), (128, 64, 128, 8, 4),
    (128, 64, 128, 4, 4), (64, 64, 64, 4, 4), (64, 64, 64, 4, 6), (64, 64, 128, 4, 3), (64, 64, 128, 4, 5),
]
SMALL = [
    (64, 32, 64, 4, 6), (64, 32, 128, 4, 4), (64, 32, 128, 4, 7), (64, 32, 256, 4, 4), (64, 16, 128, 4, 7),
    (64, 16, 256, 4, 4), (32, 32, 128, 4, 4), (32, 32, 128, 4, 7), (32, 32, 256, 4, 4), (16, 32, 256, 4, 5),
    (32, 16, 256, 2, 5), (32, 64, 128, 4, 5),
]
SHAPES = [
    *((512, n, k, "bias") for n, k in ((2048, 2048), (512, 2048), (3072, 2048), (8192, 2048), (2048, 8192))),
    (512, 8192, 2048, "gated"), (128, 8192, 2048, "gated"), (2048, 2048, 2048, "bias"), (4096, 4096, 4096, "bias"),
    *((m, n, k, "bias") for m in (4096, 1576, 128) for n, k in ((768, 768), (2304, 768), (3072, 768), (768, 3072))),
    *((m, 3072, 768, epilogue) for m in (4096, 1576) for epilogue in ("erf", "gelu")),
    *((m, n, k, "bias") for m in (32, 128) for n, k in ((2048, 2048), (8192, 2048), (2048, 8192))),
    *((m, n, k, "bias") for m, n, k in (
        (3136, 64, 576), (3136, 256, 64), (784, 128, 1152), (784, 512, 128), (196, 256, 2304), (196, 1024, 256),
        (196, 256, 1024), (49, 512, 4608), (49, 2048, 512), (49, 512, 2048),
    )),
]
# fmt: on


@triton.jit
def _tile(source, start, at, rows, K, ROWS: tl.constexpr, BLOCK_K: tl.constexpr, TMA: tl.constexpr):
    if TMA:
        tile = source.load([start, at])
    else:
        index = start + tl.arange(0, ROWS)[:, None]
        tile = tl.load(source + index * K + tl.arange(0, BLOCK_K)[None, :] + at, index < rows, 0.0)
    return tile


# fmt: off
@triton.jit(do_not_specialize=["M", "parts", "ahead"])
def product(
    A, B, G, weights, bias, out, M, N, K, parts, ahead,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    TMA: tl.constexpr, PERSISTENT: tl.constexpr, EPILOGUE: tl.constexpr,
):
    """`ahead` is the distance between the weights that are prefetched to L2, or 0."""
    tl.extra.cuda.gdc_launch_dependents()
    if ahead > 0:
        program, programs = tl.program_id(0) * parts + tl.program_id(1), tl.num_programs(0) * parts
        for start in range(program * 256 * ahead, N * K, programs * 256 * ahead):
            line = weights + tl.minimum(start + tl.arange(0, 256) * ahead, N * K - 1)
            tl.inline_asm_elementwise("prefetch.global.L2 [$1]; mov.u32 $0, 0;", "=r,l", [line], tl.int32, False, 1)
    tl.extra.cuda.gdc_wait()
    rows, columns, steps = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N), K // BLOCK_K // parts
    count = tl.cdiv(rows * columns - tl.program_id(0), tl.num_programs(0)) if PERSISTENT else 1
    for turn in tl.range(0, count, flatten=PERSISTENT):
        tile = tl.program_id(0) + turn * tl.num_programs(0)
        first = tile // (8 * columns) * 8
        height = tl.minimum(rows - first, 8)
        top, left = (first + tile % (8 * columns) % height) * BLOCK_M, tile % (8 * columns) // height * BLOCK_N
        acc, gate = tl.zeros((BLOCK_M, BLOCK_N), tl.float32), tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for step in range(steps):
            at = (tl.program_id(1) * steps + step) * BLOCK_K
            a = _tile(A, top, at, M, K, BLOCK_M, BLOCK_K, TMA)
            acc = tl.dot(a, _tile(B, left, at, N, K, BLOCK_N, BLOCK_K, TMA).T, acc)
            if EPILOGUE == "gated":
                gate = tl.dot(a, _tile(G, left, at, N, K, BLOCK_N, BLOCK_K, TMA).T, gate)
        m, n = top + tl.arange(0, BLOCK_M)[:, None], left + tl.arange(0, BLOCK_N)[None, :]
        if EPILOGUE == "gated":
            acc *= gate / (1 + tl.exp(-gate))
        else:
            acc += tl.load(bias + n, n < N).to(tl.float32)
        if EPILOGUE == "erf":
            acc *= 0.5 + 0.5 * libdevice.erf(acc * 0.70710678)
        elif EPILOGUE == "gelu":
            x = tl.abs(acc)
            tail = tl.exp2(-1 + x * (-1.15 + x * (-0.46 + x * (-0.05 + x * (0.007 - x * 0.0004)))))
            acc *= tl.where(acc > 0, 1 - tail, tail)
        tl.store(out + (tl.program_id(1) * M + m) * N + n, acc, (m < M) & (n < N))
# fmt: on


def configs(m, n, k, epilogue):
    for tile, is_tma in itertools.product(LARGE + MEDIUM + SMALL, (False, True)):
        rows, columns, inner, _, stages = tile
        width = columns * (2 if epilogue == "gated" else 1)
        tiles = triton.cdiv(m, rows) * triton.cdiv(n, columns)
        if (rows + width) * inner * 2 * stages > 220_000 or rows * width > 4096 * tile[3] or k % inner:
            continue
        if rows >= 2 * max(m, 32) or columns > n or (tile in SMALL and (tiles > 600 or epilogue != "bias")):
            continue
        if tile in MEDIUM and epilogue in ("erf", "gelu"):
            continue
        for ahead in (0, 32, 64) if tiles <= 264 and n * k < 7e6 else (0,):
            yield Config(*tile, is_tma, False, 1, ahead)
        if is_tma and tiles > 132 and rows * width >= 128 * 128:
            yield Config(*tile, is_tma, True, 1)
        for parts in (2, 3, 4, 6, 8, 9) if epilogue == "bias" else ():
            if 60 < tiles * parts <= 264 and k % (inner * parts) == 0 and k // parts >= 256:
                yield from (Config(*tile, is_tma, False, parts, ahead) for ahead in (0, 32)[: 1 + (n * k < 7e6)])


def launch(config, epilogue, a, b, gate, bias, out, only_compile=False):
    (m, k), n, weights = a.shape, b.shape[0], b
    tiles = triton.cdiv(m, config.m) * triton.cdiv(n, config.n)
    if config.is_persistent:
        shared = (config.m + config.n * (2 if epilogue == "gated" else 1)) * config.k * 2 * config.stages
        together = 2 if shared < 80_000 else 1
        tiles = min(tiles, together * torch.cuda.get_device_properties(0).multi_processor_count)
    if config.is_tma:
        blocks = zip((a, b, gate), (config.m, config.n, config.n), strict=True)
        a, b, gate = (TensorDescriptor.from_tensor(one, [rows, config.k]) for one, rows in blocks)
    product.run(
        *(a, b, gate, weights, bias, out, m, n, k, config.parts, config.ahead),
        *(*config[:3], config.is_tma, config.is_persistent, epilogue),
        grid=(tiles, config.parts),
        warmup=only_compile,
        launch_pdl=True,
        num_warps=config.warps,
        num_stages=config.stages,
    )


def binary_of(config):
    return config._replace(parts=min(config.parts, 2), ahead=0)


def compiles(case):
    config, epilogue = case
    x = torch.empty(256, 256, dtype=torch.bfloat16, device="cuda")
    out = torch.empty(256, 256, dtype=torch.float32, device="cuda") if config.parts > 1 else x
    try:
        launch(config, epilogue, x, x, x, x, out, only_compile=True)
    except (triton.CompilationError, RuntimeError):
        return False
    return True


def microseconds(run, flush):
    run(0)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for number in range(LAUNCHES):
        run(number)
    graph.capture_end()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(3)]
    for start, end in events:
        flush.max()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return round(min(start.elapsed_time(end) for start, end in events) * 1e3 / LAUNCHES, 2)


def sweep(shape, compiled, flush):
    m, n, k, epilogue = shape
    a, bias = (torch.randn(size, device="cuda", dtype=torch.bfloat16) for size in ((m, k), n))
    weights = (torch.randn(LAUNCHES, 2, n, k, device="cuda", dtype=torch.bfloat16) * 0.02).unbind()
    pairs = [one.unbind() for one in weights]
    times = []
    for config in configs(*shape):
        if compiled[binary_of(config), epilogue]:
            out = torch.empty(config.parts, m, n, device="cuda", dtype=torch.float32 if config.parts > 1 else a.dtype)
            try:
                taken = microseconds(lambda at: launch(config, epilogue, a, *pairs[at], bias, out), flush)  # noqa: B023
            except triton.OutOfResources:
                continue
            times.append([taken, *map(int, config)])
    whole = [one.flatten(0, 1) if epilogue == "gated" else one[0] for one in weights]
    return {"shape": shape, "cuBLAS": microseconds(lambda at: a @ whole[at].T, flush), "times": sorted(times)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--lock", default=os.devnull, help="a file to lock while timing")
    options = parser.parse_args()
    cases = list({(binary_of(one), shape[3]) for shape in SHAPES for one in configs(*shape)})
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        compiled = dict(zip(cases, pool.map(compiles, cases, chunksize=1), strict=True))
    print(f"{torch.cuda.get_device_name()}. Each time is microseconds, {', '.join(Config._fields)}.", flush=True)
    with open(options.lock, "a") as lock, torch.cuda.stream(torch.cuda.Stream()):
        fcntl.flock(lock, fcntl.LOCK_EX)
        flush = torch.zeros(1 << 25, device="cuda")
        for shape in SHAPES:
            print(json.dumps(sweep(shape, compiled, flush), separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
