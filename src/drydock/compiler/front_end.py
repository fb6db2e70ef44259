"""The first half of a job. It runs in a fork, so it sees globals as they were at the call, and a crash costs little."""

import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from drydock.compiler.adapters import Adapter, Request
from drydock.compiler.companions import placeholders
from drydock.compiler.isolation import crash, printed_in, send_errors_to
from drydock.compiler.jobs import Failure, Job, Parsed, compiler_environment
from drydock.compiler.locations import definition_of, front_end_failure, with_portable_paths

Receiver = Callable[[Parsed | Failure], None]


def _portable_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, bytes]]:
    import triton

    library, files = Path(triton.__file__).parent, dict[str, bytes]()

    def portable(path: str) -> str:
        if Path(path).is_relative_to(library):
            return f"triton:{Path(path).relative_to(library)}"
        name = f"{len(files)}/{Path(path).name}"
        files[name] = Path(path).read_bytes()
        return f"job:{name}"

    portable_options = dict(options)
    if options.get("extern_libs"):
        portable_options["extern_libs"] = {name: portable(path) for name, path in dict(options["extern_libs"]).items()}
    if options.get("ir_override"):
        portable_options["ir_override"] = portable(options["ir_override"])
    return portable_options, files


def _parse(adapter: Adapter, portable: bool, dump_passes: bool, request: Request, log: Path) -> Parsed | Failure:
    try:
        send_errors_to(log)
        with placeholders():
            text, paths = with_portable_paths(adapter.front_end(request), keep_plain=not portable)
        options, files = _portable_options(request.options)
        sources = {name: Path(path).read_bytes() for name, path in paths.items()}
    except Exception as error:
        return front_end_failure(error, definition_of(request.function), printed_in(log))
    is_gluon = type(request.native).__name__ == "GluonASTSource"
    job = Job(adapter.target.name, text, options, is_gluon, "source", compiler_environment(), files, dump_passes)
    if not portable and adapter.release.number == (2, 3):
        from drydock.compiler.in_place import compile_in_place

        return Parsed(job, paths, sources, compile_in_place(adapter, request, job))
    return Parsed(job, paths, sources)


def _parse_all(parse: Callable[[Request, Path], object], requests: Sequence[Request], pipe: int, log: Path) -> NoReturn:
    status = 1
    try:
        with open(pipe, "wb") as results:
            for request in requests:
                pickle.dump(parse(request, log), results)
                results.flush()
        sys.stdout.flush()  # tl.static_print
        status = 0
    finally:
        os._exit(status)


class FrontEnds:
    def __init__(
        self, adapter: Adapter, folder: Path, most_at_once: int, *, portable: bool = True, dump_passes: bool = False
    ) -> None:
        """Unless `portable`, the IR names each source by its real path, and on 2.3 too the lines reach the binary."""
        self._parse = partial(_parse, adapter, portable, dump_passes)
        self._folder = folder
        self._room = threading.Semaphore(most_at_once)
        self._forking = threading.Lock()

    def start(self, jobs: Sequence[tuple[Request, Receiver]]) -> None:
        """Each receiver is called once, on another thread."""
        self._room.acquire()
        sys.stdout.flush()
        sys.stderr.flush()
        with self._forking, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the fork takes none of the other threads' locks
            reading, writing = os.pipe()
            process = os.fork()
            if not process:
                _parse_all(self._parse, [request for request, _ in jobs], writing, self._log_of(os.getpid()))
            os.close(writing)
        receivers = [receiver for _, receiver in jobs]
        threading.Thread(target=self._collect, args=(process, os.fdopen(reading, "rb"), receivers), daemon=True).start()

    def _log_of(self, process: int) -> Path:
        return self._folder / f"front-{process}.log"

    def _collect(self, process: int, results: BinaryIO, receivers: list[Receiver]) -> None:
        with results:
            while receivers:
                try:
                    result = pickle.load(results)
                except (EOFError, pickle.UnpicklingError):
                    break
                receivers.pop(0)(result)
        try:
            exit_code = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        except ChildProcessError:  # the script reaps its own children
            exit_code = 1
        self._room.release()
        for receiver in receivers:
            receiver(crash(exit_code, self._log_of(process)))
        self._log_of(process).unlink(missing_ok=True)
