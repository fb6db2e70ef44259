"""The main pane, and a file for each stage of each variant."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from drydock.bundle.binary.sass import disassemble
from drydock.schema.errors import DrydockError
from drydock.schema.stages import Origin
from drydock.views.compiler_explorer.labels import labels_of
from drydock.views.compiler_explorer.listing import Listing
from drydock.views.source_lines import source_lines, with_call_sites

_INSTRUCTION = re.compile(r"\s*/\*(\w+)\*/\s*(.*)")


def assembly_text(listings: Sequence[Listing]) -> str:
    """All PTX or AMDGCN. The site keeps one table of `.file` numbers for the pane, so they are made to agree."""
    numbers: dict[str, str] = {}
    texts = []
    for listing in listings:
        text = listing.stages.get("ptx") or listing.stages.get("amdgcn", "")
        files = re.findall(r'^\s*\.file\s+(\d+)\s+(".*")', text, re.MULTILINE)
        renamed = {old: numbers.setdefault(path, str(len(numbers) + 1)) for old, path in files if old != "0"}
        texts.append(_renumbered(text, renamed) + "\n\n")
    return "".join(texts)


def _renumbered(text: str, numbers: dict[str, str]) -> str:
    return re.sub(
        r"(^\s*\.(?:file|loc)\s+|\binlined_at\s+)(\d+)",
        lambda found: found[1] + numbers.get(found[2], found[2]),
        text,
        flags=re.MULTILINE,
    )


def _linked_sass(sass: str, script: str) -> Iterator[str]:
    """The site links only lines that follow a `.loc` and begin with a letter, so an address reads `x0010`."""
    yield f'\t.file\t1 "{script}"'
    current = 0
    for line, origin in zip(sass.splitlines(), source_lines("sass", sass), strict=True):
        if found := _INSTRUCTION.match(line):
            number = next((number for file, number in origin if file == script), 0)
            if number != current:
                yield f"\t.loc\t1 {(current := number)} 0"
            predicate, _, code = found[2].partition(" ") if found[2].startswith("@") else ("", "", found[2])
            yield f"\tx{found[1]} {predicate:>6} {code.lstrip()}"
        elif not line.lstrip().startswith("//##"):
            yield line


def _sass_of(listings: Sequence[Listing], script: str, warn: Callable[[str], None]) -> dict[bytes, str]:
    def located(ptx: str, llir: str) -> list[tuple[str, Origin]]:
        origins = with_call_sites(source_lines("ptx", ptx), source_lines("llir", llir))
        return list(zip(ptx.splitlines(), origins, strict=True))

    lines = {
        listing.binary: located(ptx, listing.stages.get("llir", ""))
        for listing in listings
        if listing.binary and (ptx := listing.stages.get("ptx"))
    }
    try:
        texts = disassemble(list(lines), ptx=list(lines.values()))
    except DrydockError as error:
        warn(f"warning: there is no SASS: {error}")
        return {}
    return {cubin: "\n".join(_linked_sass(text, script)) + "\n" for cubin, text in zip(lines, texts, strict=True)}


def stage_files(listings: Sequence[Listing], script: str, warn: Callable[[str], None]) -> dict[str, str]:
    """By file name. `script` is the input's absolute path."""
    sass, files = _sass_of(listings, script, warn), {}
    for label, listing in zip(labels_of(listings), listings, strict=True):
        stages = {**listing.stages, **({"sass": sass[listing.binary]} if listing.binary in sass else {})}
        for number, (stage, text) in enumerate(stages.items(), start=1):
            files[f"{label} [stage {number}].{stage}"] = text
        files[f"{label}.json"] = json.dumps(listing.metadata, indent=2) + "\n"
    return files
