"""For --keep-partial: logs each call's variants as they are finished, so that they outlive a process that is killed."""

import contextlib
import os
import pickle
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from drydock.compiler.job import Failure
from drydock.jobs.pipeline import Pending
from drydock.jobs.request import Captured
from drydock.jobs.siblings import joined_records
from drydock.schema.kernel import Config, Kernel

_SUFFIX = ".kept"


class Keeper:
    """One for each process. Its log is pickles of a number, which gives their order, and a `Captured`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{os.getpid():010}{_SUFFIX}"
        self._lock = threading.RLock()
        self._numbers: dict[object, int] = {}
        self._waiting: dict[int, tuple[Kernel, Mapping[str, Pending], Config | None]] = {}

    def add(self, kernel: Kernel, by_tier: Mapping[str, Pending], config: Config | None) -> None:
        """The first tier is the exact one."""
        key = (*by_tier.values(), config, kernel.arguments, *kernel.literals.items())
        if by_tier and key not in self._numbers:
            number = self._numbers[key] = len(self._numbers)
            self._waiting[number] = kernel, by_tier, config
            for pending in by_tier.values():
                pending.result.add_done_callback(lambda _: self._keep_if_done(number))

    def _keep_if_done(self, number: int) -> None:
        with self._lock:
            if number not in self._waiting or not all(one.result.done() for one in self._waiting[number][1].values()):
                return
            kernel, by_tier, config = self._waiting.pop(number)
            results = {tier: one.result.result() for tier, one in by_tier.items() if not one.result.exception()}
            built = {tier: result[0] for tier, result in results.items() if not isinstance(result, Failure)}
            if next(iter(by_tier)) in built:
                variants = tuple(replace(variant, tier=tier, config=config) for tier, variant in built.items())
                self._write(number, Captured((replace(kernel, variants=variants),), (), (), ()))

    def _write(self, number: int, captured: Captured) -> None:
        with contextlib.suppress(OSError), self._path.open("ab") as log:  # a full disk fails the build by itself
            log.write(pickle.dumps((number, captured)))

    def flush(self) -> None:
        """A result's callbacks run only after those who wait for it have gone on, and one may be writing now."""
        with self._lock:
            for number in list(self._waiting):
                self._keep_if_done(number)

    def keep_whole(self, captured: Captured) -> None:
        """A process that outlives its script has more to give: functions, warnings, and variants for integers of 1."""
        with self._lock:
            self._write(-1, captured)


def _entries(path: Path) -> Iterator[tuple[int, Captured]]:
    with path.open("rb") as log, contextlib.suppress(EOFError, pickle.UnpicklingError):  # the last may be cut short
        while True:
            yield pickle.load(log)


def read_kept(folder: Path) -> Captured:
    """All that the processes of one run had logged when they ended."""
    logs = (sorted(_entries(path), key=lambda entry: entry[0]) for path in sorted(folder.glob(f"*{_SUFFIX}")))
    entries = [entry for log in logs for entry in log]
    whole = next((captured for number, captured in entries if number < 0), Captured((), (), (), ()))
    by_id: dict[str, list[Kernel]] = defaultdict(list)
    for _, captured in entries:
        for kernel in captured.kernels:
            by_id[kernel.id].append(kernel)
    return replace(whole, kernels=tuple(map(joined_records, by_id.values())))
