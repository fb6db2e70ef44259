"""Replaced operators leave Inductor nothing to fall back on, and their plans are right on the CPU."""

import pytest
from support import harness, oracle

pytestmark = pytest.mark.lengthy

WIDER = {"sorts": "sm_100", "long_rows": "sm_80", "scatters": "gfx942", "numerics": "sm_80", "embeddings": "sm_90"}


@pytest.mark.parametrize(
    ("cases", "target"),
    [("complex:rotary,stft", "sm_90"), *(pytest.param(*pair, marks=pytest.mark.matrix) for pair in WIDER.items())],
)
def test_a_plan_equals_eager(cases, target, tmp_path):
    script, bundle = harness.SCRIPTS / "operators.py", tmp_path / "operators.dock"
    harness.drydock("build", script, "-o", bundle, "--target", target, "--", cases)
    oracle.verify(bundle, script, cases)
