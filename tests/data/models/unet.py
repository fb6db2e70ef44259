"""Dilated, depthwise and transposed convolutions, group norm and interpolation, at any image size."""

import torch
from torch import nn
from torch.export import Dim

import drydock


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.GroupNorm(8, 32), nn.SiLU())
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(32, 64, 3, padding=2, dilation=2), nn.Conv2d(64, 64, 5, padding=2, groups=64)
        )
        self.up, self.last = nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1), nn.Conv2d(64, 5, 1)

    def forward(self, image):
        skip = self.first(image)
        joined = torch.cat([skip, self.up(self.down(skip))], 1)
        return nn.functional.interpolate(self.last(joined), scale_factor=2, mode="bilinear")


sizes = {2: 2 * Dim("height", min=4, max=512), 3: 2 * Dim("width", min=4, max=512)}
image = torch.randn(1, 3, 64, 96, device="cuda", dtype=torch.float16)
drydock.function(UNet().to("cuda", torch.float16).eval(), (image,), dynamic_shapes=(sizes,), name="segment")
