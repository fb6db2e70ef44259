"""Functions for the passes that let launches start early and temporaries share memory."""

import torch
import triton
import triton.language as tl
from torch import nn
from torch.export import Dim

import drydock
from drydock.plan.kernels.dependent import loads_early, wait

table = nn.Embedding(10, 16).cuda()
counts = torch.zeros(16, device="cuda")


@loads_early("scale")
@triton.jit
def drydock_scale(x, scale, out, DEPENDENT: tl.constexpr = False):
    at = tl.arange(0, 16)
    factor = tl.load(scale + at)
    wait(DEPENDENT)
    tl.store(out + at, tl.load(x + at) * factor)


@triton.jit
def double(x, out, DEPENDENT: tl.constexpr = False):
    if DEPENDENT:
        tl.extra.cuda.gdc_wait()
    tl.store(out + tl.arange(0, 16), 2 * tl.load(x + tl.arange(0, 16)))


def launched(kernel, *tensors, **options):
    out = torch.empty_like(tensors[0])
    kernel[(1,)](*tensors, out, **options)
    return out


def early_loads(x):
    counts.add_(1)
    x = launched(drydock_scale, x, table.weight[0])
    x = launched(drydock_scale, x, counts)
    x = launched(drydock_scale, x, x)
    return launched(drydock_scale, launched(double, x), table.weight[1])


def beside_a_users(x):
    waits = torch.cuda.get_device_capability() >= (9, 0) and not torch.version.hip
    options = {"DEPENDENT": True, "launch_pdl": True} if waits else {}
    return launched(double, launched(double, x + 1, **options)) + 1


def many_results(ids):
    return [table(ids) + number for number in range(9)]


def no_result(ids):
    counts.index_fill_(0, ids, 1)


@triton.jit
def mix(x, y, out, FROM: tl.constexpr, TO: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, TO)
    tl.store(out + row * TO + at, tl.load(x + row * FROM + at % FROM) - 2 * tl.load(y + row * FROM + FROM - 1))


def wide_and_narrow(x):
    def mixed(one, other, width):
        mix[(x.shape[0],)](one, other, out := x.new_empty(x.shape[0], width), one.shape[1], width)
        return out

    wide = mixed(x, x, 256)
    a = mixed(wide, wide, 64)
    b = mixed(a, x, 64)
    c = mixed(b, a, 64)
    d = mixed(c, b, 64)
    return mixed(mixed(mixed(d, c, 64), b, 64), a, 64) + 1


if __name__ == "__main__":
    x, ids = torch.randn(16, device="cuda"), torch.tensor([1, 3, 2], device="cuda")
    drydock.function(early_loads, (x,), weights=table)
    drydock.function(beside_a_users, (x,))
    drydock.function(many_results, (ids,), dynamic_shapes=({0: Dim("count", min=2, max=6)},), weights=table)
    rows = torch.randn(3, 64, device="cuda")
    drydock.function(wide_and_narrow, (rows,), dynamic_shapes=({0: Dim("rows", min=2, max=10)},))
    drydock.function(no_result, (ids,), weights=table)
