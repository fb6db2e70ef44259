"""Which of a model's launches start early, and that each keeps the rule that makes this safe."""

import pytest
import torch
import triton
import triton.language as tl
from support import harness, oracle
from support.architectures import MODELS
from support.interpreter import OutOfBounds, interpreting

from drydock.bundle import read_bundle
from drydock.plan.kernels.dependent import loads_early, wait
from drydock.plan.kernels.faults import drydock_spoil
from drydock.views.inspect.costs import workspace_range

pytestmark = pytest.mark.lengthy

SCRIPT = MODELS / "chain.py"


def launches_in(bundle):
    """For each function: each launch's kernel, and whether it starts early."""
    return {
        function.name: [
            (launch.kernel.partition("@")[0], any(name == "launch_pdl" and on.plain for name, on in launch.options))
            for launch in function.plans[0].launches
        ]
        for function in read_bundle(bundle).functions
    }


def temporaries_of(bundle, name):
    (function,) = (one for one in read_bundle(bundle).functions if one.name == name)
    operands = (operand for launch in function.plans[0].launches for operand in launch.operands)
    return {one.register for one in operands if one.dtype and one.memory == len(function.inputs + function.outputs)}


@pytest.fixture(scope="module")
def chain(built):
    return built(SCRIPT, "--exact-only", "--target", "sm_90")


def test_each_function_agrees_with_eager_torch(chain):
    oracle.verify(chain, SCRIPT)


def test_a_launch_starts_early_unless_it_is_first_or_a_users_or_loads_early_what_the_plan_writes(chain):
    kernels, are_early = zip(*launches_in(chain)["early_loads"], strict=True)
    assert kernels[2:] == ("drydock_scale", "drydock_scale", "double", "drydock_scale")
    assert are_early == (False, True, False, False, False, True)
    assert len(temporaries_of(chain, "early_loads")) == 3


def test_nothing_overlaps_beside_a_users_dependent_launch(chain):
    assert [is_early for _, is_early in launches_in(chain)["beside_a_users"]] == [False, True, False, False]
    assert len(temporaries_of(chain, "beside_a_users")) == 3


def test_narrow_temporaries_take_the_place_of_a_wide_one(chain):
    (function,) = (one for one in read_bundle(chain).functions if one.name == "wide_and_narrow")
    assert workspace_range(function.plans) == (2 * (256 + 64) * 4, 10 * (256 + 64) * 4)


def test_one_launch_spoils_eight_results_and_tells_the_host_even_with_none(chain):
    launches = launches_in(chain)
    assert launches["many_results"].count(("drydock_spoil", True)) == 2
    assert launches["no_result"][-1] == ("drydock_spoil", True)


@pytest.mark.parametrize(
    ("target", "skipped"), [("sm_80", "shared_memory"), pytest.param("sm_90", "all", marks=pytest.mark.matrix)]
)
def test_no_kernel_waits_on_an_older_gpu_or_with_the_pass_off(target, skipped, tmp_path):
    env = harness.with_tests_on_path() | {"DRYDOCK_SKIP_PASSES": skipped}
    harness.drydock("build", SCRIPT, "-o", bundle := tmp_path / "x.dock", "--exact-only", "--target", target, env=env)
    assert not any(is_early for _, is_early in launches_in(bundle)["early_loads"])
    ours = (kernel for kernel in read_bundle(bundle).kernels if kernel.name != "double")
    assert not any(b"griddepcontrol" in variant.stages["ptx"] for kernel in ours for variant in kernel.variants)
    assert len(temporaries_of(bundle, "early_loads")) == 5


def test_results_are_spoilt_from_a_fault_until_the_host_has_cleared_its_word():
    device, host = torch.zeros(1, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)

    def results():
        one, other = torch.full((1500,), 7, dtype=torch.uint8), torch.full((3,), 7, dtype=torch.uint8)
        with interpreting():
            drydock_spoil[(1,)](device, host, one, other, *[None] * 6, 1500, 3, *[0] * 6, (255, 0), True)
        return one.unique().tolist() + other.unique().tolist(), host.item()

    assert results() == ([7, 7], 0)
    device[0] = 99
    assert results() == results() == ([255, 0], 99)
    host[0] = 0
    assert results() == ([7, 7], 0) and device.item() == 0


@loads_early("weight")
@triton.jit
def hasty(x, weight, SLIP: tl.constexpr, DEPENDENT: tl.constexpr):
    factor = tl.load(x if SLIP == "reads x" else weight)
    if SLIP == "writes weight":
        tl.store(weight, factor)
    if SLIP != "ends" or tl.program_id(0) == 0:
        wait(DEPENDENT)
        tl.store(x, factor)


def test_the_interpreter_fails_a_kernel_that_does_not_wait_in_time():
    with interpreting():
        hasty[(2,)](torch.ones(1), torch.ones(1), "", True)
        for slip in ("reads x", "writes weight", "ends"):
            with pytest.raises(OutOfBounds, match=f"{slip} before it waits"):
                hasty[(2,)](torch.ones(1), torch.ones(1), slip, True)
