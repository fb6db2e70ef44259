"""The text of `inspect`. Columns are padded here, since Rich's tables take a minute over thousands of rows."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from drydock.schema.kernel import Contents, Kernel, Variant
from drydock.views.inspect.facts import declaration, variant_terms
from drydock.views.inspect.functions import plan_lines
from drydock.views.inspect.models import model_lines, models_and_functions
from drydock.views.inspect.resources import resource_facts, resource_texts
from drydock.views.printing import one_line, uses_colour, warn
from drydock.views.selection import folded_kernels, kernel_labels, listed
from drydock.views.tables import span_text

_LEFT_ALIGNED = ("target", "tier", "matrix")
_INDENT = "    "


def _cells(number: int, variant: Variant, facts: dict[str, Any]) -> dict[str, str]:
    contract = variant.contract
    cells = {
        "#": number,
        "target": variant.target,
        "tier": variant.tier,
        "params": len(contract.params),
        "threads": contract.threads,
        "regs": variant.registers,
        "spills": variant.spill_bytes,
        "shared": contract.shared,
        **resource_texts(facts),
    }
    return {heading: one_line(cell) for heading, cell in cells.items()}


def _table(kernel: Kernel, facts: Sequence[dict[str, Any]], width: int | None) -> Iterator[str]:
    rows = [_cells(number, variant, facts[number]) for number, variant in enumerate(kernel.variants)]
    rows = [{heading: heading for heading in row} for row in rows[:1]] + rows
    widths = {heading: max(len(row[heading]) for row in rows) for heading in (rows[0] if rows else ())}
    lines = [
        " ".join(f"{cell:{'<' if name in _LEFT_ALIGNED else '>'}{widths[name]}}" for name, cell in row.items())
        for row in rows
    ]
    terms = [one_line(variant_terms(kernel, variant)) for variant in kernel.variants]
    if width is None or all(len(line) + 2 + len(takes) <= width for line, takes in zip(lines[1:], terms, strict=True)):
        yield from map("  ".join, zip(lines, ["takes", *terms], strict=False))
        return
    yield lines[0]
    for line, takes in zip(lines[1:], terms, strict=True):
        yield line
        yield from textwrap.wrap(takes, max(width, 20), initial_indent=_INDENT, subsequent_indent=_INDENT)


def _warnings(label: str, facts: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Variants with the same warning share one line."""
    numbers: dict[str, list[str]] = {}
    for number, own in enumerate(facts):
        for warning in own["warnings"]:
            numbers.setdefault(warning, []).append(str(number))
    for warning, which in numbers.items():
        yield one_line(f"warning: {label}, variant{'s' * (len(which) > 1)} {listed(which)}: {warning}.")


def _folded_table(contents: Contents, labelled: Sequence[tuple[str, Kernel]]) -> Iterator[str]:
    """One line for each kernel, over all its variants and targets. Its launches are those in one call, at most."""
    launches: dict[str, int] = {}
    for region in (region for function in contents.functions for plan in function.plans for region in plan.regions):
        for name, count in Counter(launch.kernel for step in region.steps for launch in step[0]).items():
            launches[name] = max(launches.get(name, 0), count)
    rows = [("launches", "variants", "regs", "spills", "shared", "kernel")]
    for label, kernel in labelled:
        figures = ((one.registers, one.spill_bytes, one.contract.shared) for one in kernel.variants)
        registers, spills, shared = map(span_text, zip(*figures, strict=True))
        counts = (str(launches.get(kernel.qualified_name, 0)), str(len(kernel.variants)))
        rows.append((*counts, registers, spills, shared, one_line(label)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"\n{len(labelled)} kernels that only plans launch. --kernel NAME lists the variants of one."
    for *numbers, label in rows:
        yield " ".join(map(str.rjust, numbers, widths)) + f"  {label}"


def print_kernels(contents: Contents, only: Kernel | None = None) -> None:
    """In a pipe each variant is one line, so that it can be searched for. Warnings go to standard error."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    warnings: list[str] = []
    labelled = list(zip(kernel_labels(contents), contents.kernels, strict=True))
    folded = set() if only else folded_kernels(contents)
    for label, kernel in labelled:
        if only in (None, kernel) and kernel.qualified_name not in folded:
            facts = [resource_facts(variant) for variant in kernel.variants]
            title = one_line(declaration(label, kernel))
            print(f"\n\x1b[1m{title}\x1b[0m" if uses_colour() else f"\n{title}", one_line(kernel.origin), sep="  ")
            for settings in dict.fromkeys(one for variant in kernel.variants for one in variant.basis.settings if one):
                print(one_line(f"built with {', '.join(f'{name}={text}' for name, text in settings)}"))
            print("\n".join(_table(kernel, facts, width)), flush=True)
            warnings += _warnings(label, facts)
    if folded:
        print(
            *_folded_table(contents, [one for one in labelled if one[1].qualified_name in folded]), sep="\n", flush=True
        )
    for warning in warnings:
        warn(warning)


def print_functions(contents: Contents) -> None:
    for function in contents.functions:
        for plan in function.plans:
            print("", *map(one_line, plan_lines(function, plan)), sep="\n")
    for model, functions in models_and_functions(contents):
        print("", *map(one_line, model_lines(model, functions)), sep="\n")
