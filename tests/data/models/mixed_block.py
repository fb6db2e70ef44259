"""Liger's and FLA's own Triton kernels, amid torch's arithmetic."""

import torch
from fla.ops.simple_gla import chunk_simple_gla
from liger_kernel.transformers import LigerRMSNorm
from liger_kernel.transformers.functional import liger_swiglu
from torch import nn
from torch.export import Dim

import drydock


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.decay = LigerRMSNorm(512), nn.Linear(512, 1536, bias=False), nn.Linear(512, 8)
        self.gate, self.up, self.down = nn.Linear(512, 1024), nn.Linear(512, 1024), nn.Linear(1024, 512)

    def forward(self, x):
        normed = self.norm(x)
        q, k, v = self.qkv(normed).unflatten(-1, (3, 8, 64)).unbind(2)
        mixed, _ = chunk_simple_gla(q, k, v, nn.functional.logsigmoid(self.decay(normed).float()))
        x = x + mixed.flatten(2)
        return x + self.down(liger_swiglu(self.gate(x), self.up(x)))


x = torch.randn(1, 200, 512, device="cuda", dtype=torch.bfloat16)
drydock.function(
    Block().to("cuda", torch.bfloat16).eval(), (x,), dynamic_shapes=({1: Dim("tokens", min=1, max=8192)},), name="block"
)
