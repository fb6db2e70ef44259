"""The compiler's stages, and the passes within them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MLIR_STAGES = ("source", "ttir", "glir", "ttgir")
TEXT_STAGES = (*MLIR_STAGES, "llir", "ptx", "sass", "amdgcn")
EDITABLE_STAGES = ("ttir", "glir", "ttgir", "llir", "ptx", "amdgcn")
EDITED_TIER = "edited"
PTXAS_WARNINGS = "ptxas_warnings"  # a key that Drydock adds to the `json` stage

Location = tuple[str, int]  # a file, as the IR names it, and a line
Origin = tuple[Location, ...]  # innermost first, then the calls that it was inlined through


@dataclass(frozen=True)
class Pass:
    """One run of an MLIR pass. `stage` is the stage that it works towards: ttir, glir, ttgir or llir."""

    name: str  # as `triton-opt` spells it: "tritongpu-coalesce"
    stage: str
    before: str
    after: str
    leaves_mlir: bool = False  # the last pass, whose result is only known once it is LLVM IR

    @property
    def changed(self) -> bool:
        return self.before != self.after


# The closing quote is optional, or a line of escaped quotes would be searched to its end from each of them.
QUOTED = r'"(?:[^"\\]|\\.)*"?'
_LOCATION_TOKEN = re.compile(rf"{QUOTED}|(?<![\w.#%@])loc\(|[()]")


def location_spans(line: str) -> Iterator[tuple[int, int]]:
    """Where each `loc(...)` starts and ends in a line of MLIR."""
    start = depth = 0
    for token in _LOCATION_TOKEN.finditer(line) if "loc(" in line else ():
        if depth:
            depth += (token[0] in ("(", "loc(")) - (token[0] == ")")
            if not depth:
                yield start, token.end()
        elif token[0] == "loc(":
            start, depth = token.start(), 1


def without_locations(line: str) -> str:
    kept, after = [], 0
    for start, end in location_spans(line):
        kept.append(line[after:start].rstrip(" "))
        after = end
    return "".join(kept) + line[after:]
