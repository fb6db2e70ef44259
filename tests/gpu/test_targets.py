"""A script is told of a GPU what torch and Triton say of the real one."""

import json

import pytest
from support import harness

from drydock.schema.target.gpus import CARDS

pytestmark = pytest.mark.gpu

SCRIPT = """
    import json, torch, triton, triton.language as tl

    @triton.jit
    def fill(x):
        tl.store(x, 1.0)

    fill[(1,)](torch.empty(1, device="cuda"))
    names = (
        "name major minor multi_processor_count warp_size max_threads_per_multi_processor regs_per_multiprocessor "
        "shared_memory_per_block_optin shared_memory_per_multiprocessor total_memory L2_cache_size is_integrated"
    )
    told = {name: getattr(torch.cuda.get_device_properties(0), name) for name in names.split()}
    by_triton = triton.runtime.driver.active.utils.get_device_properties(0)
    told |= {name: by_triton[name] for name in ("max_shared_mem", "max_num_regs", "multiprocessor_count", "warpSize")}
    print(json.dumps(told))
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return harness.write(tmp_path_factory.mktemp("told") / "told.py", SCRIPT)


def told_in(done):
    return json.loads(next(line for line in (done.stdout + done.stderr).splitlines() if line.startswith("{")))


@pytest.fixture(scope="module")
def real(gpu, script):
    return told_in(harness.python("import runpy, sys; runpy.run_path(sys.argv[1])", script))


def told_by_build(script, *flags):
    return told_in(harness.drydock("build", script, "-o", script.with_suffix(".dock"), "--exact-only", *flags))


def test_the_gpu_present_is_described_as_it_is(real, script):
    # The driver and torch have been seen to differ by 64 KiB in the total.
    assert told_by_build(script) == real | {"total_memory": pytest.approx(real["total_memory"], abs=2**20)}


def test_the_listed_card_agrees_with_the_real_one(real, script):
    if not any(card.device == real["name"] for card in CARDS):
        pytest.skip(f"{real['name']} is not listed")
    # What the driver keeps for itself varies with its release and with ECC.
    expected = real | {"total_memory": pytest.approx(real["total_memory"], rel=0.03)}
    assert told_by_build(script, "--target", real["name"]) == expected


def test_the_real_card_gets_its_own_plan(gpu, real, tmp_path):
    count = real["multi_processor_count"]
    cards = (f"{gpu},name={name},sms={count}" for name in ("A twin", real["name"], "Z twin"))
    flags = [f"--target={card}" for card in cards]
    harness.drydock("build", harness.SCRIPTS / "by_card.py", "-o", tmp_path / "cards.dock", *flags)
    program = """
        import sys, torch, drydock
        x = torch.zeros(512, device="cuda")
        drydock.load(sys.argv[1]).fill_all(x)
        print(int(x[1]), int(x.count_nonzero()))
    """
    programs = count + (2 if count == 114 else 4)
    assert harness.python(program, tmp_path / "cards.dock").stdout.split() == [str(count), str(programs)]
