"""The peers of `work:decode`: its step fused by hand into five launches a layer, and the time to read its weights.

It has the same shapes and bytes, with weights packed by hand, and needs sm_90 or later. `models.py` builds it, and then
runs it with the bundle's path to get both times.
"""

import json
import sys

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

import drydock

L, H, F, HEADS, KV, D, VOCAB, CONTEXT = 16, 2048, 8192, 32, 8, 64, 128256, 1024


@triton.jit
def wait():
    gdc_launch_dependents()
    gdc_wait()


@triton.jit
def rows_of(w, n, K: tl.constexpr):
    return tl.load(w + n[:, None] * K + tl.arange(0, K)[None, :], eviction_policy="evict_first")


@triton.jit
def normed(x, g, K: tl.constexpr):
    v = tl.load(x + tl.arange(0, K)).to(tl.float32)
    return (v * tl.rsqrt(tl.sum(v * v) / K + 1e-6) * tl.load(g + tl.arange(0, K)))[None, :]


@triton.jit
def qkv(x, g, w, q, cache, position, K: tl.constexpr, N: tl.constexpr):
    pair = tl.program_id(0) * N + tl.arange(0, N)
    head, d = pair // 32, pair % 32
    low, high = rows_of(w, head * 64 + d, K), rows_of(w, head * 64 + d + 32, K)
    wait()
    v, at = normed(x, g, K), tl.load(position)
    a, b = tl.sum(low * v, 1), tl.sum(high * v, 1)
    angle = tl.where(head < 40, at * tl.exp(d * (-9.210340371976184 / 32)), 0.0)
    to = tl.where(head < 32, q + head * 64 + d, cache + ((head - 32) * 1024 + at) * 64 + d)
    tl.store(to, a * tl.cos(angle) - b * tl.sin(angle))
    tl.store(to + 32, b * tl.cos(angle) + a * tl.sin(angle))


@triton.jit
def attend(q, cache, position, out):
    wait()
    head, d, count = tl.program_id(0), tl.arange(0, 64), tl.load(position) + 1
    query = tl.load(q + head * 64 + d).to(tl.float32)[None, :] * 0.125
    top, total, acc = -float("inf"), 0.0, tl.zeros((64,), tl.float32)
    for start in range(0, count, 512):
        t = start + tl.arange(0, 512)
        at = cache + (head // 4 * 1024 + t[:, None]) * 64 + d[None, :]
        keys, values = tl.load(at, t[:, None] < count, 0.0), tl.load(at + 8 * 1024 * 64, t[:, None] < count, 0.0)
        score = tl.where(t < count, tl.sum(keys * query, 1), -float("inf"))
        new = tl.maximum(top, tl.max(score))
        p, keep = tl.exp(score - new), tl.exp(top - new)
        total, acc, top = total * keep + tl.sum(p), acc * keep + tl.sum(p[:, None] * values, 0), new
    tl.store(out + head * 64 + d, acc / total)


@triton.jit
def add_product(y, w, x, K: tl.constexpr, N: tl.constexpr):
    n = tl.program_id(0) * N + tl.arange(0, N)
    tile = rows_of(w, n, K)
    wait()
    tl.store(x + n, tl.load(x + n) + tl.sum(tile * tl.load(y + tl.arange(0, K)).to(tl.float32)[None, :], 1))


@triton.jit
def project(x, g, w, out, K: tl.constexpr, N: tl.constexpr, GATED: tl.constexpr):
    n = tl.program_id(0) * N + tl.arange(0, N)
    tile = rows_of(w, n, K)
    if GATED:
        up = rows_of(w, n + 8192, K)
    wait()
    v = normed(x, g, K)
    result = tl.sum(tile * v, 1)
    if GATED:
        result *= tl.sigmoid(result) * tl.sum(up * v, 1)
    tl.store(out + n, result)


def stepper(n):
    """A program takes about `n` rows of weights."""

    def step(hidden, position, g, wqkv, wo, wup, wdown, head, cache):
        x, (q, y, z, logits) = hidden.clone(), map(hidden.new_empty, (H, H, F, VOCAB))
        for i in range(L):
            qkv[(3072 // n,)](x, g, wqkv[i], q, cache[i], position, H, n // 2, launch_pdl=True)
            attend[(HEADS,)](q, cache[i], position, y, num_warps=16, launch_pdl=True)
            add_product[(H // 4,)](y, wo[i], x, H, 4, launch_pdl=True)
            project[(2 * F // n,)](x, g, wup[i], z, H, n // 2, True, launch_pdl=True)
            add_product[(H // 2,)](z, wdown[i], x, F, 2, num_warps=8, launch_pdl=True)
        project[(VOCAB // n,)](x, g, head, logits, H, n, False, launch_pdl=True)
        return logits

    return step


def reference(hidden, position, g, wqkv, wo, wup, wdown, head, cache):
    x, at, norm = hidden.float(), int(position), lambda v: torch.nn.functional.rms_norm(v, (H,), g.float(), 1e-6)
    angle = at * 10000 ** (-torch.arange(32, device="cuda") / 32)
    for i in range(L):
        heads = (wqkv[i].float() @ norm(x)).view(48, D)
        a, b = heads[:40].chunk(2, 1)
        heads[:40] = torch.cat([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], 1)
        k, v = torch.cat([cache[i, :, :at].float(), heads[32:, None]], 1).chunk(2)
        x = x + wo[i].float() @ ((heads[:32].view(8, 4, D) @ k.mT / 8).softmax(-1) @ v).flatten()
        gate, up = (wup[i].float() @ norm(x)).chunk(2)
        x = x + wdown[i].float() @ (torch.nn.functional.silu(gate) * up)
    return head.float() @ norm(x)


def measure(bundle):
    from models import MOST_ERROR, median_microseconds, relative_error

    for tensor in tensors:
        tensor.normal_(0, tensor.shape[-1] ** -0.5)
    tensors[0].fill_(1)
    source, copy = tensors[3], torch.empty_like(tensors[3])
    per_byte = median_microseconds(lambda: [copy.copy_(source) for _ in range(10)]) / (10 * 2 * source.nbytes)
    graphs, expected = [drydock.load(bundle)[name].bind(*args) for name in STEPS], reference(*args)
    for graph in graphs:
        if not (error := relative_error(graph.replay(), expected)) <= MOST_ERROR:
            sys.exit(f"The step by hand is {error:.2g} from its reference.")
    by_hand = min(median_microseconds(graph.replay) for graph in graphs)
    return {"the step fused by hand": by_hand, "the floor": per_byte * sum(one.nbytes for one in tensors[:-1])}


STEPS = {f"rows{n}": stepper(n) for n in (4, 8)}
shapes = (H,), (L, 3072, H), (L, H, H), (L, 2 * F, H), (L, H, F), (VOCAB, H), (L, 2 * KV, CONTEXT, D)
tensors = [torch.empty(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]
hidden = torch.randn(H, device="cuda", dtype=torch.bfloat16)
args = (hidden, torch.tensor(511, device="cuda", dtype=torch.int32), *tensors)
for name, step in STEPS.items():
    drydock.function(step, args, name=name)
if sys.argv[1:]:
    print(json.dumps(measure(sys.argv[1])))
