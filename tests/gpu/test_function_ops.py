"""Functions from Python on a real GPU: with torch, with CuPy and as custom ops."""

import importlib.util
import os
import sys

import harness
import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("group", ["torch", "cupy", "ops"])
def test_functions_from_python(bundle, tmp_path, group):
    if group == "cupy" and not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed")
    caches = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    program = harness.TESTS / "gpu/programs/function_ops.py"
    harness.run([sys.executable, program, bundle("wrappers"), group], env=os.environ | caches)
