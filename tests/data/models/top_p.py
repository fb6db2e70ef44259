"""Sampling over a whole vocabulary: top-k, sort, cumsum and gather. The caller brings the random numbers."""

import torch
from torch.export import Dim

import drydock


def sample(logits, uniform, temperature):
    top, ids = (logits / temperature).topk(50)
    odds = top.softmax(-1)
    odds = odds.masked_fill(odds.cumsum(-1) - odds > 0.9, 0).cumsum(-1)
    chosen = (odds < uniform[:, None] * odds[:, -1:]).sum(-1, keepdim=True)
    return ids.gather(-1, chosen), logits.sort(descending=True).values


rows = {0: Dim("batch", min=1, max=256)}
drydock.function(
    sample,
    (torch.randn(4, 128256, device="cuda"), torch.rand(4, device="cuda"), 0.7),
    dynamic_shapes=(rows, rows, Dim.DYNAMIC),
)
