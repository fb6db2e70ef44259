"""Functions on real torch tensors, and as custom ops. tests/launch/test_functions.py has the other frameworks."""

import sys
from pathlib import Path

import harness

HERE = Path(__file__).parent


def test_torch_gets_ordinary_tensors_and_ops_that_compile(built, drivers, tmp_path):
    env = drivers.environment(log=tmp_path / "log") | {"CUDA_VISIBLE_DEVICES": ""}
    harness.run([sys.executable, HERE / "python_on_host.py", built(HERE / "scripts/wrappers.py"), "aot_eager"], env=env)
