"""A variant's stages by name: those that the bundle holds, and those made on demand."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import decode_source
from pathlib import Path

from drydock.bundle.binary.sass import disassemble
from drydock.schema.errors import DrydockError, UsageError, suggestion
from drydock.schema.kernel import Kernel, Variant
from drydock.schema.stages import MLIR_STAGES, TEXT_STAGES, Location, Origin, Pass
from drydock.schema.target import backend_of
from drydock.views.selection import listed
from drydock.views.source_lines import ptx_lines, source_lines, with_call_sites

BINARY_STAGES = ("cubin", "hsaco")
_STAGES = ("python", *TEXT_STAGES, *BINARY_STAGES, "json")
_DERIVED = ("python", "sass", *BINARY_STAGES)
_BACKEND_OF = {"ptx": "cuda", "sass": "cuda", "cubin": "cuda", "amdgcn": "hip", "hsaco": "hip"}

Tools = Callable[[str], Path | None]  # gives a release's folder, if the installed nvdisasm will not do
PassesOf = Callable[[Sequence[Variant]], list[list[Pass]]]  # compiles the variants again to dump their passes


def check_stage(stage: str) -> str:
    name = stage.lower().removeprefix(".")
    if name not in _STAGES:
        raise UsageError(f"there is no stage {stage}.{suggestion(name, _STAGES)} The stages are {', '.join(_STAGES)}.")
    return name


def source_files(variant: Variant) -> list[str]:
    return [name.removeprefix("file:") for name in variant.stages if name.startswith("file:")]


def stages_of(variant: Variant) -> list[str]:
    """The stages that can be shown of the variant, in the compiler's order."""
    made = {"sass", "cubin"} if backend_of(variant.target) == "cuda" else {"hsaco"}
    made |= {"ptx"} if variant.ptx else set()
    made |= {"python"} if source_files(variant) else set()
    return [stage for stage in _STAGES if stage in made or (stage in variant.stages and stage not in _DERIVED)]


def assembly_of(variant: Variant) -> str:
    return "ptx" if backend_of(variant.target) == "cuda" else "amdgcn"


def missing_stage(name: str, variant: Variant, stage: str) -> DrydockError:
    backend = backend_of(variant.target)
    has = f"It has {', '.join(stages_of(variant))}."
    if not variant.stages and _BACKEND_OF.get(stage, backend) == backend:
        return DrydockError(f"{name} has no {stage}, as the bundle is stripped. Build it without --strip. {has}")
    return DrydockError(f"{name} has no {stage} for {variant.target} on Triton {variant.triton}. {has}")


def own_file(kernel: Kernel, files: Sequence[str]) -> str | None:
    """The file that defines the kernel, as the IR names it. Characters that ptxas refuses were replaced there."""
    path = "/" + kernel.origin.rpartition(":")[0]

    def matches(file: str) -> bool:
        ending = file[-len(path) :]
        return len(ending) == len(path) and all(ours in ("_", real) for ours, real in zip(ending, path, strict=True))

    return min(filter(matches, files), key=len, default=None)


def stage_bytes(kernel: Kernel, variant: Variant, stage: str) -> bytes:
    """Read any stage but SASS. The `python` stage is the file that defines the kernel."""
    if stage in BINARY_STAGES:
        return variant.binary.read()
    if stage == "python":
        files = source_files(variant)
        return variant.stages[f"file:{own_file(kernel, files) or files[0]}"]
    return variant.ptx.read() if stage not in variant.stages and variant.ptx else variant.stages[stage]


def origins_of(variant: Variant, stage: str, text: str) -> list[Origin]:
    """`source_lines`, with the call sites that the release dropped on the way to assembly."""
    origins = source_lines(stage, text)
    if stage in (*MLIR_STAGES, "llir") or "llir" not in variant.stages:
        return origins
    return with_call_sites(origins, source_lines("llir", variant.stages["llir"].decode(errors="replace")))


def sass_of(variants: Sequence[Variant], tools: Tools) -> list[str]:
    """Disassemble with one nvdisasm if it can read every cubin, since releases differ in spelling."""
    cubins = [variant.binary.read() for variant in variants]
    contents = [variant.stages.get("ptx") or (variant.ptx.read() if variant.ptx else b"") for variant in variants]
    ptx = [ptx_lines(content.decode(errors="replace")) for content in contents]
    try:
        return disassemble(cubins, ptx=ptx)
    except DrydockError as error:
        if "nvdisasm" not in str(error):
            raise
    texts: dict[int, str] = {}
    for release in dict.fromkeys(variant.triton for variant in variants):
        own = [at for at, variant in enumerate(variants) if variant.triton == release]
        made = disassemble([cubins[at] for at in own], tools(release), ptx=[ptx[at] for at in own])
        texts.update(zip(own, made, strict=True))
    return [texts[at] for at in range(len(variants))]


def python_text(content: bytes) -> str:
    try:
        return decode_source(re.sub(rb"\r\n?", b"\n", content))  # decode_source would drop a final CR
    except (SyntaxError, LookupError, ValueError) as error:
        raise DrydockError(
            f"a Python file in the bundle cannot be decoded: {error}. `drydock show --out DIR` writes its bytes."
        ) from None


def stage_texts(wanted: Sequence[tuple[Kernel, Variant]], stage: str, tools: Tools) -> list[str]:
    if stage == "sass":
        return sass_of([variant for _, variant in wanted], tools)
    contents = [stage_bytes(kernel, variant, stage) for kernel, variant in wanted]
    return [python_text(content) if stage == "python" else content.decode(errors="replace") for content in contents]


def find_location(kernel: Kernel, wanted: str, origins: Sequence[Origin], other_files: Sequence[str] = ()) -> Location:
    """Parse --line. `N` is a line of the kernel's own file, and `FILE:N` of the file whose path ends in FILE."""
    name, _, number = wanted.rpartition(":")
    if not (number.isascii() and number.isdigit() and len(number) < 10 and int(number)):
        raise UsageError(f"--line {wanted} is no line. Write --line 12, or --line helpers.py:12.")
    if not any(origins):
        raise DrydockError(
            "this code records no source lines. Triton 2.x drops them, and so does TRITON_DISABLE_LINE_INFO."
        )
    files = list(dict.fromkeys([*(file for origin in origins for file, _ in origin), *other_files]))
    if not name:
        outermost = Counter(origin[-1][0] for origin in origins if origin)
        return own_file(kernel, files) or outermost.most_common(1)[0][0], int(number)
    path = "/" + posixpath.normpath(name).lstrip("/")
    found = [file for file in files if file == path] or [
        file for file in files if file.endswith(path) or path.endswith(file.removeprefix("/drydock"))
    ]
    if len(found) != 1:
        names = [file.removeprefix("/drydock/") for file in found or files]
        problem = f"several files end in {name}." if found else f"no code came from {name}.{suggestion(name, names)}"
        raise UsageError(f"{problem} Name one of {listed(names)}.")
    return found[0], int(number)


def lines_from(location: Location, text: str, origins: Sequence[Origin]) -> str:
    return "".join(f"{line}\n" for line, origin in zip(text.splitlines(), origins, strict=True) if location in origin)
