"""Collects all that stops a model from being built, so that the build fails once."""

from collections import defaultdict

from drydock.capture.journal import journal
from drydock.plan.export.nodes import REPORTED, Line
from drydock.schema.errors import DrydockError

_MOST_LINES = 5  # that are named for one problem


class Problems:
    def __init__(self, declared_at: Line) -> None:
        self._declared_at = declared_at
        self._lines: dict[str, dict[Line, None]] = defaultdict(dict)  # by the cause and its remedy

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, line: Line | None, text: str) -> bool:
        """Whether it is new."""
        if line == REPORTED:
            return False
        is_new = (line or self._declared_at) not in self._lines[text]
        self._lines[text][line or self._declared_at] = None
        return is_new

    def error(self) -> DrydockError:
        rows = []
        for text, lines in sorted(self._lines.items(), key=lambda item: next(iter(item[1]))):
            first, *others = (journal.location(*line) for line in lines)
            more = f" and {len(others) - _MOST_LINES} more" if len(others) > _MOST_LINES else ""
            also = f" Also at {', '.join(others[:_MOST_LINES])}{more}." if others else ""
            rows.append(f"{first}: error: {text}{also}")
        return DrydockError("\n".join(rows))
