"""The folder through which the script's processes find one another, and in which they leave their reports."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

REQUEST, JOBS, NOTES = "request", "jobs", "notes"
# A process has a file with each of these suffixes: to be asked for a report, while it owes one, and its last one.
SOCKET, UNREPORTED, REPORT = ".socket", ".unreported", ".report"

_SECONDS_TO_ANSWER = 30  # a process that is stopped, or stuck in C code, cannot report


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's address has room for only 107 bytes."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def _new_socket() -> socket.socket:
    new = socket.socket(socket.AF_UNIX)
    new.setblocking(True)  # whatever `socket.setdefaulttimeout` the script has called
    return new


def connect(path: Path) -> socket.socket:
    with _new_socket() as new, _address(path) as address:
        new.connect(address)
        connected = new.dup()
    connected.setblocking(True)
    return connected


def listen(path: Path, answer: Callable[[socket.socket], None]) -> socket.socket:
    """Each connection is answered on a thread of its own."""

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setblocking(True)
                threading.Thread(target=answer, args=(connection,), daemon=True).start()

    listener = _new_socket()
    with _address(path) as address:
        listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    threading.Thread(target=accept, daemon=True).start()
    return listener


def ask_for_reports(folder: Path, except_from: str = "") -> None:
    """Return when each process that owes a report has left it, or has turned out to be unable to."""
    for owed in list(folder.glob(f"*{UNREPORTED}")):
        if owed.stem != except_from:
            with contextlib.suppress(OSError), connect(owed.with_suffix(SOCKET)) as connection:
                connection.settimeout(_SECONDS_TO_ANSWER)
                connection.recv(1)
                connection.settimeout(None)
                connection.recv(1)


def answer_with_report(report: Callable[[], None], connection: socket.socket) -> None:
    """The first byte shows that this process is awake, and the second that its report is there."""
    with contextlib.suppress(OSError), connection:
        connection.sendall(b".")
        try:
            report()
        finally:
            connection.sendall(b".")
