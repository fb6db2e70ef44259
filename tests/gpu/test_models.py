"""Whole models beside eager torch, at their smallest, an odd and a large size. The sanitizer's are `matrix` too."""

import shutil
import sys

import pytest
from support import faults, harness
from support.architectures import MODELS, NAMES, SAMPLES

pytestmark = pytest.mark.gpu


def verify(bundle, script, *arguments):
    report = harness.drydock("verify", bundle, script, "--", *arguments).stdout
    assert "passes" in report and "not checked" not in report, report


def sanitized(lacking, *command):
    tool = shutil.which("compute-sanitizer") or lacking("compute-sanitizer is not installed")
    # torch's own cache would hide a stray access, within one of its large allocations.
    env = harness.with_tests_on_path() | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    options = ("--error-exitcode", "9", "--report-api-errors", "no", "--target-processes", "all")
    return harness.run([tool, *options, sys.executable, *command], env=env).stdout


@pytest.mark.parametrize("sample", [*SAMPLES, "chain", "features", "projections", "residuals"])
def test_a_sample_agrees_with_eager_torch(gpu, built, sample):
    script = MODELS / f"{sample}.py"
    verify(built(script, "--target", gpu), script)


@pytest.mark.matrix
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_is_clean_under_the_sanitizer(gpu, built, lacking, sample):
    script = MODELS / f"{sample}.py"
    report = sanitized(lacking, "-m", "drydock", "verify", "--no-eager", built(script, "--target", gpu), script)
    assert "ERROR SUMMARY: 0 errors" in report


def test_a_bad_index_stays_in_bounds_is_reported_and_spoils_the_results(gpu, built, lacking):
    report = sanitized(lacking, faults.SCRIPT, "on_gpu", built(faults.SCRIPT, "--target", gpu))
    faults.check_outcomes(next(line for line in report.splitlines() if line.startswith("{")))


@pytest.mark.matrix
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", NAMES)
def test_an_architecture_agrees_with_eager_torch(gpu, tmp_path, name, dtype):
    script, bundle = MODELS / "survey.py", tmp_path / "model.dock"
    harness.drydock("build", script, "-o", bundle, "--target", gpu, "--exact-only", "--", name, dtype)
    verify(bundle, script, name, dtype)
