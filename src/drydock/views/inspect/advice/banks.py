"""Bank conflicts in a loop, from the addresses that a warp's lanes compute."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from drydock.schema.stages import Origin
from drydock.views.inspect.advice.item import Advice
from drydock.views.inspect.advice.reading.assembly import Access
from drydock.views.inspect.advice.reading.lanes import Warp
from drydock.views.inspect.advice.reading.subject import Subject

_LEAST_WAYS = 4
_LEAST_LOST = 64  # cycles, for one warp in one iteration


def _cycles(addresses: list[int], size: int, banks: int) -> tuple[int, int]:
    """The cycles that these lanes take together, and would take with no conflict. A bank gives a word a cycle."""
    words = {word for address in addresses for word in range(address // 4, (address + size + 3) // 4)}
    return max(Counter(word % banks for word in words).values(), default=0), -(-len(words) // banks)


def _nvidia_cycles(warp: Warp, access: Access) -> Iterator[tuple[int, int]]:
    """Each 128 bytes' worth of lanes is served apart from the others."""
    register = re.search(r"\[ ?(%\w+)", access.operands)
    addresses = warp.value(register[1], access.position) if register else None
    taken = warp.value(access.predicate or "1", access.position)
    if addresses and taken:
        matrices = re.search(r"matrix.*\.x([124])\b", access.mnemonic)
        together = min(1024 // access.bits, 32)
        for first in range(0, 8 * int(matrices[1]) if matrices else 32, together):
            active = [addresses[lane] for lane in range(first, first + together) if taken[lane]]
            yield _cycles(active, access.bits // 8, 32)


def _amd_cycles(warp: Warp, access: Access, banks: int) -> Iterator[tuple[int, int]]:
    """A lower bound, which holds however the GPU groups its lanes."""
    register = re.split(r"[, ]+", access.operands.strip())[not access.is_store]
    if addresses := warp.value(register, access.position):
        cycles, least = _cycles(list(addresses), access.bits // 8, banks)
        yield from [(cycles, max(least, len(addresses) // 32))] * (2 if re.search(r"[de]_?2", access.mnemonic) else 1)


def bank_advice(subject: Subject) -> Iterator[Advice]:
    if not subject.variant.contract.shared or not subject.has_loop:
        return
    accesses = [one for one in subject.accesses if one.space == "shared" and one.in_loop and one.bits]
    if not accesses:
        return
    is_wide = subject.variant.target.startswith("gfx9")
    warp = Warp(subject.assembly, 64 if is_wide else 32)
    banks = 32 if is_wide and subject.variant.target < "gfx950" else 64
    taken: dict[tuple[Origin, bool], list[tuple[int, int]]] = defaultdict(list)
    for access in accesses:
        found = _nvidia_cycles(warp, access) if subject.is_nvidia else _amd_cycles(warp, access, banks)
        taken[access.origin, access.is_store] += found
    total = sum(cycles for pairs in taken.values() for cycles, _ in pairs)
    for (origin, is_store), pairs in taken.items():
        cycles, least = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
        if cycles >= _LEAST_WAYS * least and cycles - least >= max(_LEAST_LOST, total / 4):
            cost = (
                f"Its {'stores to' if is_store else 'loads from'} shared memory have {cycles // least}-way bank "
                f"conflicts in a loop: a warp takes {cycles} cycles where {least} would do."
            )
            remedy = (
                "Swizzle or pad the shared layout."
                if subject.is_gluon
                else "Try the tensor with its other dimension contiguous, or another block shape."
            )
            yield Advice("bank_conflict", origin, cost, remedy, is_store)
