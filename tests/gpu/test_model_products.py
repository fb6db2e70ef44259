"""Products and convolutions with what is fused into them, on a GPU."""

import pytest
from support import harness
from support.architectures import MODELS

pytestmark = pytest.mark.gpu

SCRIPT = MODELS / "products.py"


def test_they_agree_with_eager_torch_before_and_after_tuning(gpu, built, tmp_path):
    bundle = built(SCRIPT, "--target", gpu, "--configs", "all")
    assert "rows=200" in harness.drydock("verify", bundle, SCRIPT).stdout
    harness.drydock("tune", bundle, SCRIPT, "-o", tuned := tmp_path / "tuned.dock")
    harness.drydock("verify", tuned, SCRIPT)
