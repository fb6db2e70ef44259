"""Has a process of the script's report what it recorded before it ends, in whichever way that is.

Its kernels compile while it goes on, and the last of that work needs its globals. So a process reports before it exits
or calls `exec`, and before any of the script's processes sends a signal, as a pool does to end its workers.
"""

import contextlib
import functools
import os
import pickle
import secrets
import shlex
import signal
import socket
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from drydock.builder.capture_process.capturing import Capture
from drydock.builder.capture_process.subprocesses import folder as shared
from drydock.builder.capture_process.subprocesses.own_forks import hide_own_forks, own_forks
from drydock.builder.capture_process.subprocesses.strays import enrol
from drydock.capture.files import is_drydock
from drydock.capture.journal import journal
from drydock.jobs.request import Captured
from drydock.schema.errors import DrydockError

_MOST_SHOWN = 80
_exit_at_once = os._exit


def shown_command(words: list[str]) -> str:
    line = " ".join(shlex.join([os.path.basename(words[0]), *words[1:]]).split())
    return f"`{line if len(line) <= _MOST_SHOWN else line[:_MOST_SHOWN] + '...'}`"


class Reporting:
    """It acts on the whole process and on its forks, for good. The capture process itself reports to the builder."""

    def __init__(self, capture: Capture, folder: Path, *, is_capture_process: bool) -> None:
        self._capture, self._folder = capture, folder
        self._listener: socket.socket | None = None
        self._begin(reports=not is_capture_process, is_fork=False)
        capture.on_call = self._note_call
        vars(os).update(fork=self._following(os.fork), forkpty=self._following(os.forkpty), _exit=self._exit)
        os.register_at_fork(after_in_child=self._drop_listener)
        hide_own_forks()
        sys.addaudithook(self._audit)

    def _begin(self, *, reports: bool, is_fork: bool) -> None:
        self._process, self._reports, self._is_fork = os.getpid(), reports, is_fork
        self._path = self._folder / f"{self._process}-{secrets.token_hex(4)}"  # `exec` keeps the number
        self._owes_report = False
        self._reported_notes = self._capture.count_notes() if is_fork else None
        if reports:
            enrol(self._capture.request.folder)
            threading.excepthook = self._note_thread_error

    @property
    def _description(self) -> str:
        if (module := sys.modules.get("multiprocessing.process")) and module.parent_process():
            return f"the worker {module.current_process().name}"
        return "a fork of the script" if self._is_fork else shown_command(sys.orig_argv)

    def _following(self, fork: Callable[[], Any]) -> Callable[[], Any]:
        @functools.wraps(fork)
        def fork_and_follow() -> Any:
            if os.getpid() != self._process:
                return fork()
            if is_drydock(sys._getframe(1).f_code.co_filename):
                if number := fork():
                    own_forks.add(number)
                return number
            self._capture.wait_for_compiler()  # the threads that hear from it do not come along
            result = fork()
            if os.getpid() != self._process:
                self._begin_in_fork()
            return result

        return fork_and_follow

    def _drop_listener(self) -> None:
        """In any fork, since it would make this process seem alive."""
        if self._listener:
            self._listener.close()
        self._listener = None

    def _begin_in_fork(self) -> None:
        own_forks.clear()
        self._capture.forget_calls()
        self._begin(reports=True, is_fork=True)
        if (torch := sys.modules.get("torch")) and not self._capture.request.gpu:
            torch.set_num_threads(1)  # OpenMP hangs in a fork, and on a GPU these operators would not need it

    def _note_call(self) -> None:
        if os.getpid() != self._process:
            raise DrydockError("a kernel was launched in a fork that Python did not make, so it cannot be recorded.")
        if self._reports and not self._owes_report:
            if not self._listener:
                jobs = Connection(shared.connect(self._folder / shared.JOBS).detach())
                self._capture.builder.connect(jobs, on_hang_up=lambda: _exit_at_once(1))
                answer = functools.partial(shared.answer_with_report, self.report)
                self._listener = shared.listen(self._path.with_suffix(shared.SOCKET), answer)
            self._path.with_suffix(shared.UNREPORTED).write_bytes(os.fsencode(self._description))
            self._owes_report = True

    def _note_failure(self, how: str) -> None:
        """Whether that fails the build is for the script to say, since it may be what a test expects."""
        if "triton" in sys.modules:
            journal.warnings[f"warning: {self._description} {how}, so any later launches of its are missing."] = None

    def _note_thread_error(self, failure: threading.ExceptHookArgs) -> None:
        threading.__excepthook__(failure)
        if failure.exc_type is not SystemExit:
            self._note_failure(f"has a thread that raised {failure.exc_type.__name__}")

    def report(self, status: int = 0) -> None:
        """Any thread may call this, at any time. Each report replaces the last."""
        if not self._reports or os.getpid() != self._process:
            return
        if status:
            self._note_failure(f"ended with status {status}")
        with self._capture.paused():
            if not self._owes_report and self._reported_notes == self._capture.count_notes():
                return
            outcome: Captured | DrydockError
            try:
                outcome = self._capture.recorded()
            except DrydockError as error:
                outcome = type(error)(f"{error}\nnote: this was in {self._description}.")
            with contextlib.suppress(FileNotFoundError):  # the build has ended
                (draft := self._path.with_suffix(f".{threading.get_ident()}")).write_bytes(pickle.dumps(outcome))
                draft.replace(self._path.with_suffix(shared.REPORT))
            self._path.with_suffix(shared.UNREPORTED).unlink(missing_ok=True)
            self._owes_report, self._reported_notes = False, self._capture.count_notes()

    def _exit(self, status: int) -> NoReturn:
        try:
            self.report(status)
        except Exception:
            sys.excepthook(*sys.exc_info())  # the report is still owed, which fails the build
        finally:
            _exit_at_once(status)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.exec":
            self.report()
        elif event in ("os.kill", "os.killpg") and arguments[1] not in (0, signal.SIGCONT):  # noqa: SIM102
            if os.getpid() == self._process:  # all report, since a process may take others with it
                self.report()
                shared.ask_for_reports(self._folder, except_from=self._path.name)
