"""The advice on a kernel's variants, as data and as the lines that `inspect` and `diff` print."""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from drydock.bundle.binary import read_binary
from drydock.bundle.binary.elf import MalformedError
from drydock.schema.function import PLAN_KERNEL_PREFIX
from drydock.schema.kernel import Kernel, Variant
from drydock.schema.stages import Origin
from drydock.views.inspect.advice import accesses, banks, fallbacks, loops, products, registers
from drydock.views.inspect.advice.item import Advice, own_lines
from drydock.views.inspect.advice.reading.subject import Subject
from drydock.views.selection import listed
from drydock.views.stages import own_file, source_files

# Each finder, and the kinds that it gives.
FINDERS: dict[Callable[[Subject], Iterable[Advice]], tuple[str, ...]] = {
    registers.spill_advice: ("spill",),
    accesses.access_advice: ("narrow", "uncoalesced"),
    loops.conversion_advice: ("conversion",),
    banks.bank_advice: ("bank_conflict",),
    products.tensor_core_advice: ("tensor_cores",),
    loops.pipelining_advice: ("pipelining",),
    products.ptxas_advice: ("ptxas",),
    registers.occupancy_advice: ("occupancy",),
}
# A stage may be edited, damaged or from a newer release. What cannot be read of it gives no advice.
_UNREADABLE = (LookupError, ValueError, ArithmeticError, RecursionError, MalformedError)


class _Adviser:
    """Works on each distinct variant of a kernel once."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._advice: dict[Hashable, list[Advice]] = {}
        self._profiles: dict[Variant, fallbacks.Profile] = {}

    @functools.cached_property
    def _exact(self) -> dict[Hashable, list[int]]:
        numbers: dict[Hashable, list[int]] = {}
        for number, variant in enumerate(self._kernel.variants):
            if variant.tier == "exact":
                numbers.setdefault(fallbacks.call_key(self._kernel, variant), []).append(number)
        return numbers

    def _exact_of(self, variant: Variant) -> int | None:
        """For a fallback, the first exact variant whose calls it would take too. The first assumes the most."""
        is_fallback = variant.tier in fallbacks.FALLBACK_TIERS
        numbers = self._exact.get(fallbacks.call_key(self._kernel, variant), []) if is_fallback else []
        return next((at for at in numbers if fallbacks.covers(variant, self._kernel.variants[at])), None)

    def _definition(self, variant: Variant) -> Origin:
        path, _, line = self._kernel.origin.rpartition(":")
        file = own_file(self._kernel, source_files(variant)) or f"/drydock/{path}"
        return ((file, int(line)),) if line.isdecimal() and len(line) < 10 and int(line) else ()

    def _placed(self, variant: Variant, find: Callable[[], Iterable[Advice]]) -> list[Advice]:
        placed: dict[Hashable, Advice] = {}
        with contextlib.suppress(*_UNREADABLE):
            for one in find():
                moved = replace(one, origin=own_lines(one.origin) or self._definition(variant))
                placed.setdefault((moved.topic, moved.remedy), moved)
        return list(placed.values())

    def _found(self, subject: Subject, finders: Iterable[Callable[[Subject], Iterable[Advice]]]) -> list[Advice]:
        found = [one for find in finders for one in self._placed(subject.variant, functools.partial(find, subject))]
        if self._kernel.name.startswith(PLAN_KERNEL_PREFIX):  # its user can change only the model's tensors
            return [one for one in found if not one.needs_edit]
        spills = any(one.kind == "spill" for one in found)  # it then has no registers to give up
        return [one for one in found if one.kind != "occupancy" or not spills]

    def _of_fallback(self, subject: Subject, number: int) -> list[Advice]:
        """What it shares with the exact variant, and one item for all that it loses."""
        exact = self._kernel.variants[number]
        theirs = self.advice(exact)
        finders = [find for find, kinds in FINDERS.items() if any(one.kind in kinds for one in theirs)]
        costs = {one.topic: one.cost for one in reversed(self._found(subject, finders))}
        if exact not in self._profiles:
            self._profiles[exact] = fallbacks.profile_of(Subject(exact))
        ours = fallbacks.profile_of(subject)
        losses = functools.partial(
            fallbacks.fallback_advice, self._kernel, number, self._profiles[exact], subject.variant, ours
        )
        return [
            *(replace(one, cost=costs[one.topic]) for one in theirs if one.topic in costs),
            *self._placed(subject.variant, losses),
        ]

    def advice(self, variant: Variant) -> list[Advice]:
        digest = hashlib.sha256(variant.binary.read()).digest()
        key = (digest, variant.tier, variant.guards, variant.options, variant.contract, *variant.stages)
        if key not in self._advice:
            subject, number = Subject(variant), self._exact_of(variant)
            found = self._found(subject, FINDERS) if number is None else self._of_fallback(subject, number)
            self._advice[key] = sorted(found, key=lambda one: one.origin[::-1])
        return self._advice[key]


_adviser_of = functools.lru_cache(maxsize=8)(_Adviser)


def advice_of(kernel: Kernel, variant: Variant) -> list[Advice]:
    """In the order of the source. It is read from the stages that the bundle has, and no tool is run."""
    return list(_adviser_of(kernel).advice(variant))


def advice_lines(kernel: Kernel, label: str | None = None) -> Iterator[str]:
    """Variants that call for the same remedy on one line are listed together, with the figures of the first.

    Even a well-written kernel's fallbacks lose something. Given the kernel's `label`, one line stands for all that.
    """
    groups: dict[Hashable, list[tuple[int, Advice]]] = {}
    losing = []
    for number, variant in enumerate(kernel.variants):
        for one in advice_of(kernel, variant):
            if label and one.kind == "fallback":
                losing.append(str(number))
            else:
                groups.setdefault((one.topic, one.remedy), []).append((number, one))
    for group in groups.values():
        first = group[0][1]
        same, alike = ([str(number) for number, one in group if (one.cost == first.cost) == equal] for equal in (1, 0))
        variants = f"variant{'s' * (len(same) > 1)} {listed(same)}" + f" (and alike in {listed(alike)})" * bool(alike)
        yield f"advice: {first.place or kernel.origin}, {variants}: {first.text}"
    if losing:
        which = f"fallbacks {listed(losing)} lose" if losing[1:] else f"fallback {losing[0]} loses"
        yield f"--kernel {label} says what {which}."


def _statement(variant: Variant, advice: Advice) -> Hashable:
    """The text of the advice's line, which an edit elsewhere leaves alone."""
    for file, line in advice.origin[:1]:
        for text in variant.stages.get(f"file:{file}", b"").split(b"\n")[line - 1 : line]:
            return text.strip()
    return advice.origin[:1]


