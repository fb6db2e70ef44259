"""Wrappers of one kernel, whose inputs and results lie in every way that XLA's dense buffers must stand for."""

from collections import namedtuple

import torch
import triton
import triton.language as tl
from torch.export import Dim
from wrappers import add, add_into, chain, halves, launch_axpy, ones

import drydock

Views = namedtuple("Views", "turned inner repeated windows bits corner empty given")


def views(x):
    y = add(x, x)
    return Views(
        y.T, y[1:, 1::2], y[0].expand(3, 6), y[1].unfold(0, 3, 1), y[2:].view(torch.int16), y[3, 5], y[:0], x[1:3].T
    )


def turned(x, y):
    """Its kernel walks memory, so inputs of another layout would give other sums."""
    return launch_axpy(x, y, torch.empty(x.numel(), device=x.device), 2.0)


def store(cache, x):
    launch_axpy(x, cache, cache, 1.0)


def both(keys, values, x):
    return launch_axpy(x, keys, keys, 1.0), launch_axpy(x, values, values, 2.0)


def keywords(call, *, function, scale=3.0):
    return {"class": add(call, function["lambda"], scale), "None": call.shape[0] / 2}


def wide(x):
    return x[1:]


@triton.jit
def through_scratch(x, out):
    source = tl.make_tensor_descriptor(x, [16, 64], [64, 1], [16, 64])
    tl.store(out + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64), source.load([0, 0]) * 2)


def with_scratch(x):
    out = torch.empty_like(x)
    through_scratch[(1,)](x, out)
    return out


if __name__ == "__main__":
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    n = {0: Dim("n", max=2**24)}
    drydock.function(add, (ones(5), ones(5)), dynamic_shapes=(n, n))
    drydock.function(add_into, (ones(5), ones(5), 0.5), dynamic_shapes=(n, n, Dim.DYNAMIC))
    drydock.function(chain, (ones(5),), dynamic_shapes=(n,))
    drydock.function(halves, ([ones(6), ones(6)],), dynamic_shapes=([n, n],))
    drydock.function(views, (ones(4, 6),))
    every = {axis: Dim(f"size{axis}", min=2, max=8) for axis in range(3)}
    drydock.function(turned, (ones(2, 3, 4).permute(2, 1, 0), ones(4, 3, 2)), dynamic_shapes=(every, every))
    drydock.function(store, (ones(6, 4).T, ones(6, 4).T))
    drydock.function(both, (ones(5), ones(5), ones(5)))
    drydock.function(keywords, (ones(5),), {"function": {"lambda": ones(5)}, "scale": 2.0}, name="lambda")
    drydock.function(wide, (ones(5, dtype=torch.int64),))
    drydock.function(with_scratch, (ones(16, 64),))
