"""The model front end: its plans on the CPU beside eager torch, its refusals, and the sample models' builds."""

import json
import re

import pytest
from support import faults, harness, oracle
from support.architectures import MODELS, SAMPLES

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

TARGETS = ("sm_80", "sm_90", "sm_100", "gfx942")


def functions_in(bundle):
    return {function.name: function for function in read_bundle(bundle).functions}


@pytest.fixture(scope="module")
def features(built):
    return built(MODELS / "features.py", "--exact-only")


def test_each_feature_agrees_with_eager_torch(features):
    compared = {comparison.function for comparison in oracle.verify(features, MODELS / "features.py")}
    assert compared == functions_in(features).keys() and len(compared) == 23


def test_a_function_needs_an_instance_only_for_what_it_keeps(features):
    with_model = {name for name, function in functions_in(features).items() if function.model}
    assert with_model >= {"host_tensors", "kernels_between_operators", "state_and_weights_as_results"}
    assert not with_model & {"products", "written_inputs", "dataclasses_and_branches", "integers", "scales"}


def test_sizes_are_traced_only_as_the_model_relates_them(features):
    functions = functions_in(features)
    (plan,) = functions["inferred_sizes"].plans
    assert sorted(region.bounds[0] for region in plan.served_regions) == [(0, 0), (1, 1), (2, 2**31 - 1)]
    assert any("x.shape[0] and y.shape[0] to be related" in region.rejection for region in plan.regions)
    assert len(functions["scales"].plans[0].regions) == 1


def test_an_offset_into_an_inputs_storage_needs_the_input_at_its_start(features):
    assert [check[:2] for check in functions_in(features)["offsets"].input_checks] == [(0, "storage_offset")]


def test_a_written_input_may_overlap_no_other(features):
    (plan,) = functions_in(features)["written_inputs"].plans
    assert plan.written_inputs == [0] and "it writes x, which overlaps y" in plan.regions[0].rejection


def test_a_bad_index_stays_in_bounds_is_reported_and_spoils_the_results(built):
    code = "import sys, pathlib; from support.oracle.scripts import run_on_cpu as run; "
    code += "run(pathlib.Path(sys.argv[1]), sys.argv[2:], 'sm_90')"
    bundle = built(faults.SCRIPT, "--exact-only")
    done = harness.python(code, faults.SCRIPT, "interpreted", bundle, env=harness.with_tests_on_path())
    faults.check_outcomes(done.stdout)


def test_all_that_cannot_be_built_is_named_at_once_with_its_line(tmp_path):
    script = MODELS / "refused.py"
    done = harness.drydock("build", script, "-o", tmp_path / "x.dock", "--target", "sm_90", status=1)
    messages, lines = json.loads(done.stdout), faults.marked_lines(script)
    for name, marker, text in [
        ("everything_at_once", "eigenvalues", "eigh"),
        ("everything_at_once", "random", "rand_like.*argument"),
        ("everything_at_once", "branch", "reads a tensor's data on the host"),
        ("everything_at_once", "special", "airy_ai"),
        ("everything_at_once", "special", "nonzero"),
        ("shape_from_data", "mask", "depends on"),
        ("written_view", "view", "later written"),
        ("gradient", "gradient", "takes a gradient"),
        ("loop_on_data", "loop", "reads a tensor's data on the host"),
    ]:
        assert re.search(rf"refused.py:{lines[marker]}: error: .*{text}", messages[name]), messages[name]
    assert f"refused.py:{lines['unrolled']}, which probably uses a dynamic size" in messages["every_size"]
    assert done.stderr.count("Lowering every_size") < 6
    assert "box is a Box that holds tensors" in messages["boxed"]
    assert "writes a tensor that it did not make" in messages["writing_branch"]
    assert "model.eval()" in messages["training"]


def test_builds_repeat_their_bytes(built, tmp_path):
    """The second build has other hashes of text, another folder and no cache."""
    script = MODELS / "residuals.py"
    again = ("build", script, "-o", "again.dock", "--no-cache", "--exact-only", "--target", "sm_90")
    done = harness.drydock(*again, cwd=tmp_path, env=harness.with_tests_on_path() | {"PYTHONHASHSEED": "7"})
    assert (tmp_path / "again.dock").read_bytes() == built(script, "--exact-only").read_bytes()
    assert "Lowering mean_of_sums for sm_90" in done.stderr


def test_a_llama_compiles_its_equal_layers_once_and_agrees_with_eager_torch(built):
    bundle = built(MODELS / "survey.py", "--exact-only", "--target", "sm_80", "--", "llama", "bfloat16")
    (plan,) = functions_in(bundle)["forward"].plans
    assert len(read_bundle(bundle).kernels) < 0.8 * len(plan.launches)
    oracle.verify(bundle, MODELS / "survey.py", "llama", "bfloat16")


def test_a_norm_that_changes_almost_nothing_biases_no_sum(built):
    script = MODELS / "residuals.py"
    oracle.verify(built(script, "--exact-only"), script)


@pytest.mark.matrix
@pytest.mark.workload
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_sample_builds_for_all_its_sizes(sample, target, tmp_path):
    arguments = ("--", "2") if sample == "llama" else ()
    flags = ("-o", tmp_path / "x.dock", "--target", target, "--no-data", "--exact-only")
    harness.drydock("build", MODELS / f"{sample}.py", *flags, *arguments)
    plans = [plan for function in functions_in(tmp_path / "x.dock").values() for plan in function.plans]
    assert plans and not any(region.rejection for plan in plans for region in plan.regions)
