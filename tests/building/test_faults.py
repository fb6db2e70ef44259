"""A build that is stopped, or that the machine fails, leaves the old bundle, no process and a sound cache."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import harness
import pytest
from building.support import TRITON, build, ptxas_in, script_in

from drydock import DrydockError
from drydock.binary import read_binary
from drydock.binary.elf import is_cut_short
from drydock.builder.recompile import job_of
from drydock.builder.workers import Workers
from drydock.bundle import read_bundle
from drydock.compiler.isolation import crash
from drydock.compiler.jobs import Fault

PUT = """
@triton.jit
def put(x, n):
    tl.store(x, n)

put[(1,)](x, 16).asm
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


def heed_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored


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
            preexec_fn=heed_interrupts,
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
        hung = pool.start(job)
        wait_until(lambda: (tmp_path / "ready").exists() or hung.done())
        assert pool.compile(job).binary and not hung.done()
    finally:
        pool.abort()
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
    """ptxas then exits with 0. Here it is only a fallback's, and only its last byte."""
    cut = f"""for out; do :; done; [ -n "$FULL" ] && [ -n "$ptx" ] && ! mkdir {tmp_path}/first 2>/dev/null && {{
        {TRITON}/backends/nvidia/bin/ptxas "$@"; exec truncate -s -1 "$out"; }}"""
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas_in(tmp_path, cut))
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
