"""What a variant's PTX or AMDGCN does with global memory and the matrix units."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from drydock.schema.kernel import Variant
from drydock.schema.target import backend_of

# Each pattern starts with a literal, which `re` finds quickly: `inspect` reads every variant.
_PTX_LOAD = re.compile(r"ld(?<![\w.$%]ld)u?\.[\w.:]+")
_PTX_STORE = re.compile(r"st(?<![\w.$%]st)\.[\w.:]+")
_PTX_COPY = re.compile(r"cp\.async\.c[ag]\.[^;\]]{1,200}\][^;\]]{1,200}\]\s*,\s*(0x[0-9a-fA-F]{1,2}|[1-9]\d?)\b")
_PTX_TMA = re.compile(r"cp\.(?:reduce\.)?async\.bulk\.(?:prefetch\.)?tensor\.[\w.:]+")
_PTX_MATRIX = re.compile(r"mma(?:(?<=wgmma)\.mma_async|(?<=tcgen05\.mma)|(?<![\w.$%]mma)(?=\.s[yp]))\.[\w.:]+")
_AMD = re.compile(r"\n[ \t]*((?:buffer|global|flat|tensor)_(?:load|store)_\w+|v_(?:s?mfmac?|s?wmmac?)_\w+)[ \t]")
_AMD_BITS = {"byte": 8, "short": 16, "dword": 32}


@dataclass(frozen=True)
class Instructions:
    """Widths are the bits that one thread moves to or from global memory, or 0. Counts are static."""

    widest_load: int
    widest_store: int
    narrowest_load: int
    narrowest_store: int
    matrix: Mapping[str, int]
    tma: Mapping[str, int]


def ptx_bits(mnemonic: str) -> int:
    vector = re.search(r"\.v([248])\b", mnemonic)
    element = re.search(r"\.[bsuf](8|16|32|64|128)\b", mnemonic)
    return int(element[1]) * (int(vector[1]) if vector else 1) if element else 0


def amd_bits(mnemonic: str) -> int:
    if named := re.search(r"(byte|short|dword)(?:x(\d))?", mnemonic):
        return _AMD_BITS[named[1]] * int(named[2] or 1)
    numbered = re.search(r"_[biu](\d{1,3})(?:_d16|_hi|_tr_b\d+)*$", mnemonic)
    return int(numbered[1]) if numbered else 0


def _widths(loads: Iterable[int], stores: Iterable[int]) -> tuple[int, int, int, int]:
    loaded, stored = (set(widths) - {0} or {0} for widths in (loads, stores))
    return max(loaded), max(stored), min(loaded), min(stored)


def _of_ptx(text: str) -> Instructions:
    code = re.sub(r"//.*", "", re.sub(r"\.file\s.*", "", text))
    copied = [8 * int(size, 0) for size in set(_PTX_COPY.findall(code))]
    prefixes = {"g": "wg", ".": "tcgen05."}
    matrix = Counter(prefixes.get(code[found.start() - 1], "") + found[0] for found in _PTX_MATRIX.finditer(code))
    loaded, stored = (
        [ptx_bits(mnemonic) for mnemonic in set(pattern.findall(code)) if ".global" in mnemonic]
        for pattern in (_PTX_LOAD, _PTX_STORE)
    )
    return Instructions(*_widths(loaded + copied, stored), dict(matrix), dict(Counter(_PTX_TMA.findall(code))))


def _of_amdgcn(text: str) -> Instructions:
    counts = Counter(_AMD.findall(text))
    matrix, tma = ({name: n for name, n in counts.items() if name.startswith(start)} for start in ("v_", "tensor_"))
    loaded, stored = ([amd_bits(name) for name in counts if verb in name] for verb in ("_load_", "_store_"))
    return Instructions(*_widths(loaded, stored), matrix, tma)


def assembly_text(variant: Variant) -> str | None:
    """The PTX or AMDGCN, or None if the bundle was stripped of it."""
    stage = "ptx" if backend_of(variant.target) == "cuda" else "amdgcn"
    data = variant.stages[stage] if stage in variant.stages else variant.ptx.read() if variant.ptx else None
    return None if data is None else data.decode(errors="replace")


def instructions_of(variant: Variant) -> Instructions | None:
    text = assembly_text(variant)
    return None if text is None else _of_ptx(text) if backend_of(variant.target) == "cuda" else _of_amdgcn(text)
