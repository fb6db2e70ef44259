"""Backs up each file that the script is about to change, and notes from when its writes cannot be trusted."""

import contextlib
import errno
import fcntl
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from drydock.capture.files import stack
from drydock.capture.journal import journal
from drydock.capture.saving import made_up
from drydock.capture.saving.backups import Backups, named, stamp_of
from drydock.capture.saving.writes import watch_writes

# Each hears the path of a file that the script is about to change.
change_watchers: list[Callable[[str], None]] = []


def _open_files() -> set[str]:
    """A file that is open or mapped can be written with no further event."""
    found = {line.split(maxsplit=5)[-1] for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()}
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found


def _is_log(path: str) -> bool:
    """A log that is appended to records the build as it would any run."""
    return path.endswith(".log") or any(frame.f_globals.get("__name__") == "logging" for frame in stack())


class FileGuard:
    """It acts on the whole process, for good. Call `restore_files` once the process has ended."""

    def __init__(self, run_folder: Path, *, is_subprocess: bool = False) -> None:
        self._backups = Backups(run_folder)
        if not is_subprocess:
            self._backups.folder.mkdir(0o700)
        self._ignored = (f"{os.path.realpath(run_folder)}/", f"{self._backups.folder}/", "/proc/", "/sys/")
        self._claims_path = os.path.join(tempfile.gettempdir(), f"drydock-{os.getuid()}.lock")
        self._claims: int | None = None
        self._process = None if is_subprocess else os.getpid()  # the one whose claims last as long as the build
        self._seen: set[str] = set()
        self._finisher: threading.Thread | None = None
        self._at_work = threading.local()
        self._lock = threading.RLock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))
        watch_writes(self._changing)
        made_up.listeners.append(self._on_made_up_value)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Our own writes raise audit events too."""
        with self._lock:
            self._at_work.is_set = True
            try:
                yield
            finally:
                self._at_work.is_set = False

    def _changing(self, path: str, *, is_dropped: bool = False, appends: bool = False, is_own: bool = False) -> None:
        """A file `is_own` if the script made its folder, so that it was not there before the build."""
        if getattr(self._at_work, "is_set", False) or path.startswith(self._ignored) or "/__pycache__/" in path:
            return
        for watcher in change_watchers:
            watcher(path)
        is_special = path.endswith(".lock") or (os.path.lexists(path) and not stamp_of(path))
        if is_special or (path not in self._seen and (is_own or (appends and _is_log(path)))):
            return
        with self._working():
            if self._finisher is threading.current_thread():
                return
            if self._finisher:
                raise SystemExit  # ends a daemon thread, as Python's own exit would
            try:
                self._claim(path)
                self._backups.keep(path, is_first=path not in self._seen, is_dropped=is_dropped)
            except OSError as error:
                remedy = "Free some disk space, or set TMPDIR to another folder"
                if error.errno == errno.EDEADLK:
                    remedy = "Another build is changing the same files, so run one at a time"
                message = f"a build must back up a file before the script changes it ({error.strerror}). {remedy}"
                raise OSError(error.errno, message, path) from None
            self._seen.add(path)

    def _claim(self, path: str) -> None:
        """Wait for any other build that has changed the file, or its made-up values would be our backup."""
        exists = os.path.lexists(path)
        if path in self._seen or os.getpid() != self._process or not (exists or os.path.exists(self._claims_path)):
            return
        if self._claims is None:
            self._claims = os.open(self._claims_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        byte = int.from_bytes(hashlib.sha256(os.fsencode(path)).digest()[:7], "little")
        try:
            fcntl.lockf(self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except (BlockingIOError, PermissionError):
            fcntl.lockf(self._claims, fcntl.LOCK_EX, 1, byte)
            self._backups.wait_for_others(path)
        if not os.path.lexists(path):
            fcntl.lockf(self._claims, fcntl.LOCK_UN, 1, byte)

    def _on_made_up_value(self) -> None:
        with self._working():
            if self._on_made_up_value in made_up.listeners:
                closed = self._backups.history().before.keys() - _open_files()
                self._backups.log("made up", journal.current_location(), {path: stamp_of(path) for path in closed})
                made_up.listeners.remove(self._on_made_up_value)

    def finish(self, *, succeeded: bool) -> list[str]:
        """Put files back, and return the warnings."""
        with self._working():
            self._finisher = threading.current_thread()
            if succeeded:
                self._backups.log("finished")
            restored = self._backups.restore()
        kept = restored.notes(journal.shown)
        if not succeeded:
            note = f"note: the build failed, so it put back {named(restored.put_back, journal.shown)}."
            return [note, *kept] if restored.put_back else kept
        cause = f"{restored.made_up_at}: warning: kernels do not run during a build, so the script has made-up values"
        outcomes = (
            (restored.put_back, "Its changes to {} were undone."),
            (restored.new, "It then created {}, which may hold them."),
        )
        told = (text.format(named(paths, journal.shown)) for paths, text in outcomes if paths)
        return [*(f"{cause} from here on. {text}" for text in told), *kept]
