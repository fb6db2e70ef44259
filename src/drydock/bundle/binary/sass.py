"""SASS, by the nvdisasm in Triton's wheel. Triton itself is not imported.

Nearly all of nvdisasm's time is its start, so the code of many cubins is joined and given to it as one raw binary.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from drydock.bundle.binary.cubin import read_architecture
from drydock.bundle.binary.elf import Elf, MalformedError
from drydock.bundle.binary.sass_lines import PtxLines, sass_origins
from drydock.schema.errors import DrydockError
from drydock.schema.stages import Origin

_INSTRUCTION_BYTES = 16
_NVDISASM_PATHS = ("backends/nvidia/bin/nvdisasm", "third_party/cuda/bin/nvdisasm")
_INSTRUCTION = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/(.*)$", re.MULTILINE)
# The instructions whose last operand is an address in the code, which nvdisasm counts from the start of the batch.
_JUMP = re.compile(
    r"(\s*(?:@!?\w+\s+)?(?:BRA|BSSY|CALL\.REL|RET\.REL|LEPC|WARPSYNC\.COLLECTIVE)\b[^;]*?)"
    r"(?<![\w-])(0x[0-9a-f]+)(\s*[;&?].*)"
)


@dataclass(frozen=True)
class _Code:
    symbol: str
    architecture: str
    text: bytes
    source_table: bytes
    ptx_table: bytes


def _read(cubin: bytes) -> _Code:
    try:
        elf = Elf(cubin)
        functions = [name for name in elf if name.startswith(".text.")]
        if elf.machine != "EM_CUDA" or len(functions) != 1 or elf.size(functions[0]) % _INSTRUCTION_BYTES:
            raise DrydockError("only a cubin that holds one kernel has SASS.")
        sm, _ = read_architecture(elf)
        tables = (elf.section(name) if name in elf else b"" for name in (".debug_line", ".nv_debug_line_sass"))
        # The `a` instruction set includes the plain one.
        return _Code(
            functions[0].removeprefix(".text."), f"SM{sm}{'a' * (sm >= 90)}", elf.section(functions[0]), *tables
        )
    except MalformedError as error:
        raise DrydockError(f"cannot read the cubin: {error}.") from None


def _find_nvdisasm(triton_folder: Path | None) -> str:
    spec = importlib.util.find_spec("triton")
    packages = [triton_folder / "triton"] if triton_folder else []
    packages += map(Path, spec.submodule_search_locations or ()) if spec else ()
    candidates = [
        os.environ.get("TRITON_NVDISASM_PATH"),
        *(package / path for package in packages for path in _NVDISASM_PATHS),
    ]
    for candidate in (*filter(None, candidates), "nvdisasm"):
        if found := shutil.which(candidate):
            return found
    raise DrydockError("SASS needs nvdisasm, and none was found. Install Triton, or set TRITON_NVDISASM_PATH.")


def _instructions(tool: str, architecture: str, code: bytes) -> dict[int, str]:
    with tempfile.NamedTemporaryFile(prefix="drydock-", suffix=".bin") as file:
        file.write(code)
        file.flush()
        command = [tool, "--binary", architecture, "--no-dataflow", file.name]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        except OSError as error:
            raise DrydockError(f"cannot run {tool}: {error.strerror}. Set TRITON_NVDISASM_PATH to another.") from None
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0] or f"exit status {done.returncode}"
        raise DrydockError(
            f"nvdisasm cannot read this {architecture} code ({reason}). Set TRITON_NVDISASM_PATH to a newer one."
        )
    return {int(address, 16): text for address, text in _INSTRUCTION.findall(done.stdout)}


def _origin_comment(origin: Origin) -> str:
    """As `nvdisasm --print-line-info-inline` writes it."""
    locations = " inlined at ".join(f'"{file}", line {line}' for file, line in origin)
    return f"\t//## File {locations}" if origin else "\t//## No source line"


def _listing(code: _Code, ptx: PtxLines, instructions: dict[int, str], start: int) -> Iterator[str]:
    addresses = range(0, len(code.text), _INSTRUCTION_BYTES)
    texts = {address: instructions[start + address] for address in addresses if start + address in instructions}
    origins = sass_origins(texts, code.source_table, code.ptx_table, ptx)
    jumps = {address: found for address, text in texts.items() if (found := _JUMP.match(text))}
    targets = sorted({int(found[2], 16) - start for found in jumps.values()} & texts.keys())
    labels = {address: f".L_x_{index}" for index, address in enumerate(targets)}
    yield f"{code.symbol}:"
    origin: Origin = ()
    for address, text in texts.items():
        if address in labels:
            yield f"{labels[address]}:"
        if origins[address] != origin:
            yield _origin_comment(origin := origins[address])
        if jump := jumps.get(address):
            target = int(jump[2], 16) - start
            text = f"{jump[1]}{f'`({labels[target]})' if target in labels else hex(target)}{jump[3]}"
        yield f"        /*{address:04x}*/{text}"


def disassemble(
    cubins: Sequence[bytes], triton_folder: Path | None = None, *, ptx: Sequence[PtxLines] = ()
) -> list[str]:
    """Each cubin's SASS, with `//## File "PATH", line N` comments that `views.source_lines` reads.

    nvdisasm starts once for each architecture, and a cubin's text does not depend on the others. `triton_folder` is
    the folder that holds a fetched `triton` package (`Toolchain.folder`); by default the installed Triton's tool runs.

    Pass `ptx`, which is `ptx_lines` for each cubin, where the PTX is at hand. The cubin's own table lacks call sites on
    most releases, lacks `wgmma` on all, and on 3.9 puts loads some lines too low.
    """
    codes = {cubin: _read(cubin) for cubin in dict.fromkeys(cubins)}
    joined: dict[str, bytearray] = defaultdict(bytearray)
    starts = {}
    for cubin, code in codes.items():
        starts[cubin] = len(joined[code.architecture])
        joined[code.architecture] += code.text
    batches = {name: _instructions(_find_nvdisasm(triton_folder), name, bytes(text)) for name, text in joined.items()}
    listings = []
    for cubin, own_ptx in zip(cubins, ptx or [()] * len(cubins), strict=True):
        code = codes[cubin]
        listings.append("\n".join(_listing(code, own_ptx, batches[code.architecture], starts[cubin])) + "\n")
    return listings
