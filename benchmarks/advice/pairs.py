"""For each kind of advice, a launch that gets it and the same work after following it.

Run as a script, it launches the pairs that are named. A side returns its result, and a function that launches it from
any object that has the kernels.
"""

import sys
from functools import partial

import kernels
import torch
import triton
from torch.nn.functional import pad

SIDES = ("before", "after")


def random(*shape, dtype=torch.float16):
    torch.manual_seed(0)
    return torch.randn(shape, device="cuda", dtype=dtype)


def product(case, size=4096, inner=4096, padding=0, dtype=torch.float16, **options):
    a, b = random(size, inner, dtype=dtype), random(inner, size, dtype=dtype)
    a, b, c = pad(a, (0, padding)), pad(b, (0, 0, 0, padding)), a.new_empty(size, size)
    b = b.T.contiguous() if options.get("B_BY_COLUMNS") else b
    grid = (size // options.get("BN", 128), size // options.get("BM", 128))
    return c, lambda source: source.matmul[grid](a, b, c, size, inner + padding, case, **options)


def doubling(case, dtype, padding=0):
    """Its 16 MiB stay in the cache."""
    n = 2**23 // dtype.itemsize + 4
    x = pad(random(n, dtype=dtype), (0, padding))
    out = torch.empty_like(x)
    return out[:n], lambda source: source.double[(triton.cdiv(len(x), 1024),)](x, out, len(x), case)


def row_sums(case, by_columns):
    x = random(4096, 4096, dtype=torch.float32)
    x, out = x.T.contiguous().T if by_columns else x, x.new_empty(4096)
    return out, lambda source: source.row_sums[(4096,)](x, out, *x.stride(), case, 4096)


def softmax(case, n, **options):
    x = random(2**26 // n, n)
    out = torch.empty_like(x)
    return out, lambda source: source.softmax[(len(x),)](x, out, case, n, **options)


def sum_of_products(case, by_columns=False, **options):
    x = random(64, 64, 64, dtype=torch.float32)
    y, out = x.mT.contiguous().mT if by_columns else x.clone(), x.new_empty(1024, 64, 64)
    return out, lambda source: source.sum_of_products[(1024,)](x, y, out, 64, *y.stride()[1:], case, 64, **options)


def sum_of_transposes(case, phases):
    x = random(64, 32, 32, dtype=torch.float32)
    out, lanes = x.new_empty(4096, 32, 32), torch.cuda.get_device_properties(0).warp_size
    return out, lambda source: source.sum_of_transposes[(4096,)](x, out, 64, case, phases, lanes)


FP32 = {"size": 2048, "dtype": torch.float32, "BM": 64, "BN": 64}


def pair(side, before, after, **shared):
    return {name: partial(side, **shared, **own) for name, own in zip(SIDES, (before, after), strict=True)}


# A name starts with the kind of advice.
PAIRS = {
    "spill, in a loop": pair(product, {"num_warps": 4}, {"num_warps": 8}, BM=256),
    "spill, outside loops": pair(softmax, {"num_warps": 4}, {"num_warps": 16}, n=32768),
    "spill, a register limit": pair(product, {"waves_per_eu": 8} if torch.version.hip else {"maxnreg": 128}, {}),
    "narrow, a stride": pair(product, {}, {"padding": 12}, inner=4100),
    "narrow, a mask": pair(doubling, {}, {"padding": 12}, dtype=torch.float16),
    "narrow, fp32": pair(doubling, {}, {"padding": 12}, dtype=torch.float32),
    "uncoalesced": pair(row_sums, {"by_columns": True}, {"by_columns": False}),
    "conversion": pair(sum_of_products, {"by_columns": True}, {"by_columns": False}),
    "bank_conflict, Gluon": pair(sum_of_transposes, {"phases": 1}, {"phases": 32}),
    "bank_conflict, a dot": pair(product, {"B_BY_COLUMNS": True}, {}, PRECISION="ieee", **FP32),
    "tensor_cores": pair(product, {"PRECISION": "ieee"}, {"PRECISION": "tf32"}, **FP32),
    "pipelining": pair(product, {"num_stages": 1}, {"num_stages": 3}),
    "ptxas": pair(product, {"PRINTS": True}, {"PRINTS": False}),
    "occupancy, shared memory": pair(product, {"num_stages": 4}, {"num_stages": 3}, BK=64),
    "occupancy, registers": pair(softmax, {"num_warps": 8}, {"num_warps": 32}, n=32768),
    "fallback": pair(product, {}, {"padding": 12}, inner=4100),
}


def case_of(name, side):
    """The fallback's pair has one exact variant, whose call the other side misses."""
    return name if name == "fallback" else f"{name}: {side}"


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in PAIRS if name != "fallback"]:
        for side in SIDES[name == "fallback" :]:
            PAIRS[name][side](case_of(name, side))[1](kernels)
