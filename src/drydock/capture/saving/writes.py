"""Sees that a file is about to change: by Python's audit events, and at the calls that write from native code."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from drydock.capture.imports import after_import
from drydock.capture.saving.commands import files_changed_by, files_in

WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


class Listener(Protocol):
    def __call__(self, path: str, *, is_dropped: bool = False, appends: bool = False, is_own: bool = False) -> None: ...


class _Writer(NamedTuple):
    module: str
    function: str
    position: int  # of the path, which may also be given by `keyword`
    keyword: str
    mode: tuple[str, object] | None = None  # the argument after the path, with its default, for which it only reads


_NATIVE_WRITERS = (
    _Writer("torch", "_C.PyTorchFileWriter.__init__", 1, "file_name"),
    _Writer("torch", "_C.ScriptModule.save", 1, "filename"),
    _Writer("torch", "_C.ScriptModule._save_for_mobile", 1, "filename"),
    _Writer("torch", "_C.ScriptFunction.save", 1, "filename"),
    _Writer("torch", "from_file", 0, "filename", ("shared", False)),
    _Writer("torch", "UntypedStorage.from_file", 0, "filename", ("shared", False)),
    _Writer("safetensors", "serialize_file", 1, "filename"),
    _Writer("h5py", "File.__init__", 1, "name", ("mode", "r")),
    _Writer("pyarrow.parquet", "ParquetWriter.__init__", 1, "where"),
    _Writer("pyarrow.feather", "write_feather", 1, "dest"),
    _Writer("pyarrow.csv", "write_csv", 1, "output_file"),
    _Writer("cv2", "imwrite", 0, "filename"),
)


def _is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _contents_at(path: Any) -> Iterator[str]:
    """The file that a write to this path reaches. /dev/stdout may lead to a file, but that is the shell's."""
    if _is_path(path) and not os.fsdecode(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        yield os.path.realpath(os.fsdecode(path))


def _entry_at(path: Any, folder_descriptor: int | None = None) -> str:
    """The name that a removal or a rename acts on, which may be that of a link."""
    start = f"/proc/self/fd/{folder_descriptor}" if folder_descriptor is not None and folder_descriptor >= 0 else ""
    folder, name = os.path.split(os.path.join(start, os.fsdecode(path).rstrip("/")))
    return os.path.join(os.path.realpath(folder), name)


def watch_writes(changing: Listener) -> None:
    new_folders: set[str] = set()

    def made(path: Any, _mode: int, folder: int) -> None:
        if not os.path.lexists(entry := _entry_at(path, folder)):
            new_folders.add(entry)

    def removed(path: Any, folder: int) -> None:
        entry = _entry_at(path, folder)
        changing(entry, is_dropped=True, is_own=os.path.dirname(entry) in new_folders)

    def write(path: Any, *, appends: bool = False) -> None:
        for file in _contents_at(path):
            changing(file, appends=appends)

    def opened(path: Any, _mode: object, flags: int) -> None:
        if flags & WRITING:
            write(path, appends=bool(flags & os.O_APPEND))

    def renamed(source: Any, destination: Any, source_folder: int, destination_folder: int) -> None:
        old, new = _entry_at(source, source_folder), _entry_at(destination, destination_folder)
        for file in files_in(old):
            changing(file, is_dropped=True)
            changing(new + file.removeprefix(old), is_dropped=True)

    def connected(database: Any) -> None:
        if _is_path(database) and (name := os.fsdecode(database)) not in ("", ":memory:") and "mode=ro" not in name:
            path = name.removeprefix("file:").partition("?")[0]
            if not os.path.exists(f"{path}-wal"):  # or it is in use, and putting it back would damage it
                write(path)
                write(f"{path}-wal")

    def started(words: Any, folder: Any = None) -> None:
        command = [os.fsdecode(word) for word in ([words] if _is_path(words) else words)]
        for file in files_changed_by(command, os.fsdecode(folder or os.curdir)):
            changing(_entry_at(file))
            write(file)

    handlers: dict[str, Callable[..., None]] = {
        "open": opened,
        "os.truncate": lambda path, _size: write(path),
        "os.remove": removed,
        "os.mkdir": made,
        "os.rename": renamed,
        "sqlite3.connect": connected,
        "os.system": lambda line: started(["sh", "-c", line]),
        "subprocess.Popen": lambda _program, words, folder, _environment: started(words, folder),
    }

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            handlers[event](*arguments)

    sys.addaudithook(audit)
    for writer in _NATIVE_WRITERS:
        after_import(writer.module, functools.partial(_wrap, writer, write))


def _wrap(writer: _Writer, write: Callable[[Any], None], module: ModuleType) -> None:
    *owners, name = writer.function.split(".")
    owner: object = module
    for inner in owners:
        owner = getattr(owner, inner, None)
    if not (stock := getattr(owner, name, None)):  # the script's own module may have this name
        return

    @functools.wraps(stock)
    def announce_and_write(*args: Any, **kwargs: Any) -> Any:
        path, mode = (*args[writer.position :], None, None)[:2]
        if not writer.mode or (mode or kwargs.get(writer.mode[0]) or writer.mode[1]) != writer.mode[1]:
            write(kwargs.get(writer.keyword, path))
        return stock(*args, **kwargs)

    is_static = isinstance(owner, type) and isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(announce_and_write) if is_static else announce_and_write)
