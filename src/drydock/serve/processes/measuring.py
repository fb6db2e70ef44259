"""Brings to `tune` and `verify` what the script's subprocesses measure."""

import atexit
import contextlib
import fcntl
import io
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from drydock.capture.main_module import Program
from drydock.capture.subprocesses.sitecustomize import pass_on
from drydock.schema import declaration
from drydock.serve.processes.running import keep_one_miss_log
from drydock.serve.scripts import run_script

for_good = contextlib.ExitStack()  # a subprocess measures until it ends


class Results:
    """A subprocess writes each result at once, since a pool ends its workers by a signal."""

    def __init__(self, folder: str | None = None) -> None:
        """With no folder, this is the command's own process, which keeps its results in memory."""
        self._folder, self._first = folder, None if folder else os.getpid()

    def add(self, kind: str, result: object) -> None:
        if self._folder and os.getpid() != self._first:
            with contextlib.suppress(FileNotFoundError), open(f"{self._folder}/{os.getpid()}.results", "ab") as file:
                file.write(pickle.dumps((kind, result)))

    def add_after_each_declaration(self, state: Callable[[], object]) -> None:
        declaration.listeners.append(lambda *_: self.add("declared", state()))

    @contextlib.contextmanager
    def alone_on_gpu(self) -> Iterator[None]:
        """Processes that time kernels on one GPU at once would slow one another."""
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        visible = [os.environ.get(f"{vendor}_VISIBLE_DEVICES") for vendor in ("CUDA", "HIP")]
        name = repr((visible, cuda and cuda.current_device())).encode().hex()[-200:]
        with contextlib.ExitStack() as held:
            with contextlib.suppress(FileNotFoundError):
                fcntl.lockf(held.enter_context(open(f"{self._folder}/{name}", "w")), fcntl.LOCK_EX)
            yield

    def _read(self, folder: str) -> dict[str, list[Any]]:
        """Of a process's states after its declarations, the last holds the others."""
        found: dict[str, list[Any]] = {"launched": [], "declared": []}
        for path in sorted(Path(folder).glob("*.results")):
            data, own = io.BytesIO(path.read_bytes()), {kind: list[Any]() for kind in found}
            with contextlib.suppress(EOFError, pickle.UnpicklingError):  # the last may be cut short
                while True:
                    kind, result = pickle.load(data)
                    own[kind].append(result)
            found["launched"] += own["launched"]
            found["declared"] += own["declared"][-1:]
        return found

    def run_script(
        self, command: str, keywords: Mapping[str, object], program: Program, arguments: Sequence[str]
    ) -> tuple[int, list[Any], list[Any]]:
        """Return the script's status, and what its subprocesses found of launches and of declared functions.

        Each subprocess calls `join` of the command's module, with the keywords and `results`.
        """
        self._folder = folder = tempfile.mkdtemp(prefix="drydock-")
        try:
            keep_one_miss_log()
            entry, after = f"drydock.serve.{command}:join", ("triton", "drydock")
            pass_on(command, entry, {**keywords, "results": folder}, is_strict=True, after=after)
            status = run_script(program, arguments)
            if os.getpid() != self._first:  # a fork that the script let run to its end
                sys.exit(status)
            atexit._run_exitfuncs()  # one of them waits for the workers of `multiprocessing`
            found = self._read(folder)
            return status, found["launched"], found["declared"]
        finally:
            if os.getpid() == self._first:
                shutil.rmtree(folder, ignore_errors=True)
