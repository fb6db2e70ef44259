"""The loads and stores in PTX or AMDGCN."""

import functools
import re
from typing import NamedTuple

from drydock.schema.stages import Origin
from drydock.views.inspect.instructions import amd_bits, ptx_bits
from drydock.views.source_lines import source_lines

_PTX_ACCESS = r"(?:ldu?|st)\.(?!param)|ldmatrix\.|stmatrix\.|cp\.async\.c[ag]\."
_AMD_ACCESS = r"(?:buffer|global|flat|scratch)_(?:load|store)_|ds_(?:read|write|load|store)"
_LINE = re.compile(
    r"\n[ \t]*(?:(?P<mark>\.loc\s|\.file\s|// (?:begin|end) inline asm)"
    r"|(?P<block>\$L__BB|\.LBB|(?://|;) %bb\.|(?://|;)[ =>]{1,40}(?:This |in |Parent )(?:Inner )?Loop)"
    rf"|(?:@(?P<predicate>\S+)\s+)?(?P<mnemonic>(?:{_PTX_ACCESS}|{_AMD_ACCESS})[\w.:]*))(?P<rest>.*)"
)
_PLAIN_LOCATION = re.compile(r"\s*\.loc\s(?!.*inlined_at)")


class Access(NamedTuple):
    space: str  # global, shared or local
    is_store: bool
    bits: int  # for one thread
    mnemonic: str
    operands: str
    predicate: str
    in_loop: bool
    position: int  # in the text
    origin: Origin

    @property
    def is_asynchronous(self) -> bool:
        return self.mnemonic.startswith("cp.")


@functools.lru_cache(maxsize=1024)
def _meaning(mnemonic: str) -> tuple[str, bool, int]:
    if "." not in mnemonic:
        space = {"ds": "shared", "scratch": "local"}.get(mnemonic.partition("_")[0], "global")
        return space, "_store" in mnemonic or "_write" in mnemonic, amd_bits(mnemonic)
    space = next((name for name in ("global", "shared", "local") if f".{name}" in mnemonic), "")
    return space, mnemonic.startswith("st"), 128 if "matrix" in mnemonic else ptx_bits(mnemonic)


def accesses_in(text: str) -> list[Access]:
    """Loops are known from LLVM's comments on its blocks."""
    lines: list[str] = []
    found = []
    in_loop = False
    for line in _LINE.finditer(text):
        if line["block"]:
            in_loop = "Loop" in line[0]
            continue
        if line["mnemonic"]:
            found.append((line, len(lines), in_loop))
        elif line[0].lstrip().startswith(".loc") and lines and _PLAIN_LOCATION.match(lines[-1]):
            lines.pop()  # it located no access, and most do not
        lines.append(" ".join(line[0].splitlines()))
    origins = source_lines("ptx", "\n".join(lines))
    accesses = []
    for line, index, in_loop in found:
        mnemonic, operands = line["mnemonic"], line["rest"]
        space, is_store, bits = _meaning(mnemonic)
        if mnemonic.startswith("cp.") and (size := re.search(r"\], *(0x10|0x[48]|16|[48])\b", operands)):
            bits = 8 * int(size[1], 0)
        space = "local" if "Folded" in operands else space  # gfx90a spills through buffer instructions
        predicate = line["predicate"] or ""
        accesses.append(
            Access(space, is_store, bits, mnemonic, operands, predicate, in_loop, line.start(), origins[index])
        )
    return accesses
