"""Joined launches and attention's last program need programs that run at once, which only a GPU has."""

import pytest
from support import harness
from support.architectures import MODELS

pytestmark = pytest.mark.gpu

SCRIPT = MODELS / "attention_passes.py"


def test_the_passes_around_attention_agree_with_eager_torch(gpu, built):
    report = harness.drydock("verify", built(SCRIPT, "--target", gpu, "--exact-only"), SCRIPT).stdout
    assert "two_layers_over_caches_6" in report
