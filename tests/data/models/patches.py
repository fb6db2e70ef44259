"""Small functions that are built otherwise, or wrongly, if one of the changes to Inductor misses its mark."""

import torch
import triton
import triton.language as tl
from torch import nn
from torch.export import Dim

import drydock

torch.manual_seed(0)


@triton.jit
def triple(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + at, tl.load(x + at) * 3)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.linear = nn.Embedding(10, 16), nn.Linear(16, 48)

    def forward(self, ids):
        mixed = nn.functional.scaled_dot_product_attention(
            *self.linear(self.table(ids))[None, None].chunk(3, -1), is_causal=True
        ).contiguous()
        out = torch.empty_like(mixed)
        triple[(ids.shape[0],)](mixed, out, 16)
        return out.softmax(-1)


def counted(x):
    return x[torch.arange(x.shape[0] // 2, device="cuda") ** 2 % 7]


def rounded(x):
    return x.bfloat16().float() / (x + 1)


def widened(x):
    at = torch.arange(300, device="cuda")
    return at * 2**30 % 1000003, at.to(torch.uint8) + x


def scanned(x):
    return x.cumsum(0)


def spread(x):
    return x[:, None] + x


def grouped(x):
    normal = x * x.square().mean(-1, keepdim=True).rsqrt()
    return normal.view(x.shape[0], -1, 16).abs().amax(-1)


def signed_zeros(x):
    return (1 / -x).sign(), (1 / (x.half() * -0.0)).sign(), x.atan2(-x)


def noise(*shape):
    return torch.rand(*shape).cuda()


block, ids = Block().cuda().eval(), torch.tensor([1, 3, 2, 9, 0], device="cuda")
drydock.function(block, (ids,), dynamic_shapes=({0: Dim("tokens", min=2, max=16)},), name="block")
drydock.function(counted, (noise(12),), dynamic_shapes=({0: Dim("n", min=8, max=40)},))
drydock.function(rounded, (noise(50),))
drydock.function(widened, (torch.ones(300, dtype=torch.uint8, device="cuda"),))
drydock.function(scanned, (noise(8000, 2),))
drydock.function(spread, (noise(5),), dynamic_shapes=({0: Dim("n", min=2, max=2**17)},))
drydock.function(grouped, (noise(4, 1024),))
drydock.function(signed_zeros, (torch.tensor([0.0, -0.0, 1.0, -2.0], device="cuda"),))
