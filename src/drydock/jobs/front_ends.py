"""Runs Triton's front end in snapshots: forks of the capture process, which see its globals as they were at the call.

A fork costs more than a front end does. So when a kernel is called again, and nothing that it reaches has changed, one
snapshot takes the later calls too. That snapshot is a fork server, so that a crash loses only one request.
"""

import importlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from drydock.compiler.adapters import Adapter, Request
from drydock.compiler.basis import basis_of
from drydock.compiler.import_stubs import stubbed_imports
from drydock.compiler.jit.shipping import Shipper
from drydock.compiler.job import Failure, Parsed
from drydock.compiler.settings import variables_of_knobs
from drydock.compiler.stages.front_end import parse
from drydock.compiler.stages.isolation import flush_streams
from drydock.jobs.pool.children import Child, Fork, ServerFork, answer_requests, not_run, serve_forks

Receiver = Callable[[Parsed | Failure], None]

_BACKLOG = 24  # requests that may wait for one snapshot before another is worth making
_IDLE_SECONDS = 0.25  # a snapshot holds the script's memory and pipes, so it must not linger


@dataclass(eq=False)
class _Snapshot:
    process: Fork
    state: object  # the script's state for which it takes more requests, or None
    queue: deque[tuple[object, Receiver]]  # each request as the snapshot takes it: pickled, or an index


def _names_users_files(request: Request) -> bool:
    own = os.path.dirname(str(sys.modules["triton"].__file__)) + os.sep
    paths = [*dict(request.options.get("extern_libs") or ()).values(), request.options.get("ir_override")]
    return any(path and not str(path).startswith(own) for path in paths)


class FrontEnds:
    def __init__(
        self, adapter: Adapter, folder: Path, most_at_once: int, *, portable: bool = True, dump_passes: bool = False
    ) -> None:
        """Unless `portable`, the IR names each source by its real path, and Triton 2.3 keeps source lines."""
        self._parse = partial(parse, adapter, portable, dump_passes)
        self._folder = folder
        self._most_at_once = most_at_once
        self._snapshots: list[_Snapshot] = []
        self._called: set[str] = set()
        self._shippers: dict[int, Shipper] = {}
        self._sources: dict[bytes, bytes] = {}
        self._changed = threading.Condition()

    def start(self, requests: Sequence[Request], receivers: Sequence[Receiver], kernel_id: str) -> None:
        """Start one call's requests. Each receiver is called once, on another thread. One thread at a time may call."""
        if "triton.compiler.code_generator" not in sys.modules:
            with stubbed_imports():
                importlib.import_module("triton.compiler.code_generator")  # here, and not in every fork
        basis = basis_of(requests[0].function, requests[0].constants.values())
        if basis.state or _names_users_files(requests[0]):
            # A fork does not keep files as they were, so the script must not go on until they have been read.
            snapshot = self._add_snapshot(requests.__getitem__, None, deque(enumerate(receivers)))
            with self._changed:
                self._changed.wait_for(lambda: not snapshot.queue)
        elif not (kernel_id in self._called and self._share_snapshot(requests, receivers, (kernel_id, basis))):
            self._add_snapshot(requests.__getitem__, None, deque(enumerate(receivers)))
        self._called.add(kernel_id)

    def _share_snapshot(self, requests: Sequence[Request], receivers: Sequence[Receiver], identity: object) -> bool:
        """False if a request cannot be pickled."""
        function = id(requests[0].function)
        if function not in self._shippers:
            self._shippers[function] = Shipper(requests[0])
        shipper = self._shippers[function]
        packed = list(map(shipper.pack, requests))
        if not all(packed):
            return False
        queue = deque[tuple[object, Receiver]](zip(packed, receivers, strict=True))
        state = (function, identity, dict(os.environ), variables_of_knobs(), os.stat(".")[1:3], list(sys.path))
        with self._changed:
            suited = (snapshot for snapshot in self._snapshots if snapshot.state == state)
            chosen = min(suited, key=lambda snapshot: len(snapshot.queue), default=None)
            if chosen and (len(chosen.queue) < _BACKLOG or not self._has_room()):
                chosen.queue += queue
                self._changed.notify_all()
                return True
        self._add_snapshot(shipper.unpack, state, queue)
        return True

    def _has_room(self) -> bool:
        return sum(bool(snapshot.queue) for snapshot in self._snapshots) < self._most_at_once

    def _add_snapshot(
        self, unpack: Callable[[Any], Request], state: object, queue: deque[tuple[object, Receiver]]
    ) -> _Snapshot:
        def answer(message: object, log: Path) -> Parsed | Failure:
            result = self._parse(unpack(message), log)
            flush_streams()  # for tl.static_print
            if isinstance(result, Failure):
                return result
            return replace(result, job=replace(result.job, environment={**result.job.environment, **knobs}))

        knobs, work = variables_of_knobs(), partial(answer_requests, answer)
        with self._changed:
            self._changed.wait_for(self._has_room)
        snapshot = _Snapshot(Fork(partial(serve_forks, work) if state else work, self._folder), state, queue)
        with self._changed:
            self._snapshots.append(snapshot)
        threading.Thread(target=self._drain, args=(snapshot,), daemon=True).start()
        return snapshot

    def _has_work(self, snapshot: _Snapshot) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: snapshot.queue, _IDLE_SECONDS if snapshot.state else 0):
                self._snapshots.remove(snapshot)
            return bool(snapshot.queue)

    def _drain(self, snapshot: _Snapshot) -> None:
        is_server = bool(snapshot.state)
        parser: Child | None = None if is_server else snapshot.process
        while self._has_work(snapshot):
            message, receiver = snapshot.queue[0]
            try:
                parser = parser or ServerFork(snapshot.process)
                result = parser.ask(message)
            except OSError as error:
                result = not_run(error)
            if is_server and parser and parser.failure:
                parser.close()
                parser, snapshot.state = None, None  # the server may be what died, so it gets no new calls
            with self._changed:
                snapshot.queue.popleft()
                self._changed.notify_all()
            receiver(self._with_shared_sources(result))
        if is_server and parser:
            parser.close()
        snapshot.process.close()

    def _with_shared_sources(self, result: Parsed | Failure) -> Parsed | Failure:
        """Keep one copy of each file, or memory would grow with the square of a library's size."""
        if isinstance(result, Failure):
            return result
        sources = {name: self._sources.setdefault(text, text) for name, text in result.sources.items()}
        return replace(result, sources=sources)
