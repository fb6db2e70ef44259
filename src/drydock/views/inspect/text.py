"""The text of `inspect`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from drydock.schema.kernel import Contents, Kernel
from drydock.views.inspect.advice.api import advice_lines
from drydock.views.inspect.facts import declaration
from drydock.views.inspect.functions import plan_lines
from drydock.views.inspect.models import model_lines, models_and_functions
from drydock.views.inspect.resources import resource_facts
from drydock.views.inspect.variant_table import check_sort, table_lines, text_width, wrapped
from drydock.views.printing import one_line, uses_colour, warn
from drydock.views.selection import folded_kernels, kernel_labels, listed
from drydock.views.tables import span_text


def _warnings(label: str, facts: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Variants with the same warning share one line."""
    numbers: dict[str, list[str]] = {}
    for number, own in enumerate(facts):
        for warning in own["warnings"]:
            numbers.setdefault(warning, []).append(str(number))
    for warning, which in numbers.items():
        yield one_line(f"warning: {label}, variant{'s' * (len(which) > 1)} {listed(which)}: {warning}.")


def _folded_table(contents: Contents, labelled: Sequence[tuple[str, Kernel]], width: int) -> Iterator[str]:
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
    room = width - sum(widths[:-1]) - len(widths)
    yield ""
    yield from wrapped(
        f"{len(labelled)} kernels that only plans launch. --kernel NAME lists the variants of one.", width
    )
    ids = ["", *(kernel.id[:8] for _, kernel in labelled)]
    for (*numbers, label), start in zip(rows, ids, strict=True):
        # `--kernel @ID` still finds a kernel whose name is cut.
        name = label if len(label) <= room or not start else one_line(f"{label[: max(room - 13, 0)]}... @{start}")
        yield " ".join(map(str.rjust, numbers, widths)) + f"  {name}"


def _fitted(lines: Iterable[str], width: int) -> str:
    return "\n".join(part for line in lines for part in wrapped(line, width))


def print_kernels(contents: Contents, only: Kernel | None = None, sort: str | None = None) -> None:
    """Warnings go to standard error."""
    width = text_width()
    warnings: list[str] = []
    labelled = list(zip(kernel_labels(contents), contents.kernels, strict=True))
    folded = set() if only else folded_kernels(contents)
    tables = [
        (label, kernel, list(map(resource_facts, kernel.variants)))
        for label, kernel in labelled
        if only in (None, kernel) and kernel.qualified_name not in folded
    ]
    if sort is not None and tables:
        check_sort(sort, [table[1:] for table in tables])
    for label, kernel, facts in tables:
        title = _fitted([f"{declaration(label, kernel)}  {kernel.origin}"], width)
        print(f"\n\x1b[1m{title}\x1b[0m" if uses_colour() else f"\n{title}")
        for settings in dict.fromkeys(one for variant in kernel.variants for one in variant.basis.settings if one):
            print(_fitted([f"built with {', '.join(f'{name}={text}' for name, text in settings)}"], width))
        print("\n".join(table_lines(kernel, facts, width, sort)))
        advice = _fitted(advice_lines(kernel, None if only else label), width)
        print(advice, end="\n" * bool(advice), flush=True)
        warnings += _warnings(label, facts)
    if folded:
        rest = [one for one in labelled if one[1].qualified_name in folded]
        print(*_folded_table(contents, rest, width), sep="\n", flush=True)
    for warning in warnings:
        warn(warning)


def print_functions(contents: Contents) -> None:
    width = text_width()
    for function in contents.functions:
        for plan in function.plans:
            print("", _fitted(plan_lines(function, plan), width), sep="\n")
    for model, functions in models_and_functions(contents):
        print("", _fitted(model_lines(model, functions), width), sep="\n")
