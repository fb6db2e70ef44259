"""One piece of advice."""

import re
from collections.abc import Sequence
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


@dataclass(frozen=True)
class Advice:
    kind: str
    origin: Origin  # empty if it is about the whole kernel, or the line is unknown
    cost: str
    remedy: str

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
