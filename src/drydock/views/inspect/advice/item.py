"""One piece of advice."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from drydock.schema.stages import Origin

_MOST_WORDS = 8


def joined(words: Sequence[str]) -> str:
    words = [*words[:_MOST_WORDS], f"{len(words) - _MOST_WORDS} more"] if len(words) > _MOST_WORDS + 1 else words
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def own_lines(origin: Origin) -> Origin:
    """Without the lines of Triton's library, which users cannot change."""
    return tuple(one for one in origin if not re.search(r"/triton/(language|experimental|tools)/", one[0]))


def on_lines(origins: Iterable[Origin], beside: Origin) -> str:
    """Such as ` on lines 4 and helpers.py:9`, or empty. A file is named unless it is that of `beside`."""
    files = [file for file, _ in own_lines(beside)[:1]]
    places = sorted({(file not in files, file, line) for origin in origins for file, line in own_lines(origin)[:1]})
    words = [f"{file.removeprefix('/drydock/')}:" * is_other + str(line) for is_other, file, line in places]
    return f" on line{'s' * (len(words) > 1)} {joined(words)}" * bool(words)


@dataclass(frozen=True)
class Advice:
    kind: str
    origin: Origin  # empty if it is about the whole kernel, or the line is unknown
    cost: str
    remedy: str
    is_store: bool = False  # a line may have advice on both a load and a store
    needs_edit: bool = True  # whether only a change to the kernel or its launch would follow it

    @property
    def topic(self) -> tuple[str, Origin, bool]:
        return self.kind, self.origin[:1], self.is_store

    @property
    def text(self) -> str:
        return f"{self.cost} {self.remedy}"

    @property
    def place(self) -> str:
        """Such as `kernels/matmul.py:26`, or empty."""
        return "".join(f"{file.removeprefix('/drydock/')}:{line}" for file, line in self.origin[:1])

    @property
    def facts(self) -> dict[str, Any]:
        file, line = self.origin[0] if self.origin else (None, None)
        return {
            "kind": self.kind,
            "file": file,
            "line": line,
            "text": self.text,
            "cost": self.cost,
            "remedy": self.remedy,
        }
