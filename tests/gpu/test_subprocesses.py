"""Workers on a GPU, and the vendor's own answers beside a build's."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import harness

pytestmark = pytest.mark.gpu

RANKS, QUERIES = (Path(__file__).with_name("programs") / name for name in ("ranks.py", "queries.py"))


def test_workers_are_built_served_tuned_and_verified(tmp_path):
    bundle, environment = tmp_path / "ranks.dock", os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "triton")}
    harness.drydock("build", RANKS, "-o", bundle, "--configs", "all")
    harness.drydock("run", "--strict", bundle, RANKS, env=environment)
    assert not list(tmp_path.rglob("*.cubin"))
    tuned = harness.drydock("tune", shutil.copy(bundle, tmp_path / "tuned.dock"), RANKS).stdout
    assert "n=4096" in tuned and "n=8192" in tuned
    rows = [line.split() for line in harness.drydock("verify", bundle, RANKS).stdout.splitlines()]
    assert ["double", "2"] in [row[:2] for row in rows] and any(row[:1] == ["norm"] and "passes" in row for row in rows)


def test_a_build_hears_what_the_gpu_says(tmp_path):
    real = harness.run([sys.executable, QUERIES], env=harness.with_tests_on_path())
    built = harness.drydock("build", QUERIES, "-o", tmp_path / "b.dock", "--exact-only")
    assert [line for line in built.stdout.splitlines() if line.startswith("ANSWER")] == real.stdout.splitlines()
