"""Functions from Python on a real GPU: with torch, with CuPy, with JAX and as custom ops."""

import importlib.util
import os
import sys

import harness
import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("group", ["torch", "cupy", "jax", "ops"])
def test_functions_from_python(bundle, tmp_path, group):
    if group in ("cupy", "jax") and not importlib.util.find_spec(group):
        pytest.skip(f"{group} is not installed")
    caches = {"TRITON_CACHE_DIR": str(tmp_path / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor")}
    program = harness.TESTS / "gpu/programs/function_ops.py"
    env = os.environ | caches | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # other tests share the GPU
    harness.run([sys.executable, program, bundle("wrappers"), group], env=env)
