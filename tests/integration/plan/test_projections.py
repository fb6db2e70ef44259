"""Products of a few rows take one launch with what is around them, and only where that computes the same."""

import pytest
from support import harness, oracle
from support.architectures import MODELS

pytestmark = pytest.mark.lengthy

SCRIPT = MODELS / "projections.py"


def test_each_takes_the_launches_that_its_name_says_and_agrees_with_eager_torch(built):
    bundle = built(SCRIPT, "--exact-only")
    report = harness.inspect(bundle)
    launches = {function["name"]: function["launches"] for function in report["functions"]}
    assert launches == {name: int(name[-1]) for name in launches} and len(launches) == 12
    oracle.verify(bundle, SCRIPT)
