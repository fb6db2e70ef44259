"""Convolutions and batch norms, with the preprocessing of bytes in the same function."""

import torch
import torchvision
from torch.export import Dim

import drydock

model = torchvision.models.resnet50().to("cuda", torch.bfloat16, memory_format=torch.channels_last).eval()
mean = torch.tensor([0.485, 0.456, 0.406], device="cuda")


def classify(images):
    return model(((images / 255 - mean) / 0.226).permute(0, 3, 1, 2).bfloat16())


images = torch.randint(256, (2, 224, 224, 3), device="cuda", dtype=torch.uint8)
drydock.function(classify, (images,), dynamic_shapes=({0: Dim("batch", min=1, max=64)},), weights=model)
