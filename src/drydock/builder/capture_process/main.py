"""The capture process: takes a request from the builder over a socket, and reports how it ended."""

import atexit
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import NoReturn

from drydock.builder.capture_process.capturing import Capture
from drydock.builder.capture_process.subprocesses.gathering import Subprocesses
from drydock.builder.capture_process.watchdog import start_watchdog
from drydock.capture.saving.guard import FileGuard
from drydock.compiler.stages.isolation import flush_streams
from drydock.jobs.pool.relay import Relay
from drydock.jobs.request import Captured, CaptureRequest
from drydock.schema.errors import DrydockError


def main() -> NoReturn:
    connection, builder = Connection(int(sys.argv[2])), Relay()
    try:
        request: CaptureRequest = connection.recv()
    except (EOFError, OSError):  # the builder has gone already
        os._exit(1)
    start_watchdog(connection.fileno(), request.folder)
    builder.connect(connection)
    capture = Capture(request, builder)

    def work() -> Captured:
        capture.prepare()
        return capture.run()

    finish_with(capture, work, builder.send)


def _with_files_restored(outcome: Captured | DrydockError, guard: FileGuard) -> Captured | DrydockError:
    try:
        notes = guard.finish(succeeded=isinstance(outcome, Captured))
    except DrydockError as error:
        return error
    if isinstance(outcome, Captured):
        return replace(outcome, warnings=(*outcome.warnings, *notes))
    return type(outcome)("\n".join([str(outcome), *notes])) if notes else outcome


def _outcome_of(work: Callable[[], Captured]) -> Captured | DrydockError:
    try:
        return work()
    except DrydockError as error:
        return error
    except KeyboardInterrupt:  # Ctrl-C reaches only the builder
        return DrydockError("the script raised KeyboardInterrupt. Let it run to its end, or use sys.exit.")


def _status_of_fork(outcome: Captured | DrydockError) -> int:
    if isinstance(outcome, Captured):
        return 0
    if isinstance(request := outcome.__context__, SystemExit) and isinstance(request.code, int):
        return request.code
    print(outcome, file=sys.stderr, flush=True)
    return 1


def finish_with(
    capture: Capture, work: Callable[[], Captured], report: Callable[[Captured | DrydockError], None]
) -> NoReturn:
    """Run the script and its exit handlers, gather its subprocesses' records, put back spoiled files, and report."""
    process, guard = os.getpid(), None if capture.request.gpu else FileGuard(capture.request.folder)
    subprocesses = Subprocesses(capture)
    outcome = _outcome_of(work)
    if os.getpid() == process and (isinstance(outcome, Captured) or capture.request.options.keep_partial):
        subprocesses.ask_for_reports()  # an exit handler may have another program end them
    atexit._run_exitfuncs()
    flush_streams()
    if os.getpid() != process:  # a fork that the script let run to its end
        os._exit(_status_of_fork(outcome))
    if isinstance(own := outcome, Captured):
        outcome = _outcome_of(lambda: capture.checked(subprocesses.gathered(own)))
    subprocesses.close()
    report(_with_files_restored(outcome, guard) if guard else outcome)
    os._exit(0)  # tearing torch down takes longer than a small build
