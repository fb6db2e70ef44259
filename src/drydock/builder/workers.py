"""A pool of processes that run the back end. A crash costs one job, and the worker is replaced."""

import contextlib
import os
import pickle
import queue
import subprocess
import threading
import weakref
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import ClassVar

from drydock.builder.processes import python_command
from drydock.compiler.isolation import crash
from drydock.compiler.jobs import Compiled, Failure, Fault, Job, compiler_environment, is_compiler_variable

Result = Compiled | Failure


def _is_crash(result: Result) -> bool:
    return isinstance(result, Failure) and result.fault == Fault.CRASH


class _Worker:
    """LLVM reads some variables only once, so a worker serves jobs of one environment."""

    def __init__(self, base: Mapping[str, str], variables: Mapping[str, str], log: Path) -> None:
        self.variables = variables
        self._log = log
        reading, writing = os.pipe()
        self._results = os.fdopen(reading, "rb")
        try:
            command = python_command("drydock.compiler.worker", "serve", str(log), str(writing))
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, env={**base, **variables}, pass_fds=[writing]
            )
        finally:
            os.close(writing)

    def compile(self, job: Job) -> Result:
        assert self._process.stdin
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            result: Result = pickle.load(self._results)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return crash(self._process.wait(), self._log)
        return result

    def kill(self) -> None:
        self._process.kill()

    def stop(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        self._results.close()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


class Workers:
    """Its threads are daemons, which the wait for a script's own threads passes over."""

    _pools: ClassVar["weakref.WeakSet[Workers]"] = weakref.WeakSet()
    _is_aborted = False

    def __init__(self, count: int, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        """`environment` is the workers' own, by default this process's. Each job brings the compiler's variables."""
        variables = os.environ if environment is None else environment
        self._base = {name: value for name, value in variables.items() if not is_compiler_variable(name)}
        self._base["TMPDIR"] = str(folder)
        self._count = count
        self._folder = folder
        self._queue: queue.SimpleQueue[tuple[Job, Future[Result]] | None] = queue.SimpleQueue()
        self._futures: dict[str, Future[Result]] = {}
        self._threads: list[threading.Thread] = []
        self._workers: weakref.WeakSet[_Worker] = weakref.WeakSet()
        self._unfinished = 0
        self._lock = threading.RLock()
        self._pools.add(self)

    def warm_up(self) -> None:
        """Start one worker now, so that it imports Triton while the script imports torch."""
        with self._lock:
            self._add_thread(compiler_environment())

    def submit(self, job: Job) -> "Future[Result]":
        key = job.key
        with self._lock:
            if key not in self._futures:
                self._futures[key] = Future()
                self._unfinished += 1
                self._queue.put((job, self._futures[key]))
                if len(self._threads) < min(self._unfinished, self._count):
                    self._add_thread(None)
            return self._futures[key]

    def keep_only(self, keys: Collection[str]) -> None:
        """Forget the results of all other jobs, and every crash, which may not recur. Jobs not begun are cancelled."""
        with self._lock:
            for key, future in list(self._futures.items()):
                if future.cancel() or key not in keys or (future.done() and _is_crash(future.result())):
                    del self._futures[key]

    def abort(self) -> None:
        """Stop the workers now. Unfinished jobs end as crashes."""
        self._kill()
        self.close()

    def _kill(self) -> None:
        with self._lock:
            self._is_aborted = True
            for worker in self._workers:
                worker.kill()

    @classmethod
    def abort_all(cls) -> None:
        """For a process that is ending: stop the workers of every pool, and start no more."""
        cls._is_aborted = True
        for pool in list(cls._pools):
            pool._kill()

    def close(self) -> None:
        """Finish the jobs submitted, and stop the workers."""
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()

    def _start_worker(self, variables: Mapping[str, str], log: Path) -> _Worker:
        with self._lock:
            if self._is_aborted:
                raise OSError("the build was stopped")
            worker = _Worker(self._base, variables, log)
            self._workers.add(worker)
        return worker

    def _add_thread(self, variables: Mapping[str, str] | None) -> None:
        log = self._folder / f"worker-{id(self)}-{len(self._threads)}.log"
        worker = None if variables is None else self._start_worker(variables, log)
        self._threads.append(threading.Thread(target=self._serve, args=(worker, log), daemon=True))
        self._threads[-1].start()

    def _serve(self, worker: _Worker | None, log: Path) -> None:
        while item := self._queue.get():
            job, future = item
            if not future.set_running_or_notify_cancel():
                with self._lock:
                    self._unfinished -= 1
                continue
            if worker and worker.variables != job.environment:
                worker.stop()
                worker = None
            try:
                worker = worker or self._start_worker(job.environment, log)
                result = worker.compile(job)
            except OSError as error:
                result = Failure(Fault.CRASH, f"a compiler process could not be run: {error}")
            if worker and _is_crash(result):
                worker.stop()
                worker = None
            with self._lock:
                self._unfinished -= 1
            future.set_result(result)
        if worker:
            worker.stop()
