"""What a fallback loses against the exact variant of the same call."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from drydock.schema.kernel import ArgumentFlag, Guard, GuardFlag, GuardKind, Kernel, Variant
from drydock.schema.stages import Origin
from drydock.schema.values import Kind
from drydock.views.inspect.advice.item import Advice, joined, on_lines
from drydock.views.inspect.advice.reading.subject import Site, Subject
from drydock.views.inspect.advice.registers import spilled_bytes
from drydock.views.inspect.occupancy import occupancy_of

FALLBACK_TIERS = ("aligned", "general")
_LEAST_LOSS = 4  # times narrower
_LEAST_SPILL = 128


@dataclass(frozen=True)
class Profile:
    """What is compared of the two. It is small, so that one can be kept for each exact variant."""

    widths: dict[Site, Counter[int]]
    origins: dict[Origin, Origin]  # each line's callers
    pipelined: frozenset[Origin]
    spilled: int
    occupancy: float


def profile_of(subject: Subject) -> Profile:
    occupancy = occupancy_of(subject.variant)
    return Profile(
        subject.global_widths,
        {one.origin[:1]: one.origin for one in subject.accesses},
        frozenset(one.origin[:1] for one in subject.accesses if one.is_asynchronous and one.in_loop),
        spilled_bytes(subject),
        occupancy.fraction if occupancy else 0,
    )


def _kind_of(guard: Guard) -> Hashable:
    if guard.kind == GuardKind.TUPLE:
        return tuple(map(_kind_of, guard.items))
    is_integer = guard.kind == GuardKind.INTEGER or (guard.kind == GuardKind.CONSTANT and guard.value.kind == Kind.INT)
    return GuardKind.INTEGER if is_integer else (guard.kind, guard.dtype, guard.value)


def call_key(kernel: Kernel, variant: Variant) -> Hashable:
    """What an exact variant and its fallbacks have in common."""
    pairs = zip(kernel.arguments, variant.guards, strict=True)
    guards = tuple(guard.value if one.flags & ArgumentFlag.CONSTEXPR else _kind_of(guard) for one, guard in pairs)
    return variant.target, guards, tuple((option.name, option.value) for option in variant.options)


def covers(fallback: Variant, exact: Variant) -> bool:
    ours, theirs = ([inner for guard in one.guards for _, inner in guard.walk()] for one in (fallback, exact))
    return all(
        one.value == other.value if one.kind == GuardKind.CONSTANT else one.divisor <= other.divisor
        for one, other in zip(ours, theirs, strict=False)
    )


def _conditions(kernel: Kernel, exact: Variant, fallback: Variant) -> list[str]:
    """What the exact variant asks of a call, and the fallback does not."""
    names: dict[str, list[str]] = {}
    for (name, ours), (_, theirs) in zip(kernel.named_guards(exact), kernel.named_guards(fallback), strict=False):
        wanted = []
        if ours.kind == GuardKind.CONSTANT and theirs.kind != GuardKind.CONSTANT:
            wanted.append(f"equal to {ours.value}")
        if ours.divisor > theirs.divisor:
            is_pointer = ours.kind == GuardKind.POINTER
            wanted.append(f"aligned to {ours.divisor} bytes" if is_pointer else f"divisible by {ours.divisor}")
        if GuardFlag.UNDER_2_GIB in ours.flags & ~theirs.flags:
            wanted.append("under 2 GiB")
        for condition in wanted:
            names.setdefault(condition, []).append(f"`{name}`")
    return [f"{joined(which)} {condition}" for condition, which in names.items()]


def _usual(widths: Counter[int]) -> int:
    return max(widths, key=lambda bits: bits * widths[bits])


def is_worse(one: Profile, other: Profile) -> bool:
    """Of two builds of one fallback. Their lines may have moved, so only the figures are compared."""
    ours, theirs = (sorted(map(_usual, side.widths.values())) for side in (one, other))
    return (
        any(bits * _LEAST_LOSS <= wider for bits, wider in zip(ours, theirs, strict=False))
        or len(one.pipelined) < len(other.pipelined)
        or one.spilled >= other.spilled + _LEAST_SPILL
    )


def fallback_advice(kernel: Kernel, number: int, exact: Profile, variant: Variant, own: Profile) -> Iterator[Advice]:
    narrowed: dict[tuple[bool, int, int], list[Origin]] = {}
    by_count = sorted(own.widths, key=lambda site: (site[1], -own.widths[site].total()))
    for site in by_count:
        if site in exact.widths and _usual(own.widths[site]) * _LEAST_LOSS <= _usual(exact.widths[site]):
            narrowed.setdefault((site[1], _usual(own.widths[site]), _usual(exact.widths[site])), []).append(site[0])
    stalled = sorted(exact.pipelined - own.pipelined)
    worst = own.origins.get(next((origins[0] for origins in (*narrowed.values(), stalled) if origins), ()), ())

    def where(origins: list[Origin]) -> str:
        return on_lines((own.origins.get(origin, origin) for origin in origins), worst)

    losses = [
        f"{'stores' if is_store else 'loads'} {bits} bits at a time, not {wider}{',' * any(origins)}{where(origins)}"
        for (is_store, bits, wider), origins in narrowed.items()
    ]
    losses += [f"pipelines no load{where(stalled)}"] * bool(stalled)
    if own.spilled >= exact.spilled + _LEAST_SPILL:
        losses.append(f"spills {own.spilled} bytes, not {exact.spilled}")
    if losses and own.occupancy < exact.occupancy:
        losses.append(f"has {own.occupancy:.0%} occupancy, not {exact.occupancy:.0%}")
    if losses:
        cost = f"Against exact variant {number}, this fallback {'; '.join(losses)}."
        conditions = "; ".join(_conditions(kernel, kernel.variants[number], variant))
        avoid = f"have {conditions}. Or " * bool(conditions)
        remedy = f"If calls reach it, {avoid}build those calls too, so that they keep the hints that they do meet."
        yield Advice("fallback", worst, cost, remedy)
