"""The advice on a kernel's variants, as data and as the lines that `inspect` and `diff` print."""

from collections.abc import Iterator

from drydock.schema.kernel import Kernel, Variant
from drydock.views.inspect.advice.item import Advice
from drydock.views.selection import listed


def advice_of(kernel: Kernel, variant: Variant) -> list[Advice]:
    """In the order of the source. It is read from the stages that the bundle has, and no tool is run."""
    cost = f"Each thread spills {variant.spill_bytes} bytes to local memory."
    return [Advice("spill", (), cost, "Use smaller blocks or more warps.")] * bool(variant.spill_bytes)


def advice_lines(kernel: Kernel) -> Iterator[str]:
    """Variants with the same advice share one line."""
    numbers: dict[Advice, list[str]] = {}
    for number, variant in enumerate(kernel.variants):
        for advice in advice_of(kernel, variant):
            numbers.setdefault(advice, []).append(str(number))
    for advice, which in numbers.items():
        yield f"advice: {advice.place or kernel.origin}, variant{'s' * (len(which) > 1)} {listed(which)}: {advice.text}"


def advice_changes(
    old: tuple[Kernel, Variant] | None, new: tuple[Kernel, Variant]
) -> tuple[list[Advice], list[Advice]]:
    """The advice that is gone, and the advice that is new. `old` is None for a variant that was added."""
    before, after = advice_of(*old) if old else [], advice_of(*new)
    return (
        [one for one in before if all(one.kind != other.kind for other in after)],
        [one for one in after if all(one.kind != other.kind for other in before)],
    )
