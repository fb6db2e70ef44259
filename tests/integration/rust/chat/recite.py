"""Has the functions of the chat example, with one kernel whose next token depends only on the last position."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock


@triton.jit(do_not_specialize=["count"])
def recite(ids, positions, lines, out, count):
    tl.store(out, tl.load(lines + tl.load(positions + count - 1)).to(tl.int64))


def next_token(ids, positions, lines):
    out = ids.new_empty(1)
    recite[(1,)](ids, positions, lines, out, ids.shape[1])
    return out


def example(count):
    ids = torch.ones(1, count, dtype=torch.int64, device="cuda")
    return ids, torch.arange(count, device="cuda"), torch.ones(1024, device="cuda")


tokens = Dim("tokens", min=1, max=1023)
drydock.function(next_token, example(64), dynamic_shapes=({1: tokens}, {0: tokens}, None), name="prefill")
drydock.function(next_token, example(1), name="decode")
