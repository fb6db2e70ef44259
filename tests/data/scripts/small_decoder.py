"""A decoder layer with a cache and a position as its state, around a kernel of the script's own, and a sampler."""

import torch
import triton
import triton.language as tl
from torch import nn
from torch.export import Dim

import drydock

WORDS, WIDTH, CACHE = 50, 32, 48


@triton.autotune([triton.Config({"BLOCK": block}) for block in (64, 256)], key=["count"])
@triton.jit
def squared_relu(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.maximum(tl.load(source + at, at < count).to(tl.float32), 0)
    tl.store(target + at, kept * kept, at < count)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH)
        self.up, self.head = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WORDS)
        self.register_buffer("cache", torch.zeros(CACHE, WIDTH), persistent=False)
        self.register_buffer("length", torch.zeros((), dtype=torch.int64), persistent=False)

    def forward(self, ids):
        x = self.norm(self.embed(ids))
        positions = self.length + torch.arange(ids.shape[0], device=ids.device)
        self.cache.index_copy_(0, positions, x)
        self.length += ids.shape[0]
        is_seen = torch.arange(CACHE, device=ids.device) <= positions[:, None]
        mixed = (x @ self.cache.T / 16).masked_fill(~is_seen, -torch.inf).softmax(-1) @ self.cache
        raised = self.up(mixed)
        squared, count = torch.empty_like(raised), raised.numel()
        squared_relu[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](raised, squared, count)
        return self.head(squared + mixed)


def choose(ids):
    return model(ids).argmax(-1)


torch.manual_seed(0)
model, ids = Decoder().to("cuda", torch.bfloat16).eval(), torch.randint(WORDS, (7,)).cuda()
drydock.function(model, (ids,), dynamic_shapes=({0: Dim("tokens", min=2, max=40)},), name="prefill")
drydock.function(choose, (ids[:1].clone(),), weights=model)
if model.length or model.cache.any():
    raise SystemExit("the script's state was changed")
