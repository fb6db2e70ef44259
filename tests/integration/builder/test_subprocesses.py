"""Launches in the processes that a script starts."""

import textwrap
import time
from pathlib import Path

import pytest
from support import harness
from support.builds import build, script_in

from drydock.bundle import read_bundle
from drydock.schema.errors import DrydockError

pytestmark = pytest.mark.lengthy

PUT = """
import multiprocessing, signal, subprocess, time

@triton.jit
def put(x, n, WAY: tl.constexpr):
    tl.store(x, WAY + n)

def launch(way):
    put[(1,)](x, 16, way)

def in_fork(work, *arguments):
    worker = multiprocessing.get_context("fork").Process(target=work, args=arguments, name="helper")
    worker.start()
    worker.join()
"""


@pytest.fixture
def build_with(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", harness.with_tests_on_path()["PYTHONPATH"])
    monkeypatch.chdir(tmp_path)
    return lambda text, **settings: build(script_in(tmp_path, PUT + textwrap.dedent(text)), **settings)


def ways_in(kernels):
    (kernel,) = kernels
    return [variant.guards[-1].value.plain for variant in kernel.variants]


def has_ended(number):
    command = Path("/proc", number.read_text(), "cmdline")
    for _ in range(1000):
        if not (command.exists() and command.read_bytes()):
            return True
        time.sleep(0.01)
    return False


def test_every_kind_of_process_is_built(built):
    bundle = built(harness.SCRIPTS / "subprocesses.py", "--exact-only")
    assert sorted(ways_in(read_bundle(bundle).kernels)) == list(range(1, 13))


def test_the_bundle_does_not_depend_on_which_worker_launched_what(build_with):
    text = """
        launch(1)
        handle = put.warmup(x, 16, 2, grid=(1,))
        def work(ways):
            assert handle.n_regs  # it was still compiling at the fork
            for way in ways:
                launch(int(way))
        for ways in sys.argv[1:]:
            in_fork(work, ways)
    """
    one, other = (build_with(text, args=split) for split in (["143", "3"], ["3", "4"]))
    assert ways_in(one.kernels) == [1, 2, 3, 4] and one.data == other.data and not one.notes


def test_options_reach_a_kernel_that_only_a_worker_launches(build_with, tmp_path):
    harness.write(tmp_path / "misses", '{"kernel": "gone", "id": "0", "outcome": "absent"}\n')
    with (tmp_path / "misses").open("a") as log:
        log.write('{"kernel": "put", "id": "0", "outcome": "absent"}\n')
    done = build_with("in_fork(launch, 1)", vary=["n"], kernel="put", misses=[Path("misses")])
    assert ways_in(done.kernels) == [1, 1, 1]
    assert done.notes == "misses:1: warning: this call of gone is left out: the script launches no such kernel."
    with pytest.raises(DrydockError, match=r"no kernel named pot .* It launched: put"):
        build_with("in_fork(launch, 1)", kernel="pot")


def test_a_worker_whose_kernels_are_lost_fails_the_build(build_with):
    with pytest.raises(DrydockError, match="the worker helper crashed"):
        build_with("launch(1); in_fork(lambda: (launch(2), signal.raise_signal(signal.SIGKILL)))")


def test_a_worker_that_fails_keeps_its_launches_and_its_status_and_is_named(build_with, capfd):
    done = build_with("""
        if sys.argv[1:]:
            launch(2)
            raise ValueError("on purpose")
        assert subprocess.call([sys.executable, "script.py", "child"]) == 1
        if not (child := os.fork()):
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)
    assert ways_in(done.kernels) == [2]
    assert (
        " script.py child` ended with status 1" in done.notes
        and "a fork of the script ended with status 7" in done.notes
    )
    printed = capfd.readouterr().err
    assert "ValueError: on purpose" in printed and "drydock/" not in printed


def test_a_script_that_waits_for_any_child_gets_its_own(build_with):
    done = build_with("""
        if not (child := os.fork()):
            signal.pause()
        for way in (1, 2, 3):
            launch(way)
        put.warmup(x, 16, 3, grid=(1,)).n_regs
        signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
        signal.alarm(1)  # by then the front end's last fork has ended
        assert os.wait()[0] == child
    """)
    assert ways_in(done.kernels) == [1, 2, 3]


def test_a_worker_goes_on_after_a_signal_has_made_it_report(build_with):
    done = build_with(
        """
        def work():
            launch(1)
            signal.signal(signal.SIGUSR1, lambda *_: launch(2))
            os.kill(os.getpid(), signal.SIGUSR1)
            launch(3)
        in_fork(work)
    """,
        exact_only=False,
    )
    alone = build_with("launch(1), launch(2), launch(3)", exact_only=False)
    assert sorted(ways_in(done.kernels)) == sorted(ways_in(alone.kernels)) and not done.notes


def test_a_worker_that_outlives_the_script_is_built_named_and_ended(build_with, tmp_path):
    done = build_with("""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.setsid()
            launch(1)
            os.write(writing, b".")
            signal.pause()
        os.read(reading, 1)
        open("number", "w").write(str(child))
    """)
    assert ways_in(done.kernels) == [1] and "still ran when the script ended" in done.notes
    assert has_ended(tmp_path / "number")


SERVER = """
    if sys.argv[1] == "server":
        print(flush=True), time.sleep(60)
    server = subprocess.Popen([sys.executable, "script.py", "server"], start_new_session=True, stdout=subprocess.PIPE)
    server.stdout.readline()
    open("number", "w").write(str(server.pid))
    launch(1)
    exec(sys.argv[1])
"""


def test_a_server_in_its_own_session_is_named_and_ended_before_it_launches(build_with, tmp_path):
    assert "still ran when the script ended" in build_with(SERVER, args=["pass"]).notes
    assert has_ended(tmp_path / "number")


@pytest.mark.parametrize("ending", ["sys.exit(3)", "signal.raise_signal(signal.SIGKILL)"])
def test_a_server_in_its_own_session_ends_with_a_failed_build(build_with, tmp_path, ending):
    with pytest.raises(DrydockError):
        build_with(SERVER, args=[ending])
    assert has_ended(tmp_path / "number")


def test_a_python_that_cannot_be_followed_is_named(build_with, tmp_path):
    harness.write(tmp_path / "other/triton/__init__.py", "")
    harness.write(tmp_path / "other/triton/runtime/jit.py", "class JITFunction: run = None")
    harness.write(tmp_path / "other/sitecustomize.py", "import sys; sys.was_customised = True")
    done = build_with("""
        launch(1)
        subprocess.run([sys.executable, "-I", "-c", "pass"], check=True)
        code = "import sys, triton; assert sys.was_customised"
        subprocess.run([sys.executable, "-c", code], env={"PYTHONPATH": "other"}, check=True)
    """)
    assert "cannot reach" in done.notes and "Triton is not the build's" in done.notes


def test_a_subprocess_is_waived_and_its_made_up_saves_are_undone(tmp_path):
    harness.write(tmp_path / "result", "real")
    text = """
        import torch, torch.multiprocessing

        def work(rank, shared):
            assert shared.is_cuda
            put[(1,)](shared, 16, 1)
            assert shared.sum() == 17
            open("result", "w").write(str(shared.tolist()))

        if __name__ == "__main__":
            shared = torch.zeros(1, device="cuda")
            torch.multiprocessing.spawn(work, (shared,))
            assert shared.sum() == 17
    """
    script = script_in(tmp_path, PUT + textwrap.dedent(text))
    done = harness.drydock("build", script.name, "--exact-only", cwd=tmp_path)
    lines = [number for number, line in enumerate(script.read_text().splitlines(), 1) if "== 17" in line]
    assert all(f"script.py:{line}" in done.stdout for line in lines) and "result were undone" in done.stderr
    assert (tmp_path / "result").read_text() == "real"


def test_the_workers_of_xdist_are_built(tmp_path):
    text = """
        import pytest

        @pytest.mark.parametrize("way", [1, 2, 3])
        def test_put(way):
            launch(way)
    """
    script_in(tmp_path, PUT + textwrap.dedent(text), "test_put.py")
    done = harness.drydock("build", "--exact-only", "-o", "b.dock", "-m", "pytest", "--", "-n", "2", cwd=tmp_path)
    assert ways_in(read_bundle(tmp_path / "b.dock").kernels) == [1, 2, 3] and "warning" not in done.stderr


@pytest.mark.matrix
def test_the_ranks_of_torchrun_are_built(tmp_path):
    text = """
        import torch, torch.distributed as dist
        dist.init_process_group("nccl")
        ranks = torch.ones(1, device="cuda")
        dist.all_reduce(ranks)
        launch(10 * int(ranks) + dist.get_rank())
        dist.destroy_process_group()
    """
    script_in(tmp_path, PUT + textwrap.dedent(text))
    words = ["-m", "torch.distributed.run", "--", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    harness.drydock("build", "--exact-only", "-o", "b.dock", *words, "script.py", cwd=tmp_path)
    assert ways_in(read_bundle(tmp_path / "b.dock").kernels) == [20, 21]
