"""Spills, and occupancy that is too low to hide latency."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from drydock.bundle.binary.local_memory import local_accesses
from drydock.schema.stages import Origin
from drydock.views.inspect.advice.item import Advice, own_lines
from drydock.views.inspect.advice.reading.subject import Subject
from drydock.views.inspect.occupancy import occupancy_of
from drydock.views.source_lines import ptx_lines

_LEAST_IN_LOOP, _LEAST_BYTES = 8, 128  # ptxas may spill a few words on purpose, to fit one more block
_LEAST_FORCED = 32  # bytes, where the kernel sets a limit of its own
_LOW = 1 / 8  # at 19%, more blocks gained nothing
_REGISTERS = 65536  # for a block


class _Spill(NamedTuple):
    in_loop: bool
    origin: Origin


def spilled_bytes(subject: Subject) -> int:
    """Without the arrays that the PTX itself declares, as `printf` and the slow path of `sin` do."""
    variant = subject.variant
    if not variant.spill_bytes:
        return 0
    if subject.is_nvidia and not subject.assembly:  # a kernel with registers to spare is taken to hold only arrays
        most = min(_REGISTERS // max(variant.contract.threads, 256), subject.option("maxnreg") or _REGISTERS)
        return variant.spill_bytes if variant.registers > most - 8 else 0
    return max(variant.spill_bytes - sum(map(int, re.findall(r"__local_depot\d+\[(\d{1,9})\]", subject.assembly))), 0)


def _spills(subject: Subject) -> Iterator[_Spill]:
    if not subject.is_nvidia:
        yield from (_Spill(one.in_loop, one.origin) for one in subject.accesses if one.space == "local")
        return
    lines = dict(enumerate(ptx_lines(subject.assembly), 1))
    for access in local_accesses(subject.variant.binary.read()):
        text, origin = lines.get(access.ptx_line, ("", access.origin))
        if ".local" not in text:
            yield _Spill(access.in_loop, origin)


def spill_advice(subject: Subject) -> Iterator[Advice]:
    if not (size := spilled_bytes(subject)):
        return
    spills = list(_spills(subject))
    looping = [spill for spill in spills if spill.in_loop]
    limit = "maxnreg" if subject.is_nvidia else "waves_per_eu"
    if len(looping) < _LEAST_IN_LOOP and size < (_LEAST_FORCED if subject.option(limit) else _LEAST_BYTES):
        return
    cost = f"Each thread spills {size} bytes to {'local' if subject.is_nvidia else 'scratch'} memory"
    if spills:
        cost += f", with {len(spills)} loads and stores, {len(looping) or 'none'} of them in a loop"
    lines = Counter(filter(None, (own_lines(spill.origin) for spill in looping or spills)))
    if subject.option(limit):
        remedy = f"Remove `{limit}`, or use smaller blocks."
    elif subject.variant.contract.threads >= 512:
        remedy = "Use smaller blocks, and loop over them if need be."
    else:
        remedy = "Use more warps or smaller blocks, so that a thread holds fewer values."
    yield Advice("spill", max(lines, key=lines.__getitem__, default=()), f"{cost}.", remedy)


def occupancy_advice(subject: Subject) -> Iterator[Advice]:
    """Tensor cores need few warps, and none to spare if the kernel overlaps its own work."""
    variant, occupancy = subject.variant, occupancy_of(subject.variant)
    if not occupancy or not occupancy.blocks or occupancy.fraction > _LOW or not subject.ttgir_text:
        return
    if occupancy.limit not in ("registers", "shared") or re.search("warp_specialize|tc_gen5", subject.ttgir_text):
        return
    # On AMD, a wave that has all the registers for its accumulators is usual.
    is_enough = occupancy.warps_per_scheduler > 1 or (not subject.is_nvidia and occupancy.limit == "registers")
    if is_enough and re.search(r"#(?:ttg|triton_gpu)\.\w*(?:mma|mfma)<", subject.ttgir_text):
        return
    shared = variant.contract.shared + variant.contract.static_shared
    # Going from three stages to two loses more than the second block gains.
    has_spare_stage = subject.has_loop and (subject.option("num_stages") or 0) > 3
    needs = [
        (variant.registers, occupancy.next_registers, "registers a thread", "more warps or "),
        (shared, occupancy.next_shared, "bytes of shared memory", "a lower `num_stages` or " * has_spare_stage),
    ]
    needs = [need for need in needs if need[0] > need[1]]
    if not needs:
        return
    cost = (
        f"Occupancy is {occupancy.fraction:.0%}, too low to hide latency: with "
        f"{' and '.join(f'{used} {what}' for used, _, what, _ in needs)}, a multiprocessor holds "
        f"{occupancy.blocks} block{'s' * (occupancy.blocks > 1)}. "
        f"It would hold {occupancy.blocks + 1} with {' and '.join(str(need[1]) for need in needs)}."
    )
    remedy = f"If the grid has that many, try {''.join(need[3] for need in needs)}smaller blocks."
    yield Advice("occupancy", (), cost, remedy)
