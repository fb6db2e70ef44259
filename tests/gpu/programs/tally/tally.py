"""A model with a weight, state and an index to check, whose two functions give whole numbers."""

import torch
from torch.export import Dim

import drydock

table = torch.nn.Embedding(16, 8, device="cuda").eval()
total = torch.ones(8, device="cuda")


def add(ids):
    return total.add_(table(ids).sum(0)).clone()


def scaled(ids):
    return table(ids) * total


for function in (add, scaled):
    example = (torch.arange(5, device="cuda"),)
    drydock.function(function, example, dynamic_shapes=({0: Dim("count", min=2, max=16)},), weights=table)
