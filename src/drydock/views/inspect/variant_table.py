"""A kernel's variants as a table. Columns are padded here, since Rich's tables take a minute over thousands of rows."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from drydock.schema.errors import UsageError, suggestion
from drydock.schema.kernel import Kernel, Variant
from drydock.views.inspect.differences import differences, settings_of
from drydock.views.inspect.resources import resource_texts
from drydock.views.printing import one_line
from drydock.views.selection import listed

_LEFT_ALIGNED = ("target", "tier", "matrix")
_INDENT = "    "
_PIPE_WIDTH = 120
_LEAST_WIDTH = 40


def text_width() -> int:
    return max(shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns, _LEAST_WIDTH)


def wrapped(line: str, width: int) -> list[str]:
    """Later lines are indented. A word is never broken, so that it can be searched for."""
    if len(line := one_line(line)) <= width:
        return [line]
    return textwrap.wrap(line, width, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False)


def cells(number: int, variant: Variant, facts: dict[str, Any]) -> dict[str, str]:
    """`facts` are the variant's `resource_facts`."""
    contract = variant.contract
    found = {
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
    return {heading: one_line(cell) for heading, cell in found.items()}


def _natural(text: str) -> list[tuple[int, str]]:
    """Numbers within the text compare by their value."""
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]{1,30})|([^0-9]+)", text)]


def _in_order(kernel: Kernel, rows: Sequence[dict[str, str]], sort: str | None) -> list[int]:
    """A kernel that lacks the column keeps its order."""
    numbers = list(range(len(rows)))
    if sort is None:
        return numbers
    name = sort.removeprefix("-")
    values = [(settings_of(kernel, one) | row).get(name, "") for one, row in zip(kernel.variants, rows, strict=True)]
    return sorted(numbers, key=lambda number: _natural(values[number]), reverse=sort != name)


def check_sort(sort: str, tables: Sequence[tuple[Kernel, Sequence[dict[str, Any]]]]) -> None:
    """Each kernel comes with its variants' `resource_facts`."""
    names: dict[str, str] = {}
    for kernel, facts in tables:
        for variant, own in zip(kernel.variants, facts, strict=True):
            names |= cells(0, variant, own) | settings_of(kernel, variant)
    if (name := sort.removeprefix("-")) not in names:
        raise UsageError(f"there is no column {name}.{suggestion(name, list(names))} Sort by {listed(list(names))}.")


def table_lines(kernel: Kernel, facts: Sequence[dict[str, Any]], width: int, sort: str | None = None) -> Iterator[str]:
    """What all variants share is said once. A column that does not fit becomes a term, of all or of each."""
    if not kernel.variants:
        return
    rows = [cells(number, variant, facts[number]) for number, variant in enumerate(kernel.variants)]
    widths = {heading: max(len(heading), *(len(row[heading]) for row in rows)) for heading in rows[0]}
    equal = [heading for heading in list(widths)[1:] if len({row[heading] for row in rows}) == 1]
    spare = [*(heading for heading in list(widths)[1:] if heading not in equal), *equal]
    while sum(widths.values()) + len(widths) - 1 > width and spare:
        del widths[spare.pop()]
    moved = [heading for heading in rows[0] if heading not in widths]

    def line(row: dict[str, str]) -> str:
        return " ".join(f"{row[name]:{'<' if name in _LEFT_ALIGNED else '>'}{size}}" for name, size in widths.items())

    found = differences(kernel)
    if found.common:
        yield from wrapped(" ".join(["all take" if len(rows) > 1 else "takes", *found.common]), width)
    if figures := [f"{heading} {rows[0][heading]}" for heading in moved if heading in equal]:
        yield from wrapped(f"{'all have' if len(rows) > 1 else 'has'} {', '.join(figures)}", width)
    for column in (column for column in found.columns if column.is_abridged):
        yield from wrapped(f"{column.heading} stands for {', '.join(column.names)}", width)
    terms = [
        one_line(" ".join([*found.terms(number), *(f"({name} {row[name]})" for name in moved if name not in equal)]))
        for number, row in enumerate(rows)
    ]
    headings = line({heading: heading for heading in widths})
    is_beside = len(headings) + 2 + max(len("differs"), *map(len, terms)) <= width
    yield f"{headings}  differs" if is_beside and any(terms) else headings.rstrip()
    for number in _in_order(kernel, rows, sort):
        yield f"{line(rows[number])}  {terms[number] if is_beside else ''}".rstrip()
        yield from wrapped(_INDENT + terms[number], width) if terms[number] and not is_beside else ()
