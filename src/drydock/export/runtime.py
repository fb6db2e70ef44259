"""Finds the C runtime's sources, which every export carries."""

from pathlib import Path

from drydock.schema.errors import DrydockError

_PACKAGE = Path(__file__).resolve().parent.parent
CMAKE_FOLDER = _PACKAGE / "cmake"


def runtime_folder() -> Path:
    """The folder with `include/` and `src/`: a checkout's own in an editable install, else the wheel's."""
    checkout = [_PACKAGE.parent.parent / "runtime"] if _PACKAGE.parent.name == "src" else []
    for folder in (*checkout, _PACKAGE / "runtime"):
        if (folder / "include" / "drydock.h").is_file():
            return folder
    raise DrydockError(f"the runtime's sources are missing from {_PACKAGE}. Install triton-drydock again.")


def _files(*patterns: str) -> dict[str, bytes]:
    folder = runtime_folder()
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(paths)}


def runtime_files() -> dict[str, bytes]:
    """The sources by path, such as `include/drydock.h` and `src/launch/select.c`, in order."""
    return _files("include/*.h", "src/**/*.[ch]")


def extension_files() -> dict[str, bytes]:
    """Those of the Python extension, such as `python/module.c`."""
    return _files("python/**/*.[ch]")
