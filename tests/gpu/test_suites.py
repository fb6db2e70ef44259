"""A test suite is built in two shards, one of which fails, and then passes from their merged bundle."""

import os

import pytest
from support import harness

from drydock.bundle import read_bundle

pytestmark = pytest.mark.gpu

TESTS = """
    import pytest, torch, triton, triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 1024)], ["n"])
    @triton.jit
    def double(x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)

    @pytest.mark.parametrize("dtype", ["float16", "float32"])
    def test_double(dtype):
        x = torch.rand(2**16, device="cuda").to(getattr(torch, dtype))
        double[lambda meta: (len(x) // meta["BLOCK"],)](x, y := torch.empty_like(x), len(x))
        if not torch.equal(y, 2 * x):
            raise ValueError("wrong")

    def test_broken():
        assert torch.ones(2).shape == (3,)
"""


def test_a_suite_is_served_verified_and_tuned_from_its_shards(gpu, tmp_path):
    harness.write(tmp_path / "test_ops.py", TESTS)
    env = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def on_tests(chosen, *words, status=0):
        return harness.drydock(*words, "-m", "pytest", "--", "-q", "-k", chosen, cwd=tmp_path, env=env, status=status)

    build = ("build", "--exact-only", "--configs", "all", "--keep-partial", "-o")
    on_tests("float16 or broken", *build, "first.dock", status=1)
    on_tests("float32", *build, "second.dock")
    harness.drydock("merge", "first.dock", "second.dock", "-o", "ops.dock", cwd=tmp_path)
    assert "2 passed" in on_tests("double", "run", "ops.dock", "--strict").stdout
    assert not list(tmp_path.rglob("*.cubin"))
    on_tests("double", "tune", "ops.dock")
    tuned = read_bundle(tmp_path / "ops.dock")
    assert sum(len(variant.config.wins) for variant in tuned.kernels[0].variants) == 2 and tuned.partial
    assert "exact variant, bit for bit" in on_tests("double", "verify", "ops.dock").stdout
