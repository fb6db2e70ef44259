"""Sums of bf16 numbers often tie. Each norm scales by 0.999995, which unrounded would break every tie downwards."""

import torch
from torch import nn

import drydock

torch.manual_seed(0)
norm = nn.BatchNorm1d(4096).to("cuda", torch.bfloat16).eval()


def mean_of_sums(x, y):
    return ((norm(x) + y).float() - x.float() - y.float()).mean(1)


x, y = (1 + torch.rand(2, 300, 4096)).to("cuda", torch.bfloat16).unbind()
drydock.function(mean_of_sums, (x, y), weights=norm)
