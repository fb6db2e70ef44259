"""Each exported package carries a copy of this one under its own name, so a process may hold several."""

import sys
from typing import TypeVar

T = TypeVar("T")

PACKAGE = __name__.removesuffix(".schema.copies")


def shared(name: str, ours: T) -> T:
    """Return what the first copy offered by this name. Copies may differ in release, so its use must not change."""
    first: T = vars(sys).setdefault("_drydock_shared", {}).setdefault(name, ours)
    return first
