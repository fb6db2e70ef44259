"""The watch's fork server. It never runs the script: each build is a fork of it, so none can affect the next."""

import contextlib
import importlib
import linecache
import os
import pickle
import shutil
import signal
import sys
import time
from multiprocessing.connection import Connection
from typing import NoReturn

from drydock.builder.capture_process.capturing import Capture
from drydock.builder.capture_process.main import finish_with
from drydock.capture import run_script
from drydock.capture.saving.backups import restore_files
from drydock.jobs.pool.children import serve_forks
from drydock.jobs.pool.relay import Relay
from drydock.jobs.request import Captured, CaptureRequest
from drydock.schema.errors import DrydockError
from drydock.views.explorer.watch.inputs import follow_files
from drydock.views.explorer.watch.preload import ImportLogger, Preloads


class StalePreloads(Exception):
    """What was preloaded no longer suits the script, so the build needs a new warm process."""


class _WarmProcess:
    def __init__(self, request: CaptureRequest) -> None:
        self._request = request
        self._began = time.time()
        self._import_log_file = request.folder / "imports"
        self._builder = Relay()
        self._capture = Capture(request, self._builder)
        self._preloads = Preloads()
        self._is_prepared = False

    def after_build(self) -> None:
        """Put back the files that the fork spoiled, clear its caches, and preload what it imported."""
        folder = self._request.folder
        restore_files(folder)
        for cache in ("triton", "inductor"):
            shutil.rmtree(folder / cache, ignore_errors=True)
        if not self._import_log_file.exists():
            return
        log = pickle.loads(self._import_log_file.read_bytes())
        self._import_log_file.unlink()
        if not self._is_prepared:
            self._capture.prepare()
            # Running an empty script sets the hooks that install the fake GPU when torch is imported.
            (empty := folder / "empty.py").touch()
            run_script(empty, (), self._request.device, data=self._request.options.data)
            self._is_prepared = True
        self._preloads.replay(log)

    def build(self, connection: Connection) -> NoReturn:
        """Runs in a fork. Its process group holds all that the script starts."""
        os.setpgid(0, 0)
        self._builder.connect(connection, lambda: os.killpg(0, signal.SIGKILL))
        if not self._preloads.match_sources():
            self._builder.send(StalePreloads())
            os._exit(0)
        importlib.invalidate_caches()
        linecache.clearcache()
        sources = follow_files(self._request.options.script, self._request.folder, self._began, self._builder.send)
        logger = ImportLogger()

        def work() -> Captured:
            if not self._is_prepared:
                self._capture.prepare()
            return self._capture.run()

        def report(outcome: Captured | DrydockError) -> None:
            log = logger.finish(sources)
            if not self._preloads.match_run(log, failed=isinstance(outcome, DrydockError)):
                self._builder.send(StalePreloads())
                return
            if log.has_imports:
                draft = self._import_log_file.with_suffix(".part")
                draft.write_bytes(pickle.dumps(log))
                draft.replace(self._import_log_file)
            self._builder.send(outcome)

        finish_with(self._capture, work, report)


def main() -> NoReturn:
    control = Connection(int(sys.argv[2]))
    with contextlib.suppress(EOFError, ConnectionError):
        request: CaptureRequest = control.recv()
        try:
            process = _WarmProcess(request)
            serve_forks(process.build, control, process.after_build)
        finally:
            restore_files(request.folder)
            shutil.rmtree(request.folder, ignore_errors=True)
    os._exit(0)
