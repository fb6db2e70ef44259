"""A Llama-style MLP block, as one function: x + down(silu(gate(norm(x))) * up(norm(x)))."""

import torch
import triton
import triton.language as tl
from torch.export import Dim

import drydock

HIDDEN, INNER = 512, 1408


@triton.jit
def normalise(x, weight, out, width, eps, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, columns < width, 0.0).to(tl.float32)
    row /= tl.sqrt(tl.sum(row * row) / width + eps)
    tl.store(out + offsets, row * tl.load(weight + columns, columns < width), columns < width)


@triton.jit
def project(x, weight, residual, out, rows, columns, depth, BLOCK: tl.constexpr):
    m = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    n = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, depth, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(x + m * depth + k[None, :], (m < rows) & (k[None, :] < depth), 0.0)
        right = tl.load(weight + n * depth + k[:, None], (n < columns) & (k[:, None] < depth), 0.0)
        total = tl.dot(left, right, total)
    inside = (m < rows) & (n < columns)
    if residual is not None:
        total += tl.load(residual + m * columns + n, inside)
    tl.store(out + m * columns + n, total, inside)


@triton.jit
def swiglu(gate, up, count, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(gate + offsets, offsets < count).to(tl.float32)
    tl.store(gate + offsets, value * tl.sigmoid(value) * tl.load(up + offsets, offsets < count), offsets < count)


def rms_norm(x, weight):
    out = torch.empty_like(x)
    normalise[(x.shape[0],)](x, weight, out, x.shape[1], 1e-6, BLOCK=triton.next_power_of_2(x.shape[1]))
    return out


def linear(x, weight, residual=None):
    (rows, depth), columns = x.shape, weight.shape[0]
    out = x.new_empty(rows, columns)
    project[triton.cdiv(rows, 64), triton.cdiv(columns, 64)](x, weight, residual, out, rows, columns, depth, BLOCK=64)
    return out


def mlp(x, norm, gate, up, down):
    """The weights are laid out as torch.nn.Linear's are."""
    normed = rms_norm(x, norm)
    gated = linear(normed, gate)
    swiglu[(triton.cdiv(gated.numel(), 1024),)](gated, linear(normed, up), gated.numel(), BLOCK=1024)
    return linear(gated, down, residual=x)


def reference(x, norm, gate, up, down):
    """The same in torch, in float32."""
    x, norm, gate, up, down = (tensor.float() for tensor in (x, norm, gate, up, down))
    normed = torch.nn.functional.rms_norm(x, norm.shape, norm, 1e-6)
    return x + (torch.nn.functional.silu(normed @ gate.T) * (normed @ up.T)) @ down.T


def example(tokens, device="cuda"):
    weights = [torch.randn(shape) / shape[1] ** 0.5 for shape in ((INNER, HIDDEN), (INNER, HIDDEN), (HIDDEN, INNER))]
    return [tensor.to(device, torch.float16) for tensor in (torch.randn(tokens, HIDDEN), torch.rand(HIDDEN), *weights)]


if __name__ == "__main__":
    drydock.function(mlp, example(8), dynamic_shapes={"x": {0: Dim("tokens", max=65536)}})
