"""`verify`, `run`, `tune` and `--on-gpu` with real results."""

import os
import shutil

import pytest
from gpu.bundles import WORKLOADS
from support import harness
from support.harness import CASES

pytestmark = pytest.mark.gpu

SUMS = """
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def row_sums(x, out, n):
        i = tl.arange(0, 4096)
        tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * n + i, i < n, 0.0)))

    @triton.jit
    def total(x, out):
        tl.atomic_add(out, tl.load(x + tl.program_id(0)))

    import sys
    x = torch.randn(2**20 + 1, device="cuda")
    row_sums[(256,)](x[len(sys.argv) - 1 :], torch.empty(256, device="cuda"), 4096)
    total[(2**20,)](x.abs(), torch.zeros(1, device="cuda"))
"""


@pytest.fixture
def drydock(tmp_path):
    """The command, with empty caches."""
    caches = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    return lambda *arguments, status=0, **env: harness.drydock(*arguments, env=os.environ | caches | env, status=status)


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_verified_and_served_strictly(gpu, bundle, drydock, tmp_path, name):
    script = WORKLOADS[name]
    drydock("run", "--strict", bundle(name), script, CC="/bin/false")
    assert not list(tmp_path.rglob("*.cubin"))
    report = drydock("verify", bundle(name), script).stdout
    print(report)
    assert "fallback" not in report


def test_fallbacks_and_unrepeatable_launches_are_reported_apart(gpu, drydock, tmp_path):
    script = harness.write(tmp_path / "sums.py", SUMS)
    drydock("build", script, "-o", tmp_path / "sums.dock")
    assert "row_sums         1  exact variant, bit for bit" in drydock("verify", tmp_path / "sums.dock", script).stdout
    report = drydock("verify", tmp_path / "sums.dock", script, "misaligned").stdout
    assert "row_sums         1  fallback, within tolerance" in report
    assert "total            1  the JIT differs from itself" in report


def test_verify_fails_on_an_edited_stage_and_on_a_miss(gpu, bundle, drydock, tmp_path):
    script = harness.write(tmp_path / "unchecked.py", (CASES / "add_sizes.py").read_text().replace("assert ", ""))
    drydock("build", script, "-o", tmp_path / "add.dock")
    ptx = drydock("show", tmp_path / "add.dock", "add", "--stage", "ptx", "--variant", "0").stdout
    assert "add.f32" in ptx
    harness.write(tmp_path / "add.ptx", ptx.replace("add.f32", "add.rz.f32"))  # wrong only in the last bit
    drydock(
        "resume", tmp_path / "add.dock", "add", tmp_path / "add.ptx", "--variant", "0", "-o", tmp_path / "edited.dock"
    )
    assert "add (edited): in out, " in drydock("verify", tmp_path / "edited.dock", script, status=1).stderr
    assert "is not in the bundle" in drydock("verify", bundle("square"), script, status=1).stderr


def test_tuning_resets_outputs_and_compiles_nothing(gpu, bundle, drydock, tmp_path):
    tuned = shutil.copy(bundle("every_config"), tmp_path / "tuned.dock")
    assert (
        "count   n=5000" in drydock("tune", tuned, CASES / "reset_to_zero.py", "--drop-losers", CC="/bin/false").stdout
    )
    assert not (tmp_path / "triton").exists()
    assert len({variant["constants"]["BLOCK"] for variant in harness.inspect(tuned)["kernels"][0]["variants"]}) == 1
    drydock("run", "--strict", tuned, CASES / "reset_to_zero.py")


@pytest.mark.parametrize("script", [CASES / "reset_to_zero.py", WORKLOADS["torch_compile"]], ids=lambda path: path.stem)
def test_a_build_on_the_gpu_runs_for_real(gpu, drydock, tmp_path, script):
    assert "untuned" not in drydock("build", script, "--on-gpu", "-o", tmp_path / "real.dock").stdout
    assert "bit for bit" in drydock("verify", tmp_path / "real.dock", script).stdout
