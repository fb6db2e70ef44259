"""ViT-B/16, whose nn.MultiheadAttention takes torch's fused path in eval mode."""

import torch
import torchvision
from torch.export import Dim

import drydock

model = torchvision.models.vit_b_16().to("cuda", torch.float16).eval()
torch.nn.init.normal_(model.heads.head.weight, std=0.02)
images = torch.randn(2, 3, 224, 224, device="cuda", dtype=torch.float16)
drydock.function(model, (images,), dynamic_shapes=({0: Dim("batch", min=1, max=64)},), name="classify")
