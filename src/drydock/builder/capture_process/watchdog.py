"""Ends a capture process, and all that it started, when the builder dies. It puts the script's files back too."""

import contextlib
import os
import select
import shutil
import signal
from pathlib import Path

from drydock.builder.capture_process.subprocesses.strays import end_strays
from drydock.capture.saving.backups import restore_files


def start_watchdog(descriptor: int, folder: Path) -> None:
    """The watchdog is a process, since a script that is stuck in C code lets no thread run."""
    if middle := os.fork():
        os.waitpid(middle, 0)
        return
    try:
        if not os.fork():  # a grandchild, so that a script which waits for all its children does not hang
            _watch(descriptor, folder)
    finally:
        os._exit(0)


def _watch(descriptor: int, folder: Path) -> None:
    hang_up = select.poll()
    hang_up.register(descriptor, select.POLLHUP)
    hang_up.poll()
    group = os.getpgrp()
    os.setpgid(0, 0)  # leave the group, to remove the folder once nothing writes to it
    try:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        end_strays(folder)
        restore_files(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
