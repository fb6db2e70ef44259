"""The compiler's stages, and the passes within them."""

from dataclasses import dataclass

MLIR_STAGES = ("source", "ttir", "glir", "ttgir")
TEXT_STAGES = (*MLIR_STAGES, "llir", "ptx", "sass", "amdgcn")

Place = tuple[str, int]  # a file as the IR names it, and a line
Origin = tuple[Place, ...]  # innermost first, then the calls that it was inlined through


@dataclass(frozen=True)
class Pass:
    """One run of an MLIR pass. `stage` is the stage that it works towards: ttir, glir, ttgir or llir."""

    name: str  # as `triton-opt` spells it: "tritongpu-coalesce"
    stage: str
    before: str
    after: str

    @property
    def changed(self) -> bool:
        return self.before != self.after
