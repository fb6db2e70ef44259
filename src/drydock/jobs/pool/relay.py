"""A capture process sends its jobs to the builder, which compiles them away from the script's patches and forks."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection

from drydock.compiler.job import Job, Result
from drydock.jobs.pool.children import shut_down
from drydock.jobs.request import Progress
from drydock.schema.errors import DrydockError


class Relay:
    """The capture process's end of the connection."""

    def __init__(self) -> None:
        self._process: int | None = None

    def connect(self, connection: Connection, on_hang_up: Callable[[], None] = lambda: None) -> None:
        """Until then it sends nothing, and nor does a fork until it has a connection of its own."""
        os.set_inheritable(connection.fileno(), False)
        self._sending = threading.Lock()
        self._awaited: dict[str, Future[Result]] = {}
        self._progress: dict[object, Progress] = {}
        self._connection = connection
        self._process = os.getpid()
        threading.Thread(target=self._receive, args=(on_hang_up,), daemon=True).start()

    def send(self, message: object, source: object = None) -> None:
        """The progress of all sources is added up."""
        if os.getpid() == self._process:
            with self._sending, contextlib.suppress(ConnectionError):  # without a builder, this process is killed
                if isinstance(message, Progress) and not message.phase:
                    self._progress[source] = message
                    each = self._progress.values()
                    message = Progress(sum(one.finished for one in each), sum(one.started for one in each))
                self._connection.send(message)

    def submit(self, job: Job) -> "Future[Result]":
        new: Future[Result] = Future()
        future = self._awaited.setdefault(job.key, new)
        if future is new:
            self.send(job)
        return future

    def _receive(self, on_hang_up: Callable[[], None]) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                key, result = self._connection.recv()
                self._awaited[key].set_result(result)
        on_hang_up()


class Answers:
    """The builder's end. It writes on its own thread, or both processes could block in a write."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sender = ThreadPoolExecutor(1)
        self._error: BaseException | None = None

    def send_when_done(self, job: Job, future: "Future[Result]") -> None:
        future.add_done_callback(partial(self._send, job.key))

    def _send(self, key: str, future: "Future[Result]") -> None:
        if future.cancelled():
            return
        if error := future.exception():
            self._error = error
            return
        with self._keeping_errors():
            self._sender.submit(self._write, (key, future.result()))

    def _write(self, answer: tuple[str, Result]) -> None:
        with self._keeping_errors(), contextlib.suppress(ConnectionError):  # the exit status is a better report
            self._connection.send(answer)

    @contextlib.contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Keep an error for `check`. If it were lost, the capture process would wait for its result for ever."""
        try:
            yield
        except Exception as error:
            self._error = DrydockError(f"a compiled kernel was lost ({error!r}). Check memory, or lower -j.")

    def check(self) -> None:
        """Raise any error that left a job without a result."""
        if self._error:
            raise self._error

    def close(self) -> None:
        shut_down(self._connection)  # ends a read or write that is blocked
        self._sender.shutdown(cancel_futures=True)
