"""Tells the builder, from inside a build, which of the user's files the script reads and writes."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from drydock.capture.files import is_drydock, is_installed, is_standard, is_user_code, stack
from drydock.capture.saving.backups import Backups
from drydock.capture.saving.guard import change_watchers
from drydock.capture.saving.writes import WRITING
from drydock.views.explorer.watch.files import Version

_MOST_DATA_FILES = 256  # each is polled, and a data set may have millions


@dataclass(frozen=True)
class Written:
    """The script is about to change this file."""

    path: Path


def follow_files(script: Path, private: Path, began: float, send: Callable[[Version | Written], None]) -> list[str]:
    """Return the list of the Python files that the user may edit, as it grows. The watch `began` at that time."""
    sources, data_files = [os.path.abspath(script)], set[str]()
    project = tuple(os.path.join(folder, "") for folder in (os.getcwd(), script.resolve().parent) if folder != os.sep)
    ours = (private, Backups(private).folder)

    def is_editable(path: str) -> bool:
        return not is_installed(path) and is_user_code(path) and not any(map(Path(path).is_relative_to, ours))

    def note_read(path: str) -> None:
        if path in sources or path in data_files or path.endswith(".pyc") or not is_editable(path):
            return
        if path.endswith(".py"):
            sources.append(path)
        elif path.startswith(project) and len(data_files) < _MOST_DATA_FILES and not os.path.isdir(path):
            data_files.add(path)
        else:
            return
        send(Version.of(Path(path)))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & WRITING:
            note_read(os.path.abspath(os.fsdecode(arguments[0])))

    loader: Any = SourceFileLoader
    path_stats = loader.path_stats

    def stats_unless_edited(owner: SourceFileLoader, path: str) -> Mapping[str, Any]:
        note_read(os.path.abspath(path))  # the source is not opened if its .pyc will do
        # A .pyc is checked by size and whole seconds, which two quick saves share. This error bypasses it.
        if os.stat(path).st_ctime > began - 60 and is_editable(os.path.abspath(path)):
            raise OSError
        stats: Mapping[str, Any] = path_stats(owner, path)
        return stats

    def note_missing(name: str, folders: Sequence[str] | None, target: object = None) -> None:
        """As the last finder, it sees the modules that no other found. The user may be about to write one."""
        callers = (frame.f_code.co_filename for frame in stack())
        importer = next(
            (file for file in callers if not (file.startswith("<") or is_standard(file) or is_drydock(file))), ""
        )
        for folder in (sys.path if folders is None else folders) if importer and is_editable(importer) else ():
            stem = Path(os.path.abspath(str(folder)), name.rpartition(".")[2])
            for path in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py", stem):
                if not os.path.lexists(path):
                    send(Version.of(path))

    loader.path_stats = stats_unless_edited
    sys.meta_path.append(SimpleNamespace(find_spec=note_missing))
    sys.addaudithook(audit)
    change_watchers.append(lambda path: send(Written(Path(path))))
    return sources
