"""Notices saves by polling, which also sees a file that an editor renames into place, and works on any file system."""

import contextlib
import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from drydock.builder.supervise import POLL_SECONDS

_SETTLE_SECONDS = 0.01
_COARSEST_TICK = 3 * 10**9  # nanoseconds; within one, a file system may give two saves the same times
_MOST_HASHED = 2**20

Stamp = tuple[int, int, int, int] | None


def _stamp_of(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _digest_of(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(path.read_bytes()).digest()
    return None


def _is_recent(stamp: Stamp) -> bool:
    return stamp is not None and time.time_ns() - stamp[0] < _COARSEST_TICK


@dataclass
class Version:
    """A file as it was at one moment. Its digest is kept for as long as another save could have the same stamp."""

    path: Path
    stamp: Stamp
    digest: bytes | None

    @staticmethod
    def of(path: Path) -> "Version":
        stamp = _stamp_of(path)
        needs_digest = stamp and _is_recent(stamp) and stamp[2] <= _MOST_HASHED and path.is_file()
        return Version(path, stamp, _digest_of(path) if needs_digest else None)

    def is_current(self) -> bool:
        is_recent = _is_recent(self.stamp)
        if _stamp_of(self.path) != self.stamp or (self.digest and self.digest != _digest_of(self.path)):
            return False
        self.digest = self.digest if is_recent else None
        return True


def _modules_in(folder: Path) -> set[Path]:
    try:
        return {*folder.glob("*.py"), *folder.glob("*/__init__.py")}
    except OSError:
        return set()


class WatchedFiles:
    """The files that one build read, as they were when it read them."""

    def __init__(self, first: Path) -> None:
        self.first = first
        self._versions: dict[Path, Version] = {}
        self._written: set[Path] = set()
        self._folders: dict[Path, set[Path]] = {}
        self._has_failed = False
        self.add_read(Version.of(first))

    def add_read(self, version: Version) -> None:
        self._versions.setdefault(version.path, version)
        if version.stamp and version.path.suffix == ".py" and version.path.parent not in self._folders:
            self._folders[version.path.parent] = _modules_in(version.path.parent)

    def add_written(self, path: Path) -> None:
        """What the script itself writes must not start the next build."""
        self._written.add(path)

    def _is_written(self, path: Path) -> bool:
        return bool(self._written) and Path(os.path.realpath(path)) in self._written

    def close(self, *, failed: bool) -> None:
        """The build is over. If it failed, the fix may be a new module, so the folders are watched too."""
        self._has_failed = failed
        self._versions |= {path: Version.of(path) for path in self._versions if self._is_written(path)}
        for folder, modules in self._folders.items() if failed else ():
            modules |= {path for path in _modules_in(folder) if path in self._versions or self._is_written(path)}
        self._written.clear()

    def changed(self) -> list[Path]:
        return [path for path, read in self._versions.items() if not (read.is_current() or self._is_written(path))]

    def _has_new_module(self) -> bool:
        return self._has_failed and any(_modules_in(folder) - modules for folder, modules in self._folders.items())

    def wait_for_change(self) -> None:
        while not (self.changed() or self._has_new_module()):
            time.sleep(POLL_SECONDS)
        self.wait_for_save()

    def wait_for_save(self) -> None:
        """Return once a save is over: some editors empty or remove the file first."""
        deadline = time.monotonic() + 0.5
        before: list[Stamp] = []
        while True:
            now = [_stamp_of(path) for path in self._versions]
            pairs = zip(self._versions.values(), now, strict=True)
            is_midway = any(new != old.stamp and not (new and new[2]) for old, new in pairs)
            if (now == before and not is_midway) or time.monotonic() > deadline:
                return
            before = now
            time.sleep(_SETTLE_SECONDS)
