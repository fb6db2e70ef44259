"""The parts of a page, as the plain data that its script unpacks when they are first shown."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from drydock.bundle.sources import statements
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Kernel, Variant
from drydock.schema.stages import Origin, Pass
from drydock.views.code_diff import code_diff
from drydock.views.code_lines import code_lines
from drydock.views.explorer.contract import contract_sections
from drydock.views.inspect.advice.api import advice_of
from drydock.views.inspect.differences import Differences
from drydock.views.inspect.resources import resource_facts
from drydock.views.inspect.variant_table import cells
from drydock.views.printing import one_line, printable
from drydock.views.source_lines import source_lines
from drydock.views.stages import origins_of, python_text
from drydock.views.tables import size_text


def _origin_table(origins: Sequence[Origin]) -> dict[str, Any]:
    """List each distinct origin once, the empty one first, and give each line its index in that list."""
    indices = {origin: at for at, origin in enumerate(dict.fromkeys([(), *origins]))}
    return {"origins": list(indices), "from": [indices[origin] for origin in origins]}


def source_part(content: bytes) -> dict[str, Any]:
    try:
        text = python_text(content)
    except DrydockError as error:  # the other panes are still worth showing
        text = f"# {error}"
    # `splitlines` would end a line at a form feed, and Python does not.
    lines = text.rstrip("\n").split("\n")
    spans = [span for span in statements(lines) if span[0] < span[1]]
    return {"lines": list(map(printable, lines)), "statements": spans}


def stage_part(variant: Variant, stage: str, text: str) -> dict[str, Any]:
    """`bare` has each line without its debug information: 0 if that is all of it, a length to keep, or another text."""
    lines = [printable(line) for line in text.splitlines()]
    bare: list[int | str] = [0] * len(lines)
    for line in code_lines(stage, text):
        full = lines[line.number - 1]
        code = full if stage == "sass" else printable(line.text)  # SASS keeps its addresses
        bare[line.number - 1] = len(code) if full.isascii() and full.startswith(code) else code
    return {"lines": lines, "bare": bare, **_origin_table(origins_of(variant, stage, text))}


def facts_part(kernel: Kernel, variant: Variant) -> dict[str, Any]:
    facts, contract = resource_facts(variant), variant.contract
    row = cells(0, variant, facts)
    advice = [
        {"kind": one.kind, "origin": one.origin, "cost": printable(one.cost), "remedy": printable(one.remedy)}
        for one in advice_of(kernel, variant)
    ]
    is_said = any(one["kind"] == "spill" for one in advice)
    figures = [  # each with whether it is bad
        ("threads", row["threads"], False),
        ("registers", row["regs"], False),
        ("spills", size_text(variant.spill_bytes), bool(variant.spill_bytes)),
        ("shared", size_text(contract.shared), False),
        ("occupancy", row["occupancy"], facts["occupancy"] == 0),
    ]
    return {
        "triton": one_line(variant.triton),
        "figures": figures,
        "cells": {heading: cell for heading, cell in row.items() if heading not in ("#", "target", "tier", "params")},
        "warnings": [one for one in facts["warnings"] if not (is_said and one.startswith("spills"))],
        "advice": advice,
        "sections": contract_sections(kernel, variant, facts),
    }


def table_part(kernel: Kernel, found: Differences, facts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each column is a heading, the names that it stands for, and a cell for each variant. `facts` are their parts."""
    ours: list[tuple[str, str, Sequence[object]]] = [
        ("target", "", [variant.target for variant in kernel.variants]),
        ("tier", "", [variant.tier for variant in kernel.variants]),
        ("advice", "", [len(own["advice"]) for own in facts]),
        *((heading, "", [own["cells"][heading] for own in facts]) for heading in facts[0]["cells"]),
    ]
    equal = [column for column in ours if len(set(column[2])) == 1 < len(facts)]
    columns = [
        ("#", "", range(len(facts))),
        *ours[:2],
        *((column.heading, ", ".join(column.names) * column.is_abridged, column.values) for column in found.columns),
        *ours[2:],
        *[("autotuning", "", [" ".join(own) for own in found.remarks])] * any(found.remarks),
    ]
    shown = [column for column in columns if column not in equal]
    return {
        "common": one_line(" ".join(found.common)),
        "figures": one_line(", ".join(f"{heading} {texts[0]}" for heading, _, texts in equal)),
        "columns": [
            (one_line(heading), one_line(names), list(map(one_line, texts))) for heading, names, texts in shown
        ],
    }


def passes_part(passes: Sequence[Pass]) -> list[dict[str, Any]]:
    @functools.lru_cache(maxsize=2)  # one pass's result is the next one's input
    def located(text: str) -> tuple[list[int], list[Origin]]:
        origins = source_lines("ttir", text)
        numbers = [line.number for line in code_lines("ttir", text)]
        return numbers, [origins[number - 1] for number in numbers]

    def origins_in(diff: Sequence[str], one: Pass) -> list[Origin]:
        sides = located(one.before), located(one.after)
        old, new = (iter(origins) for _, origins in sides)
        found: list[Origin] = []
        for line in diff:
            if hunk := re.fullmatch(r"@@ -(\d+) \+(\d+) @@", line):
                old, new = (
                    iter(origins[numbers.index(int(start)) :] if numbers else ())
                    for (numbers, origins), start in zip(sides, hunk.groups(), strict=True)
                )
            before = next(old, ()) if line[0] in " -" else ()
            found.append(next(new, ()) if line[0] in " +" else before)
        return found

    def described(one: Pass) -> dict[str, Any]:
        diff = [] if one.leaves_mlir else code_diff("ttir", one.before, one.after)
        return {
            "name": one.name,
            "stage": one.stage,
            "last": one.leaves_mlir,
            "lines": list(map(printable, diff)),
            **_origin_table(origins_in(diff, one) if diff else []),
        }

    return list(map(described, passes))
