"""Runs a capture process: answers its messages, and sees to it that nothing outlives it."""

import contextlib
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import closing

from drydock.builder.capture_process.subprocesses.strays import end_strays
from drydock.capture.saving.backups import restore_files
from drydock.compiler.job import Job
from drydock.compiler.stages.isolation import signal_name
from drydock.jobs.dispatch import Dispatcher
from drydock.jobs.pool.children import Child, Interpreter, shut_down
from drydock.jobs.pool.relay import Answers
from drydock.jobs.pool.workers import Workers
from drydock.jobs.processes import private_environment, process_count
from drydock.jobs.request import Captured, CaptureRequest, Progress
from drydock.schema.errors import DrydockError

POLL_SECONDS = 0.02


def _ended_early(request: CaptureRequest, exit_code: int) -> DrydockError:
    how = f"was killed by {signal_name(-exit_code)}" if exit_code < 0 else f"exited with status {exit_code}"
    remedy = (
        "It may have run out of memory." if exit_code == -signal.SIGKILL else "Let it run to its end, or use sys.exit."
    )
    return DrydockError(f"the process that ran {request.options.script} {how} before its kernels were built. {remedy}")


def _messages(request: CaptureRequest, child: Child, reader: Executor) -> Iterator[object]:
    """Each message, and None while there are none. Another thread reads, as a child may hang within a message."""
    began, timeout = time.monotonic(), request.options.timeout
    incoming = reader.submit(child.connection.recv)
    while timeout is None or time.monotonic() < began + timeout:
        if not wait([incoming], POLL_SECONDS).done:
            if child.exit_code(block=False) is not None:  # the script's forks may keep the connection open
                shut_down(child.connection, socket.SHUT_RD)  # what has been sent is still read
            yield None
            continue
        try:
            message = incoming.result()
        except (EOFError, OSError):
            raise _ended_early(request, child.exit_code(block=True) or 0) from None
        incoming = reader.submit(child.connection.recv)
        yield message
    raise DrydockError(
        f"building {request.options.script} took over {timeout:g} s, and was stopped. "
        "Raise --timeout if it needs longer."
    )


def supervise(
    child: Child, request: CaptureRequest, dispatcher: Dispatcher, on_message: Callable[[object], None]
) -> Captured:
    """Compile the child's jobs until it reports, and then end it. `on_message` hears all but the report."""
    with closing(child), ThreadPoolExecutor(1) as reader, closing(Answers(child.connection)) as answers:
        try:
            dispatcher.prepare()
            messages = _messages(request, child, reader)
            while not isinstance(message := next(messages), Captured):
                answers.check()
                if isinstance(message, DrydockError):
                    raise message
                if isinstance(message, Job):
                    answers.send_when_done(message, dispatcher.submit(message))
                on_message(message)
            return message
        finally:
            child.stop()


def start_capture_process(module: str, request: CaptureRequest, environment: Mapping[str, str]) -> Interpreter:
    child = Interpreter(module, private_environment(request.folder, environment), request.folder)
    with contextlib.suppress(ConnectionError):  # `supervise` will say how it ended
        child.connection.send(request)
    return child


class Runner:
    """Provides the processes for one run of the script. This one starts them all anew; a watch keeps its own."""

    def workers(
        self, request: CaptureRequest, environment: Mapping[str, str]
    ) -> contextlib.AbstractContextManager[Workers]:
        private = private_environment(request.folder, environment)
        return closing(Workers(process_count(request.options.jobs), request.folder, private))

    def capture(
        self,
        request: CaptureRequest,
        environment: Mapping[str, str],
        dispatcher: Dispatcher,
        on_progress: Callable[[Progress], None],
    ) -> Captured:
        child = start_capture_process("drydock.builder.capture_process.main", request, environment)
        try:
            return supervise(
                child, request, dispatcher, lambda said: on_progress(said) if isinstance(said, Progress) else None
            )
        finally:
            end_strays(request.folder)
            restore_files(request.folder)
