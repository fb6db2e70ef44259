"""A stage's diff in two columns."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest


def _pairs(diff: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The old line, a mark as `diff --side-by-side` has it, and the new line."""
    for is_change, group in groupby(diff, key=lambda line: line[0] in "+-"):
        lines = list(group)
        if not is_change:
            yield from ((line, "@", "") if line[0] == "@" else (line[1:], " ", line[1:]) for line in lines)
            continue
        for old, new in zip_longest(*([line[1:] for line in lines if line[0] == mark] for mark in "-+")):
            yield old or "", ">" if old is None else "<" if new is None else "|", new or ""


def side_by_side(diff: Sequence[str], width: int) -> Iterator[str]:
    """A long line is wrapped within its column, since the change may be at its end."""
    half = (width - 4) // 2
    for old, mark, new in _pairs(diff):
        if mark == "@":
            yield old
            continue
        sides = (textwrap.wrap(side.expandtabs(4), half, subsequent_indent="    ") for side in (old, new))
        yield from (f" {left:{half}} {mark} {right}".rstrip() for left, right in zip_longest(*sides, fillvalue=""))
