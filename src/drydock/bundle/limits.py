"""Limits on what only Python does with a bundle. bounds.h has the runtime's, and docs/reference/limits.md both.

Records share strings, constants, binaries and stages, and a view shows each wherever it is used. So without these, a
file of a few megabytes could take any time and memory to inspect.
"""

from collections.abc import Callable
from typing import TypeVar

from drydock.schema.errors import DrydockError

# The writer checks these two limits of bounds.h, which the extension does not export.
MAX_KEY_ITEMS = 2**28
MAX_NAME_BYTES = 2**26

MAX_UNFOLDED_BYTES = 2**28  # of all tables, were nothing shared
MAX_JSON_BYTES = 2**25  # of the notes, a list of stages or a function's signature
MAX_READ_BYTES = 2**30  # of binaries and unpacked stages, counted for each variant; and on top of that:
MAX_READ_RATIO = 1024  # times the size of the file

_RECORD_BYTES = 8  # what a record counts for, beside its text

_Record = TypeVar("_Record")


class Budget:
    """Counts the bytes that decoding produces, and raises once they pass a limit."""

    def __init__(self, label: str, what: str, limit: float) -> None:
        self._problem = f"{label} is too large to inspect: {what} over {limit} bytes."
        self._limit = limit
        self._spent = 0

    def spend(self, amount: int) -> None:
        self._spent += amount
        if self._spent > self._limit:
            raise DrydockError(f"{self._problem} If it is not damaged, build it as several bundles.")

    def cached(self, read: Callable[..., _Record]) -> Callable[..., _Record]:
        """Like `functools.cache`, but every hit is charged what the first call cost."""
        known: dict[tuple[object, ...], tuple[_Record, int]] = {}

        def get(*key: object) -> _Record:
            if key in known:
                found, cost = known[key]
                self.spend(cost)
            else:
                before = self._spent
                self.spend(_RECORD_BYTES)
                found = read(*key)
                known[key] = found, self._spent - before
            return found

        return get


def table_budget(label: str) -> Budget:
    return Budget(label, "written out in full, its tables take", MAX_UNFOLDED_BYTES)


def read_budget(label: str, file_size: float) -> Budget:
    return Budget(label, "its variants' binaries and stages unpack to", MAX_READ_BYTES + MAX_READ_RATIO * file_size)
