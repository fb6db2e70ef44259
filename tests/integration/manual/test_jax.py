"""The manual's JAX, whose CPU backend stands for a GPU."""

import shutil

import pytest
from integration.manual.blocks import runs
from support.harness import ROOT
from support.xla.running import on_cpu

pytestmark = pytest.mark.lengthy


@runs(jitted=("jax", "@jax.jit"), ref=("jax", "new_ref"))
def test_a_step_and_a_ref(jitted, ref, built, drivers, tmp_path):
    shutil.copy(built(ROOT / "examples/jax/ops.py"), tmp_path / "ops.dock")
    (tmp_path / "main.py").write_text(f"{jitted.text}{ref.text}print(f'{{weights[9]:.3f}} {{halved[9]:.3f}}')")
    assert on_cpu(drivers, "main.py", cwd=tmp_path).stdout == "0.700 0.350\n"
