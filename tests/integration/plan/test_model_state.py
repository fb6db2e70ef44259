"""A model's state and constants, from the script to the plan's results."""

import pytest
from support import harness, oracle

pytestmark = pytest.mark.lengthy

SCRIPT = harness.DATA / "functions/stateful.py"


def test_state_is_kept_as_eager_torch_keeps_it(built):
    oracle.verify(built(SCRIPT), SCRIPT)


def test_a_model_on_the_meta_device_gives_the_same_bundle(built):
    assert built(SCRIPT, "--", "meta").read_bytes() == built(SCRIPT).read_bytes()
