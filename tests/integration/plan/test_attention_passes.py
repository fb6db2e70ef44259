"""Passes drop and join the work around attention, and only where that computes the same."""

import pytest
from support import harness, oracle
from support.architectures import MODELS

pytestmark = pytest.mark.lengthy

SCRIPT = MODELS / "attention_passes.py"


def test_each_takes_the_launches_that_its_name_says_and_agrees_with_eager_torch(built):
    bundle = built(SCRIPT, "--exact-only")
    launches = {function["name"]: function["launches"] for function in harness.inspect(bundle)["functions"]}
    assert launches == {name: int(name[-1]) for name in launches} and len(launches) == 15
    oracle.verify(bundle, SCRIPT)


def test_launches_are_joined_for_amd_whose_configs_hold_options(built, tmp_path):
    script = tmp_path / "independent.py"
    script.write_text(
        "import drydock, torch\n"
        'example = torch.randn(64, 512, device="cuda"), torch.randn(4096, device="cuda")\n'
        'drydock.function(lambda x, y: (x.sum(1), y.sin()), example, name="both")\n'
    )
    (function,) = harness.inspect(built(script, "--exact-only", "--target", "gfx942"))["functions"]
    assert function["launches"] == 1