def advice_changes(
    old: tuple[Kernel, Variant] | None, new: tuple[Kernel, Variant]
) -> tuple[list[Advice], list[Advice]]:
    """The advice that is gone, and the advice that is new. Other figures or a moved line make it neither.

    `old` is None for a variant that was added. An added fallback is expected to lose something.
    """
    after = advice_of(*new)
    if old is None:
        return [], [one for one in after if one.kind != "fallback"]
    before, ours, theirs = advice_of(*old), old[1], new[1]
    if ("ttgir" in ours.stages) != ("ttgir" in theirs.stages):  # only spills show in a stripped bundle
        before, after = ([one for one in side if one.kind == "spill"] for side in (before, after))
    keys: list[Callable[[Variant, Advice], Hashable]] = [
        _statement,
        lambda _, one: one.origin[:1],
        lambda _, one: one.kind in ("spill", "occupancy", "ptxas", "fallback") or one.text,  # these are of the kernel
    ]
    for key in keys:
        for one in list(after):
            alike = (other for other in before if (other.kind, other.is_store) == (one.kind, one.is_store))
            twins = [other for other in alike if key(ours, other) == key(theirs, one)]
            if twins:
                before.remove(twins[0])
                after.remove(one)
    # A fallback falls behind when its exact variant gains, and that is no change to the fallback.
    are_fallbacks = all(side.tier in fallbacks.FALLBACK_TIERS for side in (ours, theirs))
    if are_fallbacks and any(one.kind == "fallback" for one in (*before, *after)):
        with contextlib.suppress(*_UNREADABLE):
            was, now = (fallbacks.profile_of(Subject(side)) for side in (ours, theirs))
            before = [one for one in before if one.kind != "fallback" or fallbacks.is_worse(was, now)]
            after = [one for one in after if one.kind != "fallback" or fallbacks.is_worse(now, was)]
    # An older bundle lacks ptxas's warnings about the very same code.
    has_warning = any(one.kind == "ptxas" for one in (*before, *after))
    if has_warning and read_binary(ours.binary.read()).text == read_binary(theirs.binary.read()).text:
        before, after = ([one for one in side if one.kind != "ptxas"] for side in (before, after))
    return before, after
