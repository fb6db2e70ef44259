"""Sorts, scans, scatters, bags and complex arithmetic give what eager torch does, over dynamic sizes."""

import sys

import pytest
from support import harness

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("group", ["sorts", "long_rows", "scatters", "embeddings", "numerics", "complex"])
def test_each_case(gpu, group, tmp_path):
    bundle = tmp_path / "operators.dock"
    harness.drydock("build", harness.SCRIPTS / "operators.py", "-o", bundle, "--target", gpu, "--", group)
    program = harness.TESTS / "gpu/programs/operators.py"
    harness.run([sys.executable, program, bundle, group], env=harness.with_tests_on_path())
