"""The builder's side of a watch. It keeps the workers, and a warm capture process for each target."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from drydock.builder.supervise import POLL_SECONDS, Runner, start_capture_process, supervise
from drydock.capture.saving.backups import Backups, restore_files
from drydock.jobs.dispatch import Dispatcher
from drydock.jobs.pool.children import Child, ServerFork, shut_down
from drydock.jobs.pool.workers import Workers
from drydock.jobs.processes import private_environment, process_count
from drydock.jobs.request import Captured, CaptureRequest, Progress
from drydock.views.explorer.watch.files import Version, WatchedFiles
from drydock.views.explorer.watch.inputs import Written
from drydock.views.explorer.watch.warm_process import StalePreloads


class Superseded(Exception):
    """A file was saved while the build ran."""


def _stop(server: Child) -> None:
    """The server gets half a second to kill its fork, which has a process group of its own."""
    shut_down(server.connection)
    deadline = time.monotonic() + 0.5
    while server.exit_code(block=False) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    server.close()
    restore_files(server.log.parent)
    shutil.rmtree(server.log.parent, ignore_errors=True)


def _wait_for_files(server: Child) -> None:
    """The server puts the script's files back once it has killed its fork."""
    folder = server.log.parent
    while Backups(folder).folder.exists() and server.exit_code(block=False) is None:
        time.sleep(POLL_SECONDS / 10)
    if server.exit_code(block=False) is not None:
        restore_files(folder)


class WarmRunner(Runner):
    files: WatchedFiles  # those of the current build, set before it starts

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._servers: dict[str, Child] = {}
        self._workers: Workers | None = None
        self._next_poll = 0.0
        self._changed: set[Path] = set()

    def close(self) -> None:
        Workers.abort_all()  # the page's pools too
        if self._workers:
            self._workers.close()
        for server in self._servers.values():
            _stop(server)

    def workers(
        self, request: CaptureRequest, environment: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[Workers]:
        if not self._workers:
            private = private_environment(self._folder, environment)
            self._workers = Workers(process_count(request.options.jobs), self._folder, private)
            self._workers.warm_up()  # even if the cache has this build, it will not have the next edit
        return contextlib.nullcontext(self._workers)

    def capture(
        self,
        request: CaptureRequest,
        environment: Mapping[str, str],
        dispatcher: Dispatcher,
        on_progress: Callable[[Progress], None],
    ) -> Captured:
        while True:
            server = self._servers.get(request.device.label)
            if server and server.exit_code(block=False) is not None:
                _stop(server)
                server = None
            if not server:
                lasting = replace(request, folder=Path(tempfile.mkdtemp(prefix="drydock-")))
                server = start_capture_process("drydock.views.explorer.watch.warm_process", lasting, environment)
                self._servers[request.device.label] = server
            try:
                with contextlib.ExitStack() as afterwards:
                    afterwards.callback(_wait_for_files, server)
                    return supervise(ServerFork(server), request, dispatcher, self._on_message)
            except StalePreloads:
                _stop(self._servers.pop(request.device.label))

    def _on_message(self, message: object) -> None:
        if isinstance(message, StalePreloads):
            raise message
        if isinstance(message, Version):
            self.files.add_read(message)
        elif isinstance(message, Written):
            self.files.add_written(message.path)
        if time.monotonic() > self._next_poll:
            # The script announces a write before it makes it, so a change is a save once no message is left to read.
            if self._changed and message is None and self._changed & {*self.files.changed()}:
                raise Superseded
            # A data file waits for the build's end, since a child process of the script may be what changes it.
            self._changed = {path for path in self.files.changed() if path.suffix == ".py" or path == self.files.first}
            self._next_poll = time.monotonic() + POLL_SECONDS
