"""`verify` and `tune` of a small model. tests/integration/plan/test_oracle.py has the same with no GPU."""

import re
from dataclasses import replace

import pytest
from support import harness

from drydock.bundle import read_bundle, write_bundle

pytestmark = pytest.mark.gpu

SCRIPT = harness.SCRIPTS / "small_decoder.py"


@pytest.fixture
def decoder(gpu, built):
    return built(SCRIPT, "--target", gpu, "--configs", "all")


def test_a_tuned_model_is_still_right(decoder, tmp_path):
    report = harness.drydock("tune", decoder, SCRIPT, "-o", tuned := tmp_path / "tuned.dock", "--drop-losers").stdout
    assert re.search(r"squared_relu +count=224 +BLOCK=\d+", report)
    variants = (variant for kernel in read_bundle(tuned).kernels for variant in kernel.variants)
    assert sum(len(variant.config.wins) for variant in variants if variant.config) > 5
    (region,) = read_bundle(tuned).functions[1].plans[0].regions
    assert len(region.profiles) > 3 and all(0.5 < time < 1000 for one in region.profiles for time in one.microseconds)
    report = harness.drydock("verify", tuned, SCRIPT).stdout
    assert all(re.search(rf"prefill +tokens={size} +result .* passes", report) for size in (7, 2, 9, 40))


def test_the_launch_after_a_dropped_one_is_named(decoder, tmp_path):
    contents = read_bundle(decoder)
    (function,) = (function for function in contents.functions if function.name == "prefill")
    (plan,) = function.plans
    (region,) = plan.regions
    at = next(at for at, step in enumerate(region.steps) if step[0][0].kernel.startswith("squared_relu@"))
    plan = replace(plan, regions=(replace(region, steps=region.steps[:at] + region.steps[at + 1 :]),))
    write_bundle(damaged := tmp_path / "damaged.dock", replace(contents, functions=(replace(function, plans=(plan,)),)))
    assert (
        f"The first launch that departs is {at + 1} of" in harness.drydock("verify", damaged, SCRIPT, status=1).stderr
    )
