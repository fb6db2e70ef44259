"""Products of many rows and convolutions take in the work around them, and only where that computes the same."""

import pytest
from support import harness, oracle
from support.architectures import MODELS

pytestmark = pytest.mark.lengthy

SCRIPT = MODELS / "products.py"
LAUNCHES = {
    "shared_input": 2,
    "dependent_products": 2,
    "write_between_products": 3,
    "read_across_tiles": 2,
    "expanded_weight": 1,
    "one_term": 1,
    "long_sum": 2,
    "ranges": 4,  # of which a call runs two
    "residual_block": 4,
    "long_window": 3,
    "dynamic_window": 2,
    "shared_image": 2,
}


def test_each_takes_few_launches_and_agrees_with_eager_torch(built):
    bundle = built(SCRIPT, "--exact-only")
    report = harness.inspect(bundle)
    assert {function["name"]: function["launches"] for function in report["functions"]} == LAUNCHES
    assert "132 SMs" not in harness.drydock("inspect", bundle).stdout
    oracle.verify(bundle, SCRIPT)


@pytest.mark.matrix
@pytest.mark.parametrize("target", ["sm_80", "sm_100", "gfx942"])
def test_other_targets_agree_too(target, tmp_path):
    harness.drydock("build", SCRIPT, "-o", bundle := tmp_path / "products.dock", "--target", target)
    oracle.verify(bundle, SCRIPT)
