"""The capture process's side: it passes its subprocesses' jobs on to the builder, and gathers their reports."""

import contextlib
import json
import os
import pickle
import shutil
import socket
import tempfile
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from drydock.builder.capture_process.capturing import Capture
from drydock.builder.capture_process.subprocesses import folder as shared
from drydock.builder.capture_process.subprocesses.merging import merged
from drydock.builder.capture_process.subprocesses.reporting import Reporting, shown_command
from drydock.builder.capture_process.subprocesses.strays import end_strays, strays
from drydock.capture.subprocesses.sitecustomize import pass_on
from drydock.capture.vendor import VISIBLE_DEVICES, tools
from drydock.compiler.job import Job
from drydock.jobs.pool.children import shut_down
from drydock.jobs.pool.relay import Answers
from drydock.jobs.processes import private_environment, python_command
from drydock.jobs.request import Captured, Progress
from drydock.schema.errors import DrydockError

# These wait for their parent's end, and launch nothing. The first marks our own.
_HELPERS = ("-X drydock", "multiprocessing.resource_tracker", "multiprocessing.forkserver", "compile_worker")


def _python_commands() -> Iterator[tuple[str, list[str]]]:
    """The number and command of each Python that still runs in our process group."""
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process)) == os.getpgrp():
                words = os.fsdecode(Path("/proc", process, "cmdline").read_bytes()).split("\0")[:-1]
                is_python = words and os.path.basename(words[0]).startswith("python")
                if is_python and not any(helper in " ".join(words) for helper in _HELPERS):
                    yield process, words


class Subprocesses:
    """Make this before the script starts."""

    def __init__(self, capture: Capture) -> None:
        request, self._builder = capture.request, capture.builder
        self._folder = Path(tempfile.mkdtemp(dir=request.folder))
        self._connections: list[Connection] = []
        visible = {name: os.environ.get(name) for name in VISIBLE_DEVICES}
        (self._folder / shared.REQUEST).write_bytes(pickle.dumps((request, os.getcwd(), visible)))
        shared.listen(self._folder / shared.JOBS, self._pass_on_jobs)
        Reporting(capture, self._folder, is_capture_process=True)
        if not request.gpu:
            tools.put_on_path(request.device, self._folder / "bin", python_command(tools.__name__, "main"))
        pass_on(
            "build",
            f"{__package__}.joining:join",
            {"folder": str(self._folder)},
            is_strict=True,
            notes=str(self._folder / shared.NOTES),
            variables=[*private_environment(request.folder, {}), "TRITON_HIP_LLD_PATH"],
        )

    def _pass_on_jobs(self, accepted: socket.socket) -> None:
        self._connections.append(connection := Connection(accepted.detach()))
        with contextlib.suppress(EOFError, OSError), connection, contextlib.closing(Answers(connection)) as answers:
            while True:
                if isinstance(message := connection.recv(), Job):
                    answers.send_when_done(message, self._builder.submit(message))
                elif isinstance(message, Progress):
                    self._builder.send(message, source=connection)

    def ask_for_reports(self) -> None:
        shared.ask_for_reports(self._folder)

    def _warnings(self) -> Iterator[str]:
        with contextlib.suppress(FileNotFoundError):
            yield from map(json.loads, (self._folder / shared.NOTES).read_text().splitlines())
        running = {process: shown_command(words) for process, words in _python_commands()}
        for path in self._folder.glob(f"*{shared.SOCKET}"):
            with contextlib.suppress(OSError), shared.connect(path):
                running.setdefault(path.name.partition("-")[0], "a subprocess")
        running |= dict.fromkeys(map(str, strays(self._folder.parent)), "a subprocess")
        for what in sorted(running.values()):
            yield (
                f"warning: {what} still ran when the script ended, so any later launches of its are missing. "
                "Have the script wait for it."
            )

    def _losses(self, debts: Sequence[Path]) -> Iterator[str]:
        """A process that has reported was then sent a signal, so the script did not count on what it did later."""
        for owed in debts:
            with contextlib.suppress(FileNotFoundError):
                what = os.fsdecode(owed.read_bytes())
                if not owed.with_suffix(shared.REPORT).exists():
                    raise DrydockError(
                        f"{what} crashed, hung or was killed by another program before its kernels were built. "
                        "Let it run to its end, or have the script end it."
                    )
                yield f"warning: {what} was ended before its last launches were built."

    def gathered(self, own: Captured) -> Captured:
        debts = sorted(self._folder.glob(f"*{shared.UNREPORTED}"))
        self.ask_for_reports()
        warnings = [*self._warnings(), *self._losses(debts)]
        reports = [pickle.loads(path.read_bytes()) for path in self._folder.glob(f"*{shared.REPORT}")]
        if errors := [report for report in reports if isinstance(report, DrydockError)]:
            raise min(errors, key=str)
        return merged(own, reports, warnings)

    def close(self) -> None:
        """A process that has launched ends with its connection."""
        for connection in self._connections:
            shut_down(connection)
        shutil.rmtree(self._folder, ignore_errors=True)
        end_strays(self._folder.parent)  # before their files are put back
