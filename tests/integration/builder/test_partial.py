"""--keep-partial, for each way in which a build can fail."""

import json

import pytest
from support import harness
from support.builds import script_in

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

START = """
@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1)

fill[(1,)](x, 8)
fill[(1,)](x, 16).n_regs
"""
# The pause lets the first launch's variant reach the log.
ENDINGS = {
    "raise KeyError('late')": ("KeyError: 'late'", [8, 16]),
    "fill[(1,)](x, 3); fill[(1,)](x, 32)": ("power of 2", [8, 16, 32]),
    "if not (pid := os.fork()): fill[(1,)](x, 4); os._exit(0)\nos.waitpid(pid, 0); sys.exit(3)": (
        "status 3",
        [4, 8, 16],
    ),
    "import time; time.sleep(1); os.kill(os.getpid(), 9)": ("SIGKILL", [8, 16]),
}
FLAGS = ("--exact-only", "-j", "1", "--keep-partial", "--target", "sm_90")


def sizes_in(bundle, target="sm_90"):
    (kernel,) = read_bundle(bundle).kernels
    return sorted(variant.guards[1].value.number for variant in kernel.variants if variant.target == target)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_late_failure_keeps_the_launches_and_still_fails(command, tmp_path, ending):
    cause, sizes = ENDINGS[ending]
    done = command("build", script_in(tmp_path, START + ending), *FLAGS, status=1)
    assert cause in done.stderr and "script.dock holds what had been recorded" in done.stderr
    assert sizes_in(tmp_path / "script.dock") == sizes
    assert "It is partial: the build of script.py for sm_90 failed." in command("inspect", "script.dock").stdout


def test_an_interrupt_keeps_them_too(tmp_path):
    script = script_in(tmp_path, f"{START}import time; time.sleep(1); os.kill(os.getppid(), 15); time.sleep(60)")
    done = harness.drydock("build", script, *FLAGS, cwd=tmp_path, status=128 + 15)
    assert "was interrupted" in done.stdout and sizes_in(tmp_path / "script.dock") == [8, 16]


def test_a_failed_suite_is_built_for_every_target_and_merges_with_the_rest(command, tmp_path):
    script_in(tmp_path, f"{START}def test_fails(): assert x is None\ndef test_more(): fill[(1,)](x, 4)", "test_ops.py")
    done = command("build", "-m", "pytest", *FLAGS, "--target", "sm_80", "--", "-q", status=1)
    assert "error: pytest exited with status 1" in done.stderr and "1 failed, 1 passed" in done.stdout
    command("build", script_in(tmp_path, f"{START}fill[(1,)](x, 2)"), *FLAGS)
    assert "partial" not in json.loads(command("inspect", "script.dock", "--json").stdout)
    command("merge", "pytest.dock", "script.dock", "-o", "script.dock")
    assert [sizes_in(tmp_path / "script.dock", target) for target in ("sm_80", "sm_90")] == [[4, 8, 16], [2, 4, 8, 16]]
    reasons = json.loads(command("inspect", "script.dock", "--json").stdout)["partial"]
    assert reasons == [f"the build of pytest for {target} failed" for target in ("sm_80", "sm_90")]


def test_declared_functions_are_kept(command, tmp_path):
    text = (harness.SCRIPTS / "by_card.py").read_text()
    command("build", harness.write(tmp_path / "late.py", f"{text}1 / 0"), *FLAGS, status=1)
    assert [function.name for function in read_bundle(tmp_path / "late.dock").functions] == ["fill_all"]


def test_an_early_failure_leaves_the_old_bundle(command, tmp_path):
    (tmp_path / "script.dock").write_text("old")
    assert "nothing to keep" in command("build", script_in(tmp_path, "1 / 0"), *FLAGS, status=1).stderr
    assert (tmp_path / "script.dock").read_text() == "old"
