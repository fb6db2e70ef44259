"""State and constants, reached by routes that `torch.export` does not follow. An argument names the model's device."""

import functools
import sys
from types import SimpleNamespace

import torch
import triton
import triton.language as tl
from torch import nn

import drydock


@triton.jit
def scale(x, table, out):
    at = tl.arange(0, 8)
    tl.store(out + at, tl.load(x + at) * tl.load(table + at))


@functools.cache
def ramp():
    return torch.arange(8.0, device="cuda")


class Stream(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.full((8,), 0.5))
        self.register_buffer("table", (torch.arange(8) / 3).cos() * torch.tensor([2.0]), persistent=False)
        self.cache = torch.zeros(2, 4, 8)
        self.keys, self.values = self.cache
        self.recent, self.count = (torch.zeros(8), torch.ones(8)), torch.zeros(1, dtype=torch.long)
        self.calls, self.last = 0, None

    def forward(self, x):
        oldest = self.recent[1]
        self.recent = (x * self.gain, self.recent[0])
        self.keys.index_copy_(0, self.count % 4, x[None])
        self.values.add_(self.table.to(self.gain.device))
        self.count += 1
        self.calls, self.last = self.calls + 1, torch.empty_like(x)
        scale[(1,)](x, ramp(), self.last)
        return oldest, self.last + self.keys.sum(0) + self.values[0]


with torch.device(sys.argv[1] if sys.argv[1:] else "cuda"):
    stream = Stream()
held = SimpleNamespace(previous=torch.zeros(8, device="cuda"))


def difference(x):
    previous, held.previous = held.previous, x
    return x - previous


x = torch.randn(8, device="cuda")
drydock.function(stream, (x,), name="step")
drydock.function(difference, (x,))
