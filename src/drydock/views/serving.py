"""The tables of `verify` and `tune`."""

from collections.abc import Iterable, Sequence
from enum import Enum

from rich.table import Table

from drydock.schema.kernel import Kernel, Variant, Win
from drydock.serve.findings import Comparison
from drydock.views.inspect.facts import assignments
from drydock.views.tables import new_table, plain


def outcomes(counts: Iterable[tuple[tuple[str, Enum], int]]) -> Table:
    table = new_table("kernel", "launches", "result", numbers=["launches"])
    for (kernel, outcome), count in sorted(counts, key=lambda item: (item[0][1].name, item[0][0])):
        table.add_row(plain(kernel), str(count), outcome.value)
    return table


def comparisons(rows: Iterable[Comparison]) -> Table:
    numbers = ("our error", "eager's", "of allowed")
    table = new_table("function", "sizes", "worst tensor", *numbers, "result", numbers=numbers)
    for row in rows:
        figures = (f"{row.our_error:.3g}", f"{row.eager_error:.3g}", f"{row.share:.0%}") if row.tensor else ("",) * 3
        passed = f"passes, with {row.excused} excused" if row.excused else "passes" if row.tensor else "ran"
        table.add_row(*map(plain, row[:3]), *figures, passed if row.passes else "DEPARTS")
    return table


def winners(rows: Iterable[tuple[Kernel, Variant, Win, Sequence[float]]]) -> Table:
    numbers = ("configs", "best us", "worst us")
    table = new_table("kernel", "key", "winner", *numbers, numbers=numbers)
    for kernel, winner, win, milliseconds in rows:
        settings = assignments(kernel, winner.config.values) if winner.config else []
        settings += [
            f"{option.name}={option.value}" for option in winner.options if option.name in ("num_warps", "num_stages")
        ]
        names = (kernel.name, " ".join(assignments(kernel, win.key)), " ".join(settings))
        table.add_row(*map(plain, names), str(len(milliseconds)), *(f"{milliseconds[at] * 1000:.1f}" for at in (0, -1)))
    return table
