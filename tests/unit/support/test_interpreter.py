"""The interpreter that stands in for a GPU must itself agree with torch, and catch a stray access."""

import sys

import pytest
from support import harness

pytestmark = pytest.mark.lengthy

KERNELS = """
import pytest, torch, triton, triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice
from support.interpreter import OutOfBounds, interpreting

@triton.jit
def rows(x, out, places, n, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)[None, :]
    values = tl.load(x + row * n + at, at < n, other=0.0).to(tl.float32)
    most, place = triton_helpers.max_with_index(tl.where(at < n, values, float("-inf")), at, 1)
    mean, m2, count = triton_helpers.welford(values, tl.zeros_like(values), (at < n).to(tl.float32), 1)
    ordered, _ = triton_helpers.sort_with_index(values, at, n, 1, stable=True, descending=True)
    total = tl.zeros([1, BLOCK], tl.float32)
    for step in range(n - 1, n + 1):
        total += step.to(tl.float32) * libdevice.tanh(values) + libdevice.erf(values)
    result = total + tl.cumsum(values, 1, reverse=True) + ordered + (most + m2 / count)[:, None] + tl.sum(values)
    tl.store(out + row * n + at, result, not (at >= n))
    tl.store(places + row + tl.arange(0, 1), place)

@triton.jit
def product(a, b, out, PRECISION: tl.constexpr):
    block = tl.make_block_ptr(a, (13, 16), (16, 1), (0, 0), (16, 16), (1, 0))
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    found = tl.dot(tl.load(block, boundary_check=(0,)), -tl.load(b + at), input_precision=PRECISION)
    tl.atomic_add(out + at, found.to(out.dtype.element_ty), at < 13 * 16)

@triton.jit
def shifted(x, out, shift):
    tl.store(out + tl.arange(0, 8) + shift, tl.load(x + tl.arange(0, 8)))

@triton.jit
def counted(out):
    tl.store(out + tl.arange(0, 4), 5)
    tl.atomic_add(out + tl.arange(0, 8) % 4, 1)

torch.manual_seed(0)
with interpreting():
    counted[(1,)](counts := torch.zeros(4, dtype=torch.int32))
    assert counts.tolist() == [7] * 4
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        x = torch.randn(3, 27).to(dtype)
        out, places = torch.empty_like(x), torch.empty(3, dtype=torch.int64)
        rows[(3,)](x, out, places, 27, 32)
        x = x.float()
        right = 53 * x.tanh() + 2 * x.erf() + x.flip(1).cumsum(1).flip(1) + x.sort(descending=True).values
        right += (x.amax(1) + x.var(1, correction=0) + x.sum(1))[:, None]
        torch.testing.assert_close(out, right.to(dtype))
        assert places.tolist() == x.argmax(1).tolist()
        a, b, out = torch.randn(13, 16).to(dtype), torch.randn(16, 16).to(dtype), torch.ones(13, 16, dtype=dtype)
        product[(1,)](a, b, out, "ieee")
        torch.testing.assert_close(out, 1 - (a.float() @ b.float()).to(dtype))
    product[(1,)](a := torch.randn(13, 16), b := torch.randn(16, 16), out := torch.zeros(13, 16), "tf32")
    assert 1e-4 < (out + a @ b).abs().max() < 1e-1
    whole = torch.zeros(24)
    for shift, byte in ((2, 36), (-1, -4)):
        with pytest.raises(OutOfBounds, match=f"writes byte {byte} of out, which has 32"):
            shifted[(1,)](torch.ones(8), whole[8:16], shift)
    with pytest.raises(OutOfBounds, match="reads byte 28 of x, which has 28"):
        shifted[(1,)](torch.ones(7), whole, 0)
    assert not whole.any()
"""


def test_kernels_agree_with_torch_and_stray_accesses_are_caught(tmp_path):
    harness.run([sys.executable, harness.write(tmp_path / "kernels.py", KERNELS)], env=harness.with_tests_on_path())
