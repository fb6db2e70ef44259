"""Finds the script's processes that have left its process group. Each has the fake GPU, so none may outlive a build."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path

_SUFFIX = ".process"


def _name_of(process: int) -> str:
    """A number is used again, but not with the same start time. A zombie has no name."""
    state, *fields = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    return "" if state == b"Z" else f"{process}-{int(fields[18])}"


def enrol(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # the build has ended
        (folder / f"{_name_of(os.getpid())}{_SUFFIX}").touch()


def strays(folder: Path) -> Iterator[int]:
    for path in folder.glob(f"*{_SUFFIX}"):
        process = int(path.stem.partition("-")[0])
        with contextlib.suppress(OSError):
            if _name_of(process) == path.stem and os.getpgid(process) != os.getpgrp():
                yield process


def end_strays(folder: Path) -> None:
    for process in strays(folder):
        with contextlib.suppress(OSError):
            os.kill(process, signal.SIGKILL)
