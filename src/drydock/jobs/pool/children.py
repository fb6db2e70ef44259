"""Child processes: a new interpreter, a fork of this process, or a fork made by a fork server.

A fork server is a child that prepares some state once, such as an imported Triton, and then only forks. Each fork
starts from that state, so a crash costs one fork. `ProcessPoolExecutor` cannot do this: one crash breaks its pool.
"""

import abc
import contextlib
import gc
import multiprocessing
import os
import pickle
import secrets
import signal
import socket
import subprocess
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from drydock.compiler.job import Failure, Fault
from drydock.compiler.stages.isolation import crash, flush_streams
from drydock.jobs.processes import python_command

_REAP_SECONDS = 0.05

Work = Callable[[Connection], object]


def _socket_of(connection: Connection) -> socket.socket:
    duplicate = socket.socket(fileno=os.dup(connection.fileno()))
    duplicate.setblocking(True)  # a script's `socket.setdefaulttimeout` would make the connection non-blocking
    return duplicate


def shut_down(connection: Connection, how: int = socket.SHUT_RDWR) -> None:
    """Unlike `close`, this wakes blocked threads, and reaches the peer even if a fork has inherited the descriptor."""
    with contextlib.suppress(OSError), _socket_of(connection) as end:
        end.shutdown(how)


def _peek_exit_code(pid: int, flags: int = os.WNOHANG) -> int | None:
    """The process is left unreaped, so that no other can take its id before its process group is killed."""
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | flags)
    return ended and (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _fork(work: Work, connection: Connection, to_close: Iterable[Connection]) -> int:
    flush_streams()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the fork takes none of the other threads' locks
        if pid := os.fork():
            return pid
    try:
        gc.freeze()  # or the first collection copies every page
        for inherited in to_close:
            inherited.close()
        work(connection)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def not_run(error: Exception) -> Failure:
    return Failure(Fault.CRASH, f"a compiler process could not be run: {str(error) or type(error).__name__}")


class Child(abc.ABC):
    """A process as its owner sees it: a connection, an exit code, and a log for the compiler's diagnostics."""

    def __init__(self, folder: Path) -> None:
        self.connection, self._their_end = multiprocessing.Pipe()
        self.log = folder / f"child-{secrets.token_hex(8)}.log"
        self.failure: Failure | None = None  # why the process can answer no more requests

    @abc.abstractmethod
    def exit_code(self, *, block: bool) -> int | None:
        """None while the process runs. A signal gives a negative code."""

    @abc.abstractmethod
    def stop(self) -> None:
        """End the process. This may be called again."""

    def crash(self) -> Failure:
        return crash(self.exit_code(block=True) or 0, self.log)

    def ask(self, request: object) -> Any:
        """The answer of a child that runs `answer_requests`, or a `Failure` if it has died."""
        try:
            if not self.failure:
                self.connection.send((request, self.log))
                return self.connection.recv()
        except (EOFError, OSError, pickle.UnpicklingError):
            self.failure = self.crash()
        except Exception as error:  # the connection may hold half a message
            self.failure = not_run(error)
        return self.failure

    def close(self) -> None:
        self.stop()
        self.connection.close()
        with contextlib.suppress(OSError):
            self.log.unlink()


class Interpreter(Child):
    """Runs a module's `main` in a new session. Its two arguments are the log and the connection's descriptor."""

    def __init__(self, module: str, environment: Mapping[str, str], folder: Path, stdin: int | None = None) -> None:
        super().__init__(folder)
        with self._their_end as theirs:
            command = python_command(module, "main", str(self.log), str(theirs.fileno()))
            self._process = subprocess.Popen(
                command, stdin=stdin, env=environment, pass_fds=[theirs.fileno()], start_new_session=True
            )

    def exit_code(self, *, block: bool) -> int | None:
        with contextlib.suppress(ChildProcessError):
            if self._process.returncode is None:
                return _peek_exit_code(self._process.pid, 0 if block else os.WNOHANG)
        return self._process.wait()

    def stop(self) -> None:
        """Kill its process group, which holds all that it started."""
        if self._process.returncode is None:
            _kill_group(self._process.pid)
            self._process.wait()


class Fork(Child):
    """A fork of this process. `work` must return when its connection is shut down."""

    def __init__(self, work: Work, folder: Path) -> None:
        super().__init__(folder)
        self._code: int | None = None
        with self._their_end as theirs:
            self._pid = _fork(work, theirs, [self.connection])

    def exit_code(self, *, block: bool) -> int | None:
        if self._code is None:
            try:
                pid, status = os.waitpid(self._pid, 0 if block else os.WNOHANG)
                self._code = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:  # the script reaps its own children
                self._code = 1
        return self._code

    def stop(self) -> None:
        shut_down(self.connection)
        self.exit_code(block=True)


class ServerFork(Child):
    """A fork of a child that runs `serve_forks`. If that server has died, this reports the server's end."""

    def __init__(self, server: Child) -> None:
        super().__init__(server.log.parent)
        self.server = server
        self._code: int | None = None
        self._status, their_status = multiprocessing.Pipe()
        with self._their_end as theirs, their_status, _socket_of(server.connection) as control:  # noqa: SIM117
            with contextlib.suppress(ConnectionError):
                socket.send_fds(control, [b"f"], [theirs.fileno(), their_status.fileno()])

    def exit_code(self, *, block: bool) -> int | None:
        if self._code is None and (block or self._status.poll()):
            try:
                self._code = self._status.recv()
            except (EOFError, OSError):
                return self.server.exit_code(block=True)
        return self._code

    def crash(self) -> Failure:
        self.exit_code(block=True)
        return self.server.crash() if self._code is None else super().crash()

    def stop(self) -> None:
        """The server kills the fork when the status connection ends."""
        shut_down(self._status)
        self._status.close()


def answer_requests(answer: Callable[[Any, Path], object], connection: Connection) -> None:
    """The child's side of `Child.ask`. `answer` gets each request and the path of the log."""
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(answer(*connection.recv()))


def _reap(pid: int, connection: Connection, status: Connection) -> None:
    os.kill(pid, signal.SIGKILL)
    _kill_group(pid)  # if the fork made one
    with connection, status, contextlib.suppress(ConnectionError):
        shut_down(connection)
        status.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def serve_forks(work: Work, control: Connection, after_fork_ends: Callable[[], None] = lambda: None) -> None:
    """Run `work` in a new fork for each `ServerFork`. When `control` ends, kill the forks and return."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a script's handler would reap the forks
    os.set_inheritable(control.fileno(), False)
    forks: dict[int, tuple[Connection, Connection]] = {}
    while True:
        ready = wait([control, *(status for _, status in forks.values())], _REAP_SECONDS if forks else None)
        for pid in [pid for pid, (_, status) in forks.items() if status in ready or _peek_exit_code(pid) is not None]:
            _reap(pid, *forks.pop(pid))
            after_fork_ends()
        if control not in ready:
            continue
        with _socket_of(control) as requests:
            descriptors = socket.recv_fds(requests, 1, 2)[1]
        if not descriptors:
            break
        os.set_inheritable(descriptors[0], False)
        connection: Connection = Connection(descriptors[0])
        status: Connection = Connection(descriptors[1])
        others = [end for ends in forks.values() for end in ends]
        forks[_fork(work, connection, [control, status, *others])] = connection, status
    for pid, ends in forks.items():
        _reap(pid, *ends)
