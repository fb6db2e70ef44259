"""The variant that advice is asked for. Each of its stages is read only if some advice needs it."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from drydock.bundle.limits import MAX_JSON_BYTES
from drydock.schema.kernel import Variant
from drydock.schema.stages import Origin
from drydock.schema.target import architecture_of, backend_of
from drydock.views.inspect.advice.reading.assembly import Access, accesses_in
from drydock.views.inspect.advice.reading.ir import Ir
from drydock.views.inspect.instructions import assembly_text

Site = tuple[Origin, bool]  # the innermost line, and whether the accesses are stores


@dataclass(frozen=True, eq=False)
class Subject:
    variant: Variant

    @property
    def is_nvidia(self) -> bool:
        return backend_of(self.variant.target) == "cuda"

    @property
    def sm(self) -> int:
        """0 on AMD."""
        return int(architecture_of(self.variant.target).removeprefix("sm_")) if self.is_nvidia else 0

    @property
    def is_gluon(self) -> bool:
        return "ttgir" in self.variant.stages and "ttir" not in self.variant.stages

    def option(self, name: str) -> int | None:
        value = next((option.value.plain for option in self.variant.options if option.name == name), None)
        return value if isinstance(value, int) else None

    def mentions(self, word: str) -> bool:
        """Whether the kernel's Python does."""
        return any(word in self._text(name) for name in self.variant.stages if name.startswith("file:"))

    def _text(self, stage: str) -> str:
        return self.variant.stages.get(stage, b"").decode(errors="replace")

    @cached_property
    def metadata(self) -> dict[str, Any]:
        text = self._text("json")
        return dict(json.loads(text)) if text.startswith("{") and len(text) <= MAX_JSON_BYTES else {}

    @cached_property
    def ttgir_text(self) -> str:
        return self._text("ttgir")

    @cached_property
    def ttgir(self) -> Ir:
        return Ir(self.ttgir_text)

    @cached_property
    def ttir(self) -> Ir:
        """The IR before pipelining, in which a load is still one operation on a tensor of pointers."""
        return self.ttgir if self.is_gluon else Ir(self._text("ttir"))

    @cached_property
    def has_dot(self) -> bool:
        return bool(self.ttir.named("dot", "dot_scaled"))

    @property
    def has_loop(self) -> bool:
        return "scf.for" in self.ttgir_text or "scf.while" in self.ttgir_text

    @cached_property
    def assembly(self) -> str:
        return assembly_text(self.variant) or ""

    @cached_property
    def accesses(self) -> list[Access]:
        return accesses_in(self.assembly)

    @cached_property
    def global_widths(self) -> dict[Site, Counter[int]]:
        """How many instructions of each width each line has."""
        widths: dict[Site, Counter[int]] = defaultdict(Counter)
        for access in self.accesses:
            if access.space == "global" and access.bits:
                widths[access.origin[:1], access.is_store][access.bits] += 1
        return dict(widths)
