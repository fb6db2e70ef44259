"""The errors that Drydock raises."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from drydock.schema.copies import PACKAGE, shared

# The modules that the full install brings and that of the runtime does not.
DEPENDENCIES = ("elftools", "jinja2", "msgpack", "pygments", "rich", "triton", "typer", "uv", "webencodings", "z3")


class DrydockError(Exception):
    """A failure whose message names the cause and the remedy."""

    __module__ = PACKAGE


if not TYPE_CHECKING:  # One copy of the package may serve another's bundle, so its errors must be the other's too.
    DrydockError = shared("DrydockError", DrydockError)


class Refusal(DrydockError):
    """The bundle has no variant for a call. Nothing was launched."""


class UsageError(DrydockError):
    """A wrong command line or argument; the command exits with status 2."""


@contextmanager
def needing_dependencies() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in DEPENDENCIES:
            raise
        raise DrydockError(
            f"this needs the module {error.name}, which the runtime alone does not bring. Install triton-drydock "
            "without --no-deps, as by `pip install .` in its checkout."
        ) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the known word nearest to a mistyped one, or nothing."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def marked_line(line: str, column: int) -> str:
    """Return the source line and a caret under `column` (in characters, from 0), to append to a message."""
    margin = "".join(character if character.isspace() else " " for character in line[:column])
    return f"\n{line}\n{margin}^" if line.strip() else ""
