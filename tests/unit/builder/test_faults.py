"""A build that is stopped, or that the machine fails, leaves the old bundle, no process and a sound cache."""

import multiprocessing
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import harness
from support.builds import build, ptxas_in, ptxas_on_a_full_disk, script_in

from drydock import DrydockError
from drydock.builder.recompile import job_of
from drydock.bundle import read_bundle
from drydock.bundle.binary import read_binary
from drydock.bundle.binary.elf import is_cut_short
from drydock.compiler.job import Fault, Job
from drydock.compiler.stages.isolation import crash
from drydock.jobs.pool.relay import Answers
from drydock.jobs.pool.workers import Workers, temporary_workers

pytestmark = pytest.mark.lengthy

PUT = """
@triton.jit
def put(x, n):
    tl.store(x, n)

put[(1,)](x, 16).asm
"""
FORK_ONCE_REFUSED = """
def refuse(fork=os.fork):
    os.fork = fork
    raise BlockingIOError

os.fork = refuse
try:
    put[(1,)](x, 16)
except BlockingIOError:
    put[(1,)](x, 16)
"""
# It holds the interpreter's lock, so that no thread of the process runs.
STUCK = "import ctypes; ctypes.PyDLL(None).system(b'touch ready; sleep 600')"


def processes_marked(mark):
    def is_marked(folder):
        try:
            return mark.encode() in (folder / "environ").read_bytes()
        except OSError:
            return False

    return [folder.name for folder in Path("/proc").glob("[0-9]*") if is_marked(folder)]


def heed_signals():
    for number in (signal.SIGINT, signal.SIGHUP):  # a background job inherits them ignored
        signal.signal(number, signal.SIG_DFL)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("signal_number", "message"),
    [
        (signal.SIGINT, "error: the build was interrupted, so script.dock was not written."),
        (signal.SIGTERM, "error: the build was stopped by SIGTERM, so script.dock was not written."),
        (signal.SIGKILL, ""),
    ],
)
def test_a_build_that_is_stopped_leaves_no_process_or_file(tmp_path, signal_number, message):
    script_in(tmp_path, PUT + STUCK)
    (tmp_path / "script.dock").write_text("old")
    (scratch := tmp_path / "scratch").mkdir()
    with (
        open(tmp_path / "errors", "w") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "drydock", "build", "script.py", "--no-cache", "--target", "90"],
            cwd=tmp_path,
            env=harness.with_tests_on_path() | {"TMPDIR": str(scratch), "MARK": str(scratch)},
            stderr=errors,
            preexec_fn=heed_signals,
        ) as builder,
    ):
        try:
            wait_until(lambda: (tmp_path / "ready").exists() or builder.poll() is not None)
            assert len(processes_marked(f"MARK={scratch}")) >= 5
        finally:
            builder.send_signal(signal_number)
    wait_until(lambda: not processes_marked(f"MARK={scratch}"))
    assert (tmp_path / "errors").read_text().partition(" Any earlier")[0] == message
    assert builder.returncode in (128 + signal_number, -signal.SIGKILL)
    assert not list(scratch.iterdir()) and (tmp_path / "script.dock").read_text() == "old"


def test_a_build_whose_terminal_closes_ends_as_on_any_signal(tmp_path):
    """Its bar and its last words can no longer be written, and the shell sends a second SIGHUP."""
    script_in(tmp_path, PUT.replace(".asm", "") + STUCK)
    (tmp_path / "script.dock").write_text("old")
    (scratch := tmp_path / "scratch").mkdir()
    window, terminal = pty.openpty()
    variables = {"TMPDIR": str(scratch), "MARK": str(scratch), "TERM": "xterm", "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(
        [sys.executable, "-m", "drydock", "build", "script.py", "--exact-only", "--target", "90"],
        cwd=tmp_path,
        env=harness.with_tests_on_path() | variables,
        stderr=terminal,
        preexec_fn=heed_signals,
    ) as builder:
        os.close(terminal)
        try:
            wait_until(lambda: b"Compiling" in os.read(window, 4096))
        finally:
            os.close(window)
            wait_until(lambda: builder.send_signal(signal.SIGHUP) or builder.poll() is not None)
    wait_until(lambda: not processes_marked(f"MARK={scratch}"))
    assert builder.returncode == 128 + signal.SIGHUP
    assert not list(scratch.iterdir()) and (tmp_path / "script.dock").read_text() == "old"


def test_a_launch_that_could_not_fork_can_be_made_again(tmp_path, own_cache):
    text = PUT.replace("put[(1,)](x, 16).asm", FORK_ONCE_REFUSED)
    assert len(build(script_in(tmp_path, text), timeout=60).kernels[0].variants) == 1


def test_a_listing_that_could_not_fork_says_so(tmp_path):
    script = script_in(tmp_path, PUT.replace("put[(1,)](x, 16).asm", "del os.fork; put[(1,)](x, 16)"))
    code = "from drydock.compiler_explorer import main; raise SystemExit(main())"
    done = harness.python(code, "--output_file", tmp_path / "out.s", script, status=1, timeout=60)
    assert "no attribute 'fork'" in done.stderr


