"""Starts Python children that run one of our functions."""

import sys
from pathlib import Path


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
