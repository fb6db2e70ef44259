"""Holds `torch.compile` against eager torch in the cases that the arguments name, or in all."""

import sys

import torch
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128}, num_warps=2)], key=["n"])
@triton.jit
def double(x, BLOCK: tl.constexpr, out, n):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * 2, i < n)


def check(function, *inputs, calls=1, **options):
    compiled = torch.compile(function, **options)
    for _ in range(calls):
        torch.testing.assert_close(compiled(*inputs), function(*inputs), rtol=1e-2, atol=1e-2)


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda", dtype=dtype) / 4


def training():
    def loss(x, weight):
        return F.layer_norm(F.gelu(x * weight), (2048,)).softmax(-1).square().sum()

    inputs = random(64, 2048).requires_grad_(), random(2048).requires_grad_()
    gradients = [torch.autograd.grad(each(*inputs), inputs) for each in (torch.compile(loss), loss)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def dynamic():
    def gather(x, rows):
        return torch.where(x[rows] > 0, x[rows], 0).sum(0)

    for count in (48, 100, 333):
        check(gather, random(count, 70), torch.arange(count, device="cuda").flip(0), dynamic=True)


def own_kernel():
    def doubled(x):
        out = torch.empty_like(x)
        double[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, out=out, n=x.numel())
        return out + 1

    x = random(1000)
    torch.testing.assert_close(torch.compile(doubled, mode="reduce-overhead")(x), x * 2 + 1)
    check(lambda x: x.sin() + 1, x, calls=4, mode="reduce-overhead")


def products():
    """Inductor decides by timing whether to pad the first, and how to run the second."""
    check(lambda a, b: (a @ b).relu(), random(2048, 2047, dtype=torch.half), random(2047, 2048, dtype=torch.half))
    a = random(128, 128, dtype=torch.half)
    check(lambda a: (a @ a).relu().float().cumsum(1), a, mode="max-autotune-no-cudagraphs")


CASES = {case.__name__: case for case in (training, dynamic, own_kernel, products)}
if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()
        print(name, "is right", flush=True)
