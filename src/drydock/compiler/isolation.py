"""What a process that may crash leaves behind for the one that watches it."""

import os
import signal
import struct
import sys
from pathlib import Path

from drydock.compiler.jobs import Failure, Fault

NUMBER = struct.Struct("i")  # a process id or an exit code, on a pipe
_MOST_LINES = 40


def send_errors_to(log: Path) -> None:
    """Triton's C++ writes its diagnostics to descriptor 2."""
    sys.stderr.flush()
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    os.dup2(descriptor, 2)
    os.close(descriptor)


def printed_in(log: Path) -> str:
    """The log's diagnostics, without the reproducer and IR that MLIR prints among them."""
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    telling = [line for line in lines if any(word in line for word in ("error", "ERROR", "Assert", "UNREACHABLE"))]
    return "\n".join(line[:400] for line in (telling or lines)[:_MOST_LINES])


def crash(exit_code: int, log: Path) -> Failure:
    how = f"with {signal.Signals(-exit_code).name}" if exit_code < 0 else f"with exit status {exit_code}"
    message = f"the Triton compiler crashed {how}. Try another --triton, or other options.\n{printed_in(log)}"
    return Failure(Fault.CRASH, message.rstrip())


def worker_log(folder: Path, process: int) -> Path:
    return folder / f"worker-{process}.log"
