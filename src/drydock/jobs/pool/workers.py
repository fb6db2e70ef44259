"""A pool of processes that run the back end. A crash costs one job, and the worker is replaced."""

import contextlib
import itertools
import math
import queue
import subprocess
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import ClassVar

from drydock.compiler.job import Failure, Job, Result, is_compiler_variable
from drydock.jobs.pool.children import Interpreter, ServerFork, not_run
from drydock.jobs.processes import private_folder


def _llvm_state_key(job: Job) -> object:
    """A job leaves LLVM flags set in its process. Only jobs with the same key set the same ones, and may share it."""
    return job.target, job.options.get("schedule_hint")


def _spoils_worker(result: Result) -> bool:
    """Older LLVMs number the calls in PTX across a process, so a job that may have made one is a worker's last."""
    return isinstance(result, Failure) or "// callseq" in result.stages.get("ptx", "")


class Workers:
    """Its threads are daemons, so that waiting for a script's own threads does not wait for them."""

    _pools: ClassVar["weakref.WeakSet[Workers]"] = weakref.WeakSet()
    _is_aborted = False

    def __init__(self, count: int, folder: Path, environment: Mapping[str, str]) -> None:
        """The workers start with `environment`, except that each job brings its own compiler variables."""
        self._base = {name: value for name, value in environment.items() if not is_compiler_variable(name)}
        self._base["TMPDIR"] = str(folder)
        self._likely_variables = {name: value for name, value in environment.items() if is_compiler_variable(name)}
        self._count = count
        self._folder = folder
        self._queue: queue.PriorityQueue[tuple[float, int, tuple[Job, Future[Result]] | None]] = queue.PriorityQueue()
        self._tickets = itertools.count()
        self._unfinished: dict[str, Future[Result]] = {}
        self._threads: list[threading.Thread] = []
        # LLVM reads some variables only once, so each set of compiler variables has its own fork server.
        self._servers: dict[frozenset[tuple[str, str]], Interpreter] = {}
        self._retired_servers: list[Interpreter] = []  # their workers may still be finishing a job
        self._idle: list[tuple[object, ServerFork]] = []  # each with its LLVM state key
        self._triton_identity: object = None
        self._lock = threading.RLock()
        self._pools.add(self)

    def warm_up(self) -> None:
        """Import Triton now, while the script imports torch."""
        with contextlib.suppress(OSError):  # the first job will report it
            self._server_for(self._likely_variables)

    def restart_if_changed(self, triton_identity: object) -> None:
        """A pool may outlive an upgrade of Triton, and the old one's results must not be cached as the new one's."""
        with self._lock:
            if self._triton_identity not in (None, triton_identity):
                self._retired_servers += self._servers.values()
                self._servers.clear()
            self._triton_identity = triton_identity

    def compile(self, job: Job) -> Result:
        """Run the job now, on the caller's thread and past the queue."""
        try:
            worker = self._worker_for(job)
            result: Result = worker.ask(job)
        except Exception as error:  # on one of the pool's threads it would leave the job's future waiting for ever
            return not_run(error)
        with self._lock:
            self._idle.append((_llvm_state_key(job), worker))
            if self._is_aborted or _spoils_worker(result):
                self._idle.pop()[1].close()
            elif len(self._idle) > self._count:
                self._idle.pop(0)[1].close()
        return result

    def submit(self, job: Job, priority: int = 0) -> "Future[Result]":
        """Queue the job ahead of those with a lower priority, unless an equal one is queued or running."""
        with self._lock:
            if job.key in self._unfinished:
                return self._unfinished[job.key]
            future: Future[Result] = Future()
            try:
                if len(self._threads) < min(len(self._unfinished) + 1, self._count):
                    (thread := threading.Thread(target=self._serve, daemon=True)).start()
                    self._threads.append(thread)
            except RuntimeError as error:  # a limit on threads; those that there are will do
                if not self._threads:
                    future.set_result(not_run(error))
                    return future
            self._unfinished[job.key] = future
            self._queue.put((-priority, next(self._tickets), (job, future)))
        return future

    def cancel_queued(self) -> None:
        with self._lock:
            self._unfinished = {key: future for key, future in self._unfinished.items() if not future.cancel()}

    def close(self) -> None:
        """Stop the workers now. Unfinished jobs end as crashes."""
        self._kill()
        self._end_a_thread()
        for thread in self._threads:
            thread.join()

    def _kill(self) -> None:
        with self._lock:
            self._is_aborted = True
            for child in (*self._servers.values(), *self._retired_servers, *(worker for _, worker in self._idle)):
                child.close()
            self._servers, self._retired_servers, self._idle = {}, [], []

    @classmethod
    def abort_all(cls) -> None:
        """For a process that is ending: stop the workers of every pool, and start no more."""
        cls._is_aborted = True
        for pool in list(cls._pools):
            pool._kill()

    def _end_a_thread(self) -> None:
        """One thread ends once the queue is empty, and calls this again for the next."""
        self._queue.put((math.inf, next(self._tickets), None))

    def _server_for(self, variables: Mapping[str, str]) -> Interpreter:
        key = frozenset(variables.items())
        with self._lock:
            if self._is_aborted:
                raise OSError("the build was stopped")
            if key in self._servers and self._servers[key].exit_code(block=False) is not None:
                self._retired_servers.append(self._servers.pop(key))
            if key not in self._servers:
                module, environment = "drydock.jobs.pool.fork_server", {**self._base, **variables}
                self._servers[key] = Interpreter(module, environment, self._folder, stdin=subprocess.DEVNULL)
            return self._servers[key]

    def _worker_for(self, job: Job) -> ServerFork:
        with self._lock:
            server = self._server_for(job.environment)
            for index, (state_key, worker) in enumerate(self._idle):
                if worker.server is server and state_key == _llvm_state_key(job) and not job.as_first:
                    return self._idle.pop(index)[1]
            return ServerFork(server)

    def _serve(self) -> None:
        while item := self._queue.get()[2]:
            job, future = item
            if future.set_running_or_notify_cancel():
                result = self.compile(job)
                with self._lock:
                    del self._unfinished[job.key]
                future.set_result(result)
        self._end_a_thread()


@contextlib.contextmanager
def temporary_workers(count: int, environment: Mapping[str, str]) -> Iterator[Workers]:
    """A pool in a folder of its own. Jobs that are unfinished at the end are abandoned."""
    with private_folder() as folder, contextlib.closing(Workers(count, Path(folder), environment)) as workers:
        yield workers
