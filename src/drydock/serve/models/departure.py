"""Finds the first launch of a call that departs from eager torch.

What each launch wrote is sought among the results of eager's operators, in any order of axes. Many launches write
something that eager never holds, such as partial sums. They are cleared by a later launch that reads it and is right,
and suspected only if it leads to a wrong result.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from drydock.serve.models.eager import Lockstep, Pair
from drydock.serve.models.judging import allowance
from drydock.serve.models.layouts import torch_dtype
from drydock.serve.models.stored import Launcher, PlannedLaunch, Run

_SAMPLES = 64
_LOOSER = 4  # a temporary may be this many times as wrong as eager's


@dataclass(eq=False)
class _Written:
    memory: int
    start: int
    end: int
    readings: list[torch.Tensor]  # the whole buffer, and the elements that changed if it has gaps
    is_right: bool = False
    is_last: bool = True  # no later launch writes there
    has_peer: bool = False  # eager holds a tensor of as many elements
    readers: list["_Step"] = field(default_factory=list)


@dataclass(eq=False)
class _Step:
    number: int
    launch: PlannedLaunch
    written: list[_Written]
    is_suspect: bool = False
    vouches: bool = False  # that what it read was right


def _vary_nans(run: Run) -> None:
    """A write is known by the bytes that change. So each place starts with another NaN than those it may be given."""
    for number in range(len(run.inputs), len(run.call.sizes)):
        low_bytes = run.memories[number][::2]
        cycle = (torch.arange(number, number + 113, device="cuda") % 113 + 0x81).to(torch.uint8)
        low_bytes.copy_(cycle.repeat(len(low_bytes) // 113 + 1)[: len(low_bytes)])


def _record(run: Run, launcher: Launcher, read_only: Collection[int]) -> Iterator[_Step]:
    _vary_nans(run)
    latest: list[_Written] = []
    for number, launch in enumerate(run.launches(launcher), 1):
        spans = {}
        for pointer in dict.fromkeys(launch.pointers):
            if pointer.memory not in read_only:
                memory, dtype = run.reach_of(pointer), torch_dtype(pointer.dtype)
                start = int(memory.storage_offset())
                memory = memory[: len(memory) - len(memory) % dtype.itemsize]
                spans[pointer.memory, start, start + len(memory)] = (memory, memory.clone(), dtype)
        launcher.launch(launch, run)
        step = _Step(number, launch, [])
        for (index, start, end), (memory, before, dtype) in spans.items():
            changed = (memory != before).view(-1, dtype.itemsize).any(1)
            overlapping = [one for one in latest if one.memory == index and one.start < end and start < one.end]
            for one in overlapping:
                # A launch that writes over a buffer may have read it in place. That is sure only if no other read it.
                if not changed.any() or ((one.start, one.end) == (start, end) and not one.readers):
                    one.readers.append(step)
                one.is_last &= not changed.any()
            if changed.any():
                values = memory.view(torch.uint8 if dtype == torch.bool else dtype).clone()
                step.written.append(
                    _Written(index, start, end, [values] if changed.all() else [values, values[changed]])
                )
                latest = [one for one in latest if one not in overlapping] + step.written[-1:]
        yield step


class _Search:
    def __init__(self, steps: list[_Step]) -> None:
        self._sought: dict[int, list[tuple[_Written, torch.Tensor, torch.Tensor]]] = defaultdict(list)
        self._places: dict[int, torch.Tensor] = {}
        for written in (written for step in steps for written in step.written):
            for values in written.readings:
                sample = values[self._sampled(len(values)).to(values.device)].double().cpu()
                self._sought[len(values)].append((written, values, sample))

    def _sampled(self, count: int) -> torch.Tensor:
        if count not in self._places:
            generator = torch.Generator().manual_seed(0)
            self._places[count] = torch.randint(count, (_SAMPLES,), generator=generator, device="cpu")
        return self._places[count]

    def watch(self, operator: Any, arguments: Any, result: Pair) -> None:
        self._try(result)
        if isinstance(bias := arguments.get("bias"), torch.Tensor) and (name := operator._opname).startswith(
            ("conv", "linear")
        ):  # Inductor may leave the bias to the next kernel
            bias = bias if name == "linear" else bias.view(-1, *[1] * (result.eager.dim() - 2))
            if bias.shape[0] == result.eager.shape[-bias.dim()]:
                self._try(Pair(result.eager - bias, result.reference - bias))

    def _try(self, pair: Pair) -> None:
        sought = [one for one in self._sought.get(pair.eager.numel(), ()) if not one[0].is_right]
        if not sought or pair.eager.is_complex():
            return
        reference, rank = pair.reference.squeeze().double(), pair.eager.squeeze().dim()
        allowed = (
            allowance(pair, _LOOSER)[0].squeeze() if pair.eager.is_floating_point() else torch.zeros_like(reference)
        )
        samples, places = torch.stack([sample for _, _, sample in sought]), self._sampled(reference.numel())
        by_stride = tuple(sorted(range(rank), key=lambda axis: -pair.eager.squeeze().stride(axis)))
        for order in itertools.permutations(range(rank)) if rank <= 4 else (tuple(range(rank)), by_stride):
            right, most = (one.permute(order) for one in (reference, allowed))
            at = places.to(right.device)
            shares = _is_near(samples, right.take(at).cpu(), most.take(at).cpu()).double().mean(1).tolist()
            for (written, values, _), share in zip(sought, shares, strict=True):
                written.has_peer = True
                if share == 1 and not written.is_right:
                    written.is_right = bool(_is_near(values.double().view(right.shape), right, most).all())


def _is_near(ours: torch.Tensor, right: torch.Tensor, most: torch.Tensor) -> torch.Tensor:
    return ((ours - right).abs() <= most) | (ours == right) | (ours.isnan() & right.isnan())


def _suspects(steps: list[_Step], failing: Collection[int]) -> list[_Step]:
    """Walk back from the wrong memories, through whatever is not known to be right."""
    for step in reversed(steps):
        is_vouched_for = [any(reader.vouches for reader in written.readers) for written in step.written]
        for written, is_cleared in zip(step.written, is_vouched_for, strict=True):
            is_blamed = not is_cleared and any(reader.is_suspect for reader in written.readers)
            step.is_suspect |= not written.is_right and (is_blamed or (written.is_last and written.memory in failing))
        # Zeros may be right by chance.
        is_telling = any(one.is_right and (one.readings[-1] != one.readings[-1][0]).any() for one in step.written)
        step.vouches = not step.is_suspect and (is_telling or any(is_vouched_for))
    return [step for step in steps if step.is_suspect]


def first_departure(
    run: Run,
    launcher: Launcher,
    read_only: Collection[int],
    failing: Collection[int],
    run_eager: Callable[[Lockstep], object],
) -> str:
    """`run` has not yet begun. `read_only` numbers the memories that no launch writes, and `failing` the wrong ones."""
    steps = list(_record(run, launcher, read_only))
    run_eager(Lockstep(watch=_Search(steps).watch))
    suspects = _suspects(steps, failing)
    if not suspects:
        return "No one launch is to blame: either none writes it, or small errors add up."
    first = next(
        (step for step in suspects if any(one.has_peer or _has_nan(one) for one in step.written if not one.is_right)),
        suspects[0],
    )
    unknown = [str(step.number) for step in suspects if step.number < first.number]
    doubt = f" Before it, eager holds nothing like what these write: {', '.join(unknown)}." if unknown else ""
    return (
        f"The first launch that departs is {first.number} of {len(steps)}: {first.launch.kernel.name}, for "
        f"{first.launch.stored.location}.{doubt}"
    )


def _has_nan(written: _Written) -> bool:
    return math.isnan(written.readings[-1].double().max())
