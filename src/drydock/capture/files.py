"""Tells the user's code from that of Drydock, the standard library and frameworks."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType

_DRYDOCK = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PASS_THROUGH = tuple(os.path.join(_DRYDOCK, folder, "") for folder in ("capture", "plan/export", "plan/tracer"))
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.__file__) + os.sep)
# These packages hold no check of a kernel's output, and recompiling their thousands of files would take many seconds.
_FRAMEWORKS: tuple[str, ...] = ("torch", "torchgen", "triton", "numpy", "sympy", "mpmath", "networkx")
_FRAMEWORKS += ("pytest", "_pytest", "pluggy", "xdist", "execnet")

# The path of each source that was imported, including files that never entered `sys.modules`.
loaded_sources: list[str] = []
# The source that the script gave to `exec`, by the name that it is compiled under.
executed_texts: dict[str, str] = {}


def is_drydock(filename: str) -> bool:
    return filename.startswith(_DRYDOCK)


def is_pass_through(filename: str) -> bool:
    """Is this one of our torch modes or patches, which runs in the middle of a call that the user's code made?"""
    return filename.startswith(_PASS_THROUGH)


def is_installed(filename: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD_LIBRARY) and not is_installed(filename)


@functools.cache
def is_user_code(filename: str) -> bool:
    """Is this the script, one of its modules or a library, and not Python, Drydock or a framework?"""
    if filename.startswith("<"):
        return filename in executed_texts
    if is_drydock(filename) or is_standard(filename):
        return False
    specs = (getattr(sys.modules.get(name), "__spec__", None) for name in _FRAMEWORKS)
    folders = (folder for spec in specs if spec for folder in spec.submodule_search_locations or ())
    return not any(filename.startswith(folder + os.sep) for folder in folders)


def stack() -> Iterator[FrameType]:
    """This thread's frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def user_frames() -> Iterator[FrameType]:
    return (frame for frame in stack() if is_user_code(frame.f_code.co_filename))
