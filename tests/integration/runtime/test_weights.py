"""Weights from C, and the checkpoint fuzzer's corpus, under the sanitizers."""

import os

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import harness
from support.checkpoints import NO_WEIGHTS, weight
from support.fuzz import checkpoints, native, seeds
from support.models import tiny_bundle

pytestmark = pytest.mark.sanitizer


@pytest.fixture
def run_scenario(run_c, built, tmp_path):
    def run(scenario, count=3_000_001, **options):
        targets = ("--target", "sm_90", "--target", "gfx942")
        bundle = tiny_bundle(built, tmp_path / "w.dock", *targets, **NO_WEIGHTS, w=weight("w", (count,)))
        save_file({"w": np.arange(count, dtype="f4")}, path := tmp_path / "w.safetensors")
        os.utime(path, (0, 0))
        run_c("weights", scenario, bundle, path, linking=["-Wl,--wrap=dlopen"], logs=False, **options)

    return run


@pytest.mark.parametrize(
    "scenario",
    ["from_a_file", "in_the_callers_own_context", "from_memory", "a_file_that_shrinks", "a_file_that_is_written"],
)
def test_a_scenario(run_scenario, scenario):
    run_scenario(scenario)


@pytest.mark.parametrize("scenario", ["from_a_file", "from_memory"])
def test_on_amd(run_scenario, scenario):
    run_scenario(scenario, devices="gfx942,gfx942")


@pytest.mark.parametrize("scenario", ["from_a_file", "a_file_that_shrinks"])
def test_the_threads_do_not_race(run_scenario, scenario):
    run_scenario(scenario, sanitize="thread")


def test_a_failing_driver(run_scenario):
    run_scenario("with_a_failing_driver", count=1_000_000)


def test_what_the_fuzzer_kept(program, tmp_path):
    executable, _ = program(
        *native.sources_of("checkpoint"), native.SANITIZERS, native.HERE / "replay.c", with_driver=False
    )
    paths = seeds.as_files([*checkpoints.SEEDS, *seeds.kept_inputs("checkpoint")], tmp_path)
    for mode in ("as-is", "repaired"):
        found = harness.run(["setarch", "-R", executable, mode, *paths]).stdout.split()
        assert set(found[: len(checkpoints.SEEDS)]) == {"0"} and "11" in found
