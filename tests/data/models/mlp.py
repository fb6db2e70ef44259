"""A plain module with its own weights, in float32."""

import torch
from torch import nn
from torch.export import Dim

import drydock

model = nn.Sequential(
    nn.Linear(100, 512), nn.GELU(), nn.LayerNorm(512), nn.Dropout(), nn.Linear(512, 10), nn.Softmax(-1)
)
model = model.cuda().eval()
drydock.function(
    model, (torch.randn(8, 100, device="cuda"),), dynamic_shapes=({0: Dim("batch", min=1, max=4096)},), name="classify"
)
