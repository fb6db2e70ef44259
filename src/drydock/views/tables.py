"""The summary of a build. A bundle's text is never taken for markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from drydock.schema.kernel import Contents, Variant
from drydock.views.printing import one_line
from drydock.views.selection import folded_kernels, kernel_labels


def plain(text: object, style: str = "") -> Text:
    """Text that Rich prints as it is, with control characters escaped."""
    return Text(one_line(text), style)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def size_text(size: int) -> str:
    if size >= 2**30:
        return f"{size / 2**30:.1f} GiB"
    return f"{size} B" if size < 1024 else f"{size / 1024:.1f} KiB" if size < 2**20 else f"{size / 2**20:.1f} MiB"


def new_table(*headings: str, numbers: Iterable[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
    return table


def span_text(numbers: Iterable[int]) -> str:
    least, *rest = sorted(set(numbers))
    return f"{least}-{rest[-1]}" if rest else str(least)


def totals(contents: Contents, path: str, size: int) -> Text:
    variants = [variant for kernel in contents.kernels for variant in kernel.variants]
    releases = ", ".join(dict.fromkeys(variant.triton for variant in variants))
    amounts = f"{counted(len(contents.kernels), 'kernel')}, {counted(len(variants), 'variant')}, {size_text(size)}"
    partial = f". It is partial: {'; '.join(contents.partial)}." if contents.partial else ""
    return plain(f"{path}: {amounts}, Triton {releases}{partial}")


def summary(contents: Contents) -> Table:
    numbers = ("variants", "registers", "spills", "shared")
    table = new_table("kernel", "target", *numbers, numbers=numbers)
    folded = folded_kernels(contents)
    rows: list[tuple[str, Sequence[Variant]]] = [
        (label, kernel.variants)
        for label, kernel in zip(kernel_labels(contents), contents.kernels, strict=True)
        if kernel.qualified_name not in folded
    ]
    together = [
        variant for kernel in contents.kernels if kernel.qualified_name in folded for variant in kernel.variants
    ]
    for label, every_variant in (*rows, (f"{len(folded)} kernels of plans", together)):
        for target in dict.fromkeys(variant.target for variant in every_variant):
            variants = [variant for variant in every_variant if variant.target == target]
            untuned = any(variant.config and variant.config.untuned for variant in variants)
            table.add_row(
                plain(f"{label}{' (untuned)' * untuned}"),
                plain(target),
                str(len(variants)),
                span_text(variant.registers for variant in variants),
                span_text(variant.spill_bytes for variant in variants),
                span_text(variant.contract.shared for variant in variants),
            )
    return table


def work_done(compiled: int, cached: int) -> Text:
    return plain(f"{compiled} compiled, {cached} from the cache.")


def unchecked(waived_checks: tuple[str, ...]) -> Text:
    shown = ", ".join(waived_checks[:5]) + ", ..." * (len(waived_checks) > 5)
    waived = f" The script's own checks of them were waived: {shown}." if waived_checks else ""
    return plain(f"No kernel ran, so results were not checked.{waived}")
