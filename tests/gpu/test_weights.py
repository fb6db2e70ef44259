"""A model's weights reach a GPU from files and from each framework, and Python's calls give the right values."""

import sys

import pytest
from support import harness, models

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_weights_and_calls(built, gpu, need_library, tmp_path, library):
    need_library(library)
    tiny = models.tiny_bundle(built, tmp_path / "tiny.dock", "--target", gpu)
    env = harness.with_tests_on_path() | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    harness.run([sys.executable, harness.TESTS / "gpu/programs/weights.py", tiny, library], env=env)
