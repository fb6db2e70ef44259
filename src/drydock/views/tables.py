"""The summary of a build, and the tables of `inspect`. A bundle's text is never taken for markup."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from drydock.model.kernel import ArgumentFlag, Contents, Kernel, Variant
from drydock.model.values import Kind
from drydock.views.facts import guard_text


def plain(text: object, style: str = "") -> Text:
    """Control characters are shown, not sent to the terminal."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text)), style)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def size_text(size: int) -> str:
    return f"{size} B" if size < 1024 else f"{size / 1024:.1f} KiB" if size < 2**20 else f"{size / 2**20:.1f} MiB"


def _table(*headings: str, numbers: Iterable[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="right" if heading in numbers else "left", overflow="fold")
    return table


def _span(numbers: Iterable[int]) -> str:
    least, *rest = sorted(set(numbers))
    return f"{least}-{rest[-1]}" if rest else str(least)


def kernel_labels(contents: Contents) -> list[str]:
    """Each kernel's name, with its id where several share the name."""
    counts = Counter(kernel.name for kernel in contents.kernels)
    return [f"{kernel.name}@{kernel.id[:8]}" if counts[kernel.name] > 1 else kernel.name for kernel in contents.kernels]


def totals(contents: Contents, path: str, size: int) -> Text:
    variants = [variant for kernel in contents.kernels for variant in kernel.variants]
    releases = ", ".join(dict.fromkeys(variant.triton for variant in variants))
    amounts = f"{counted(len(contents.kernels), 'kernel')}, {counted(len(variants), 'variant')}, {size_text(size)}"
    return plain(f"{path}: {amounts}, Triton {releases}")


def summary(contents: Contents) -> Table:
    numbers = ("variants", "registers", "spills", "shared")
    table = _table("kernel", "target", *numbers, numbers=numbers)
    for label, kernel in zip(kernel_labels(contents), contents.kernels, strict=True):
        for target in dict.fromkeys(variant.target for variant in kernel.variants):
            variants = [variant for variant in kernel.variants if variant.target == target]
            untuned = any(variant.config and variant.config.untuned for variant in variants)
            table.add_row(
                plain(f"{label}{' (untuned)' * untuned}"),
                plain(target),
                str(len(variants)),
                _span(variant.registers for variant in variants),
                _span(variant.spill_bytes for variant in variants),
                _span(variant.contract.shared for variant in variants),
            )
    return table


def _declaration(label: str, kernel: Kernel) -> str:
    def argument_text(name: str, flags: ArgumentFlag, default: str) -> str:
        role = (
            ": heuristic" if flags & ArgumentFlag.COMPUTED else ": constexpr" if flags & ArgumentFlag.CONSTEXPR else ""
        )
        return f"{'*' if flags & ArgumentFlag.VARIADIC else ''}{name}{role}{default}"

    arguments = [
        argument_text(
            argument.name, argument.flags, "" if argument.default.kind == Kind.OMITTED else f" = {argument.default}"
        )
        for argument in kernel.arguments
    ]
    return f"{label}({', '.join(arguments)})"


def variant_terms(kernel: Kernel, variant: Variant) -> str:
    """What a call must look like to get the variant."""
    terms = [
        f"{argument.name}={guard_text(guard)}" for argument, guard in zip(kernel.arguments, variant.guards, strict=True)
    ]
    terms += [f"{option.name}={option.value}" for option in variant.options if option.chosen]
    if config := variant.config:
        terms += [
            f"{option.name}={option.value}"
            for option in variant.options
            if option.name == "num_stages" and not option.chosen
        ]
        terms += ["(untuned)"] * config.untuned + ["(pre_hook)"] * config.pre_hook
    return " ".join(terms)


def details(contents: Contents) -> Iterator[RenderableType]:
    numbers = ("#", "params", "threads", "regs", "spills", "shared")
    for label, kernel in zip(kernel_labels(contents), contents.kernels, strict=True):
        table = _table("#", "target", "tier", "params", "threads", "regs", "spills", "shared", "takes", numbers=numbers)
        for index, variant in enumerate(kernel.variants):
            contract = variant.contract
            counts = (len(contract.params), contract.threads, variant.registers, variant.spill_bytes, contract.shared)
            cells = (index, variant.target, variant.tier, *counts, variant_terms(kernel, variant))
            table.add_row(*map(plain, cells))
        yield Text()
        yield Text.assemble(plain(_declaration(label, kernel), "bold"), "  ", plain(kernel.origin, "dim"))
        yield table


def unchecked(waived_checks: tuple[str, ...]) -> Text:
    shown = ", ".join(waived_checks[:5]) + ", ..." * (len(waived_checks) > 5)
    waived = f" The script's own checks of them were waived: {shown}." if waived_checks else ""
    return plain(f"No kernel ran, so results were not checked.{waived}")
