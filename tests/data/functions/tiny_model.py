"""Wrappers whose last inputs stand for a model's tensors. support/models.py makes a model of them."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock
from drydock.schema.model import fault_code

FAULT = tl.constexpr(fault_code("tiny_model.py:20: an index is outside 0 to 31"))


@triton.jit
def look_up(ids, table, bias, scale, total, fault, out):
    row, columns = tl.program_id(0), tl.arange(0, 16)
    index = tl.load(ids + row)
    is_bad = (index < 0) | (index >= 32)
    tl.store(fault, FAULT, is_bad)
    found = tl.load(table + tl.where(is_bad, 0, index) * 16 + columns)
    found = found * tl.load(scale + columns) + tl.load(bias + columns) + tl.load(total + columns)
    tl.store(out + row * 16 + columns, tl.where(is_bad, float("nan"), found))


@triton.jit
def combine(x, y, out):
    offsets = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + offsets, tl.load(x + offsets) + tl.load(y + offsets))


def double(x):
    out = torch.empty_like(x)
    combine[(x.shape[0],)](x, x, out)
    return out


def forward(ids, table, bias, scale, total, fault):
    """2 * (table[ids] * scale + bias + total), through the workspace."""
    found = table.new_empty(ids.shape[0], 16)
    look_up[(ids.shape[0],)](ids, table, bias, scale, total, fault, found)
    return double(found)


def remember(x, total, offset):
    """Adds x to total, and returns total + offset."""
    out = torch.empty_like(x)
    combine[(1,)](x, total, total)
    combine[(1,)](total, offset, out)
    return out


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, device="cuda", dtype=dtype)


if __name__ == "__main__":
    rows = {0: Dim("n", min=1, max=64)}
    tensors = (ones(32, 16), ones(16), ones(16), ones(16), ones(1, dtype=torch.int32))
    drydock.function(forward, (ones(5, dtype=torch.int64), *tensors), dynamic_shapes=(rows, *[None] * 5))
    drydock.function(remember, (ones(16), ones(16), ones(16)))
    drydock.function(double, (ones(5, 16),), dynamic_shapes=(rows,))
