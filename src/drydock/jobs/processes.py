"""The number, command line, folder and environment of child processes."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from drydock.schema.errors import DrydockError, UsageError


def private_folder() -> "tempfile.TemporaryDirectory[str]":
    try:
        return tempfile.TemporaryDirectory(prefix="drydock-", ignore_cleanup_errors=True)
    except OSError as error:
        raise DrydockError(
            f"cannot make a temporary folder ({error}). Free some disk space, or set TMPDIR to another folder."
        ) from None


def private_environment(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Nothing that a script compiles or pretends to time may reach the user's caches."""
    private = {
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "PYTHONHASHSEED": "0",  # on 3.0 and 3.1 the IR depends on the order of a set
    }
    return {name: value for name, value in environment.items() if name != "TRITON_INTERPRET"} | private


def process_count(jobs: int | None = None) -> int:
    """The value of -j, or one for each core."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"-j is {jobs}, and must be at least 1.")
    return jobs or len(os.sched_getaffinity(0))


def version_text(program: str) -> bytes:
    """What `--version` prints; nothing if it cannot be run, or hangs."""
    try:
        return subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    # The current folder is taken off the path, since a user's `triton/` or `random.py` would hide the real one.
    home = str(Path(__file__).parents[2])
    path = f"[p for p in sys.path if p] + [{home!r}] * ({home!r} not in sys.path)"
    return [
        sys.executable,
        *("-X", "drydock"),  # so that a command whose script started this one leaves it alone
        "-c",
        f"import sys; sys.path[:] = {path}; from {module} import {function}; {function}()",
        *arguments,
    ]
