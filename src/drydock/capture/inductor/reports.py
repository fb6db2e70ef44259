"""Says, at the line of the compiled function, where the bundle may lack what a GPU would launch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType

from drydock.capture.journal import journal
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, dotted, imported_release

_location: ContextVar[str | None] = ContextVar("location", default=None)
_is_reported: ContextVar[bool] = ContextVar("is_reported", default=True)
_on_trial: ContextVar[bool] = ContextVar("on_trial", default=False)


@contextmanager
def compiling_at(code: CodeType | None) -> Iterator[None]:
    """Report warnings at the `def` of `code`. With None, as in backward, report them at the script's current line."""
    location = journal.location(code.co_filename, code.co_firstlineno) if code else journal.current_location()
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)


def not_captured(error: BaseException) -> None:
    cause = getattr(error, "inner_exception", error)
    summary = str(cause).strip().partition("\n")[0].rstrip(".")
    journal.warn(
        f"torch.compile failed here ({type(cause).__name__}: {summary}), so this code ran eagerly and Inductor's "
        "kernels for it are not in the bundle. If it compiles on a GPU, build there with --on-gpu",
        _location.get(),
    )


def torch_is_too_old() -> None:
    journal.warn(
        f"Drydock follows torch.compile from torch {dotted(OLDEST_FOR_COMPILE)}, and this is torch "
        f"{dotted(imported_release())}, so Inductor's kernels for this line are not in the bundle. Install "
        f"'torch>={dotted(OLDEST_FOR_COMPILE)}' to build them"
    )


@contextmanager
def unreported() -> Iterator[None]:
    """For a compilation that is the bundle's own, and stands for none on a GPU."""
    token = _is_reported.set(False)
    try:
        yield
    finally:
        _is_reported.reset(token)


def may_differ(reason: str) -> None:
    if not _is_reported.get():
        return
    journal.warn(
        f"{reason}, so on a GPU torch.compile may launch other kernels than these. Build with --on-gpu to record them",
        _location.get(),
    )


@contextmanager
def on_trial() -> Iterator[None]:
    token = _on_trial.set(True)
    try:
        yield
    finally:
        _on_trial.reset(token)


def is_on_trial() -> bool:
    """Is a kernel being compiled only to see whether it fits? It then stays out of the bundle."""
    return _on_trial.get()
