"""Go programs on a real GPU. Where there is no Go, put them in the folder that DRYDOCK_GPU_BUNDLES names."""

import os
from pathlib import Path

import pytest
from support import go, models
from support.harness import locked, run

pytestmark = [pytest.mark.gpu, pytest.mark.go]


@pytest.fixture(scope="module")
def program(gpu, built, shared_folder):
    def program(name):
        folder = Path(os.environ.get("DRYDOCK_GPU_BUNDLES") or shared_folder) / f"go-{name}"
        with locked(folder):
            if not (folder / name).exists():
                getattr(go, name)(folder, lambda script, *flags: built(script, *flags, "--target", gpu))
        return folder / name

    return program


def test_the_example(program):
    assert run([program("example")]).stdout == "0 of 5001 results are wrong\n"


@pytest.mark.parametrize("scenario", ["values", "memory", "model", "goroutines"])
def test_results(scenario, program, tmp_path):
    run([program("scenarios"), scenario, models.checkpoint(tmp_path), "values"])