@pytest.mark.parametrize(
    "failing", ["drydock.jobs.pool.workers.Interpreter", "multiprocessing.connection.Connection.send"]
)
def test_an_exception_on_the_pools_thread_costs_one_job(monkeypatch, failing):
    def fail(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr("drydock.jobs.pool.children.python_command", lambda *words: ["sleep", "600"])
    monkeypatch.setattr(failing, fail)
    with temporary_workers(1, os.environ) as pool:
        results = [pool.submit(Job("sm_90", text, {})).result(60) for text in ("one", "next")]
    assert {(result.fault, result.message) for result in results} == {
        (Fault.CRASH, "a compiler process could not be run: MemoryError")
    }


def test_a_pool_makes_do_with_the_threads_that_it_may_have(monkeypatch):
    def fail(thread):
        raise RuntimeError("can't start new thread")

    go = threading.Event()
    monkeypatch.setattr(Workers, "compile", lambda pool, job: go.wait(60) and job.text)
    with temporary_workers(4, {}) as pool, temporary_workers(4, {}) as without:
        first = pool.submit(Job("sm_90", "first", {}))
        monkeypatch.setattr(threading.Thread, "start", fail)
        second, refused = (each.submit(Job("sm_90", "second", {})) for each in (pool, without))
        go.set()
        assert (first.result(60), second.result(60)) == ("first", "second")
        assert refused.result(60).message == "a compiler process could not be run: can't start new thread"


def test_a_result_that_cannot_be_passed_on_fails_the_build():
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs, closing(Answers(ours)) as answers:
        answers.send_when_done(Job("sm_90", "text", {}), future := Future())
        future.set_result(threading.Lock())
        with pytest.raises(DrydockError, match=r"a compiled kernel was lost .*cannot pickle"):
            wait_until(answers.check)


def test_the_timeout_stops_a_script_that_hangs_in_the_middle_of_a_message(tmp_path, monkeypatch):
    script = harness.write(
        tmp_path / "script.py",
        """
        import os, sys
        os.write(int(sys.orig_argv[-1]), b"\\0\\0")
        os.system("sleep 600")
    """,
    )
    monkeypatch.setenv("MARK", str(tmp_path))
    with pytest.raises(DrydockError, match="took over 2 s, and was stopped"):
        build(script, timeout=2, cache=False)
    wait_until(lambda: not processes_marked(f"MARK={tmp_path}"))


def test_a_worker_that_outlives_its_server_still_ends_with_the_pool(sampler, tmp_path):
    """Its job never ends, and the next job finds the server dead."""
    commands = f"""[ -n "$ptx" ] && mkdir {tmp_path}/hung 2>/dev/null && {{
        kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 1; touch {tmp_path}/ready; sleep 600; }}"""
    job = job_of(read_bundle(sampler).kernels[0].variants[0])
    job.environment["TRITON_PTXAS_PATH"] = ptxas_in(tmp_path, commands)
    pool = Workers(1, tmp_path, os.environ | {"MARK": str(tmp_path)})
    try:
        hung = pool.submit(job)
        wait_until(lambda: (tmp_path / "ready").exists() or hung.done())
        assert pool.compile(job).binary and not hung.done()
    finally:
        pool.close()
    assert "crashed with SIGKILL" in hung.result().message
    wait_until(lambda: not processes_marked(f"MARK={tmp_path}"))


def test_a_full_disk_leaves_the_old_bundle(sampler, tmp_path):
    (tmp_path / "out.dock").write_text("old")
    code = """
        import pathlib, resource, signal, sys
        from drydock.bundle import read_bundle, write_bundle
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        write_bundle(pathlib.Path("out.dock"), read_bundle(sys.argv[1]))
    """
    assert (
        "DrydockError: cannot write out.dock: File too large"
        in harness.python(code, sampler, cwd=tmp_path, status=1).stderr
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.dock", "old")]


def test_a_binary_that_a_full_disk_cut_short_fails_the_build_and_is_not_cached(tmp_path, own_cache, monkeypatch):
    """Even if it is only a fallback's."""
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas_on_a_full_disk(tmp_path, whole=1))
    monkeypatch.setenv("FULL", "1")
    script = script_in(tmp_path, PUT.replace(".asm", ""))
    with pytest.raises(DrydockError, match=r"ran out of disk space in .* set TMPDIR"):
        build(script, exact_only=False)
    monkeypatch.delenv("FULL")
    again = build(script, exact_only=False)
    assert again.counts == (2, 1) and len(again.kernels[0].variants) == 3


def test_every_start_of_a_binary_is_known_to_be_cut_short(sampler):
    binary = read_bundle(sampler).kernels[0].variants[0].binary.read()
    assert [size for size in range(len(binary) + 1) if not is_cut_short(binary[:size])] == [len(binary)]
    with pytest.raises(DrydockError, match="cut short"):
        read_binary(binary[:-1])


@pytest.mark.parametrize(
    ("blocks", "files", "fault"), [(10**6, 100, Fault.CRASH), (2, 100, Fault.DISK), (10**6, 0, Fault.DISK)]
)
def test_a_crash_on_a_full_disk_is_blamed_on_the_disk(tmp_path, monkeypatch, blocks, files, fault):
    disk = SimpleNamespace(f_frsize=4096, f_blocks=10**7, f_bavail=blocks, f_files=1000, f_favail=files)
    monkeypatch.setattr(os, "statvfs", lambda folder: disk)
    assert crash(-signal.SIGBUS, tmp_path / "log").fault == fault


def test_no_room_for_a_temporary_folder_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(DrydockError, match=r"cannot make a temporary folder .* set TMPDIR"):
        build(script_in(tmp_path, PUT))
