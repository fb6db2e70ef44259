"""One piece of advice."""

from dataclasses import dataclass
from typing import Any

from drydock.schema.stages import Origin


@dataclass(frozen=True)
class Advice:
    kind: str
    origin: Origin  # without the lines of Triton's own library; empty if no line is known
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
