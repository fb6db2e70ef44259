import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support import harness

from drydock.bundle import read_bundle, write_bundle

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def no_gpu():
    """Builds that name no target take sm_90 only where there is no GPU."""
    return os.environ | dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "")


@pytest.fixture
def folder(tmp_path, built):
    """A reader's folder, with the bundle of examples/add."""
    (tmp_path / "reader").mkdir()
    shutil.copy(built(harness.ROOT / "examples/add/add.py"), tmp_path / "reader/add.dock")
    return tmp_path / "reader"


@pytest.fixture
def script(folder):
    """`script("vector_add.py", "add.py")` puts one of scripts/ in the folder, under the name that the page uses."""
    return lambda name, called=None: shutil.copy(SCRIPTS / name, folder / (called or name))


@pytest.fixture
def everything(built, folder):
    """The examples' `add`, `square_kernel` and `mlp`, a tuned `matmul`, and two small functions."""
    scripts = ["tests/data/cases/matmul_tuned.py", "examples/mlp/mlp.py", "tests/data/functions/wrappers.py"]
    scripts.append("examples/tvm_ffi/square.py")
    parts = [read_bundle(path) for path in (folder / "add.dock", *(built(harness.ROOT / name) for name in scripts))]
    (mlp,), wrappers = parts[2].functions, {function.name: function for function in parts[3].functions}
    functions = (mlp, replace(wrappers["row_sums"], name="softmax"), replace(wrappers["add"], name="sum_of_two"))
    kernels = tuple(kernel for part in parts for kernel in part.kernels)
    write_bundle(folder / "all.dock", replace(parts[3], kernels=kernels, functions=functions), strip=True)
    return folder / "all.dock"
