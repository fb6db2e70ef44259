"""A small model of torch's own layers, which takes token ids."""

import torch
from torch import nn
from torch.export import Dim

import drydock

model = nn.Sequential(nn.Embedding(100, 64), nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)).cuda().bfloat16().eval()
ids = torch.randint(100, (8,), device="cuda")
drydock.function(model, (ids,), dynamic_shapes=({0: Dim("tokens", min=2, max=64)},), name="classify")
