"""A plan knows the user's lines behind each launch, and `tune` adds their times."""

import pytest
from support import harness, oracle

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

DECODER = harness.SCRIPTS / "small_decoder.py"
WRAPPERS = """
import torch, triton, triton.language as tl
import drydock

@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))

def doubled(x):
    out = torch.empty_like(x)  # secret
    double[(x.numel() // 16,)](
        x, out, 16  # secret
    )
    return out

def twice(x):
    return doubled(doubled(x))  # secret

def main(token):
    drydock.function(twice, (torch.ones(48, device="cuda"),))  # secret
    drydock.function(twice, (torch.empty(48, dtype=torch.int64, device="cuda"),), name="indices")

main("secret")
"""


def test_a_models_launches_have_the_lines_that_were_fused_into_them(built):
    choose, _ = read_bundle(built(DECODER, "--configs", "all")).functions
    launches = [step[0][0] for step in choose.plans[0].regions[0].steps]
    texts = [[[frame.statement.strip() for frame in stack] for stack in launch.stacks] for launch in launches]
    assert {"x = self.norm(self.embed(ids))", "self.cache.index_copy_(0, positions, x)"} <= {one[0] for one in texts[0]}
    # One of our own kernels, which no line of the user's launches by name.
    at = texts.index([["raised = self.up(mixed)", "return model(ids).argmax(-1)"]])
    assert launches[at].kernel.startswith("drydock_") and launches[at].location == "small_decoder.py:37"


def test_a_wrapper_keeps_only_the_statements_that_launch_and_is_timed_at_its_example(tmp_path, drivers):
    script, bundle = harness.write(tmp_path / "twice.py", WRAPPERS), tmp_path / "twice.dock"
    harness.drydock("build", script, "-o", bundle, "--target", "sm_90", "--exact-only", "-j", "1")
    done = oracle.on_driver(drivers, "tune", bundle, script)
    assert "Stored the time of each launch of twice," in done.stdout and "indices was not timed" in done.stderr
    indices, twice = (function.plans[0].regions[0] for function in read_bundle(bundle).functions)
    assert "secret" not in repr(twice) and not indices.profiles
    ((inner, outer),) = twice.steps[0][0][0].stacks
    assert (inner.function, inner.start, inner.statement.count("\n")) == ("doubled", 11, 2)
    assert (outer.line, outer.statement) == (17, "    return doubled(doubled(x))")
    assert [(one.first, one.last) for one in twice.temporaries] == [(0, 1)]
    assert [profile.microseconds for profile in twice.profiles] == [(3.0, 3.0)]  # the made-up clock counts programs
