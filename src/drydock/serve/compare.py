"""Runs one launch two ways from the same memory, and compares all that each wrote.

A float may differ by `t * (|the JIT's value| + q)`, where `q` is the lower quartile of the nonzero magnitudes that the
JIT wrote. If the JIT's own runs differ by more, `t * q` is raised to twice the absolute tolerance that they need.
"""

from collections.abc import Callable, Iterable
from enum import Enum

import torch

from drydock.serve.memory import Memory, Region

_RERUNS = 8  # of the JIT, to see whether it differs from itself
_TOLERANCES = {1: 0.15, 2: 0.02, 4: 2e-3, 8: 1e-9}  # by the size of a float; fp32 may have passed through tf32


class Outcome(Enum):
    BITWISE = "exact variant, bit for bit"
    FALLBACK = "fallback, within tolerance"
    UNREPEATABLE = "the JIT differs from itself, within tolerance"
    UNORDERED = "the JIT's integers differ between runs, not compared"
    SAME_CODE = "the JIT's machine code, memory not compared"
    UNCOMPARED = "other machine code, memory not compared"
    DIFFERENT = "different"
    MISSED = "not served by the bundle"
    CAPTURED = "in a graph capture, not compared"


def _elements(data: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """View the bytes as one row for each element."""
    return data[: len(data) - len(data) % dtype.itemsize].view(-1, dtype.itemsize)


def _as_doubles(elements: torch.Tensor, chosen: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return elements[chosen].flatten().view(dtype).double()


def _run_to_run_error(again: torch.Tensor, first: torch.Tensor, dtype: torch.dtype) -> float:
    """The absolute tolerance that two runs of the JIT need to agree, on top of the relative tolerance."""
    if not dtype.is_floating_point:
        return 0.0
    again, first = _elements(again, dtype), _elements(first, dtype)
    differing = (again != first).any(1)
    got, wanted = _as_doubles(again, differing, dtype), _as_doubles(first, differing, dtype)
    excess = ((got - wanted).abs() - _TOLERANCES[dtype.itemsize] * wanted.abs()).nan_to_num(0, 0, 0)
    return float(excess.clamp(min=0).max()) if len(excess) else 0.0


def _difference(
    ours: torch.Tensor, theirs: torch.Tensor, before: torch.Tensor, region: Region, exact: bool, noise: float
) -> str | None:
    dtype, whole = region.dtype, len(ours) - len(ours) % region.dtype.itemsize
    if not torch.equal(ours[whole:], theirs[whole:]):
        return "the bytes after the last element differ"
    ours, theirs, before = (_elements(data, dtype) for data in (ours, theirs, before))
    differing = (ours != theirs).any(1)
    got, wanted = _as_doubles(ours, differing, dtype), _as_doubles(theirs, differing, dtype)
    wrong = torch.ones_like(got, dtype=torch.bool)
    if dtype.is_floating_point and not exact:
        # A sum's rounding error grows with its terms, whose size is estimated from the values written.
        # The estimate is their lower quartile, since half of an output may be a mask of -1e9.
        written = _as_doubles(theirs, (theirs != before).any(1), dtype).nan_to_num(0, 0, 0).abs()
        written = written[written > 0]
        tolerance = _TOLERANCES[dtype.itemsize]
        scale = float(written.kthvalue(len(written) // 4 + 1).values) if len(written) else 0.0
        # Terms that cancel are far larger than that, and the JIT's run-to-run error shows by how much.
        margin = max(tolerance * scale, 2 * noise)
        wrong = ~torch.isclose(got, wanted, rtol=tolerance, atol=margin, equal_nan=True)
    if not wrong.any():
        return None
    first = int(wrong.nonzero()[0])
    index = region.start // dtype.itemsize + int(differing.nonzero()[first])
    return (
        f"{int(wrong.sum())} elements differ; element {index} is {got[first]:.9g}, and the JIT's is {wanted[first]:.9g}"
    )


def is_capturing() -> bool:
    return bool(torch.cuda.is_current_stream_capturing())


def _noise(memory: Memory, jit: Callable[[], object], first: list[torch.Tensor]) -> dict[int, float]:
    """The JIT's run-to-run error, for each region where it has any."""
    noisy: dict[int, float] = {}
    for _ in range(_RERUNS):
        memory.restore(memory.before)
        jit()
        for index, again in enumerate(memory.copy()):
            if not torch.equal(again, first[index]):
                error = _run_to_run_error(again, first[index], memory.regions[index].dtype)
                noisy[index] = max(noisy.get(index, 0), error)
    return noisy


@torch.no_grad()
def compare(
    arrays: Iterable[tuple[str, object]], jit: Callable[[], object], bundle: Callable[[], object], exact: bool
) -> tuple[Outcome, str]:
    """Memory is left as one launch leaves it: the bundle's, unless the JIT's wrote what cannot be restored."""
    memory = Memory(arrays)
    if not memory.stays_within(jit):
        return Outcome.UNCOMPARED, "it writes to a tensor that is not among its arguments"
    theirs = memory.copy()
    memory.restore(memory.before)
    if not memory.stays_within(bundle):
        return Outcome.UNCOMPARED, "the bundle's kernel writes to a tensor that is not among its arguments"
    ours = memory.copy()
    differing = [index for index in range(len(ours)) if not torch.equal(ours[index], theirs[index])]
    noisy = _noise(memory, jit, theirs) if differing else {}
    if differing:
        memory.restore(ours)
    outcome = Outcome.UNREPEATABLE if noisy else Outcome.BITWISE if exact else Outcome.FALLBACK
    for index in differing:
        region, bitwise, noise = memory.regions[index], exact and not noisy, noisy.get(index, 0)
        if index in noisy and not region.dtype.is_floating_point:  # locks and tickets have no right value
            outcome = Outcome.UNORDERED
        elif fault := _difference(ours[index], theirs[index], memory.before[index], region, bitwise, noise):
            return Outcome.DIFFERENT, f"in {region.name}, {fault}"
    return outcome, ""
