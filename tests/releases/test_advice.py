"""The releases spell their IR, their line tables and ptxas's log differently."""

import pytest
from support.advice import dot_lines, matrix_lines
from support.harness import write
from support.releases.matrix import row

from drydock.builder.recompile import tools_of
from drydock.bundle import read_bundle
from drydock.compiler.releases import RELEASES
from drydock.views.inspect.advice import api

pytestmark = pytest.mark.lengthy

SCRIPT = """
    import triton
    import triton.language as tl
    from recording.arrays import ExchangeArray

    @triton.jit
    def slow(x, out, n, stride):
        rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, n, 64):
            left = tl.load(x + rows * stride + k + columns).to(tl.float16)
            right = tl.load(x + (k + rows) * 64 + columns).to(tl.float16)
            total += tl.dot(left, right)
        if n < 0:
            tl.device_print("n", n)
        tl.store(out + rows * 4096 + columns * 32, total)

    slow[(1,)](ExchangeArray(16), ExchangeArray(16), 1024, 1025, num_stages=1)
"""


@pytest.mark.parametrize("release", row(RELEASES, always=("3.0.0", "3.9.0")))
def test_advice_and_lines(release, built, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "_UNREADABLE", ())
    flags = ("--triton", release, "--target", "sm_90", "--exact-only", "-j", "1")
    (kernel,) = read_bundle(built(write(tmp_path / "slow.py", SCRIPT), *flags)).kernels
    (variant,) = kernel.variants
    found = {one.kind: one.facts["line"] for one in api.advice_of(kernel, variant) if one.kind != "spill"}
    if release < "3":
        assert found.keys() >= {"pipelining"}
        return
    (dot,) = dot_lines(kernel, variant)
    assert found == {"pipelining": dot - 3, "narrow": dot - 2, "ptxas": dot, "uncoalesced": dot + 3}
    assert matrix_lines(kernel, variant, "sass", lambda version: tools_of(version, print)) == {dot: 4}
