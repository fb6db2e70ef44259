"""Starts Python children that run one of our functions, and gives them a folder to work in."""

import sys
import tempfile
from pathlib import Path

from drydock.model.errors import DrydockError


def private_folder() -> "tempfile.TemporaryDirectory[str]":
    try:
        return tempfile.TemporaryDirectory(prefix="drydock-", ignore_cleanup_errors=True)
    except OSError as error:
        raise DrydockError(
            f"cannot make a temporary folder ({error}). Free some disk space, or set TMPDIR to another folder."
        ) from None


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    # Without the current folder on the path, where a user's `triton/` or `random.py` would hide the real one.
    home = str(Path(__file__).parents[2])
    path = f"[p for p in sys.path if p] + [{home!r}] * ({home!r} not in sys.path)"
    return [
        sys.executable,
        "-c",
        f"import sys; sys.path[:] = {path}; from {module} import {function}; {function}()",
        *arguments,
    ]
