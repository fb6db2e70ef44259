"""Against a reference of higher precision, our error may be twice eager's own.

A float also passes within `t * (|value| + the median magnitude)`, where `t` is the dtype's epsilon, times 8 from 32
bits up.
"""

from dataclasses import dataclass
from typing import Any

import torch

from drydock.serve.models.eager import Pair

_FEW = 256  # eager's error in fewer elements than this may be small by chance


def _numbers(value: Any) -> torch.Tensor:
    tensor = (
        value
        if isinstance(value, torch.Tensor)
        else torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else torch.int64, device="cpu")
    )
    return tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor


def _largest(errors: torch.Tensor) -> float:
    return float(errors.max()) if errors.numel() else 0.0


def allowance(pair: Pair, factor: int = 2) -> tuple[torch.Tensor, float]:
    """The error that each element may have, and eager's largest."""
    eager, reference = pair
    own = _largest((eager.double() - reference.double()).nan_to_num(0, 0, 0).abs())
    size = reference.double().nan_to_num(0, 0, 0).abs()
    sample = size.flatten()[:: size.numel() // 4096 + 1]
    typical = sample[sample > 0].median().nan_to_num(0)
    # The order of a sum shows in a result of 32 bits, and is lost in the rounding of a narrower one.
    rounding = torch.finfo(eager.dtype).eps * (4 if eager.itemsize >= 4 else 0.5) * factor
    return (rounding * (size + typical)).clamp(min=factor * own), own


@dataclass
class Figures:
    """For integers, an error is the count of elements that differ from the reference."""

    ours: float = 0
    eager: float = 0
    share: float = 0  # of what is allowed
    ties: int = 0  # the elements that are wrong only as a near-tie explains


class Verdict:
    """Of one tensor."""

    def __init__(self, ours: Any, pair: Pair) -> None:
        self._ours, eager, reference = map(_numbers, (ours, *pair))
        self.figures, self._mismatch = Figures(), ""
        if (self._ours.dtype, self._ours.shape) != (eager.dtype, eager.shape):
            self._mismatch = "is {}{}, and eager's is {}{}".format(
                *(part for one in (self._ours, eager) for part in (str(one.dtype)[6:], list(one.shape)))
            )
            return
        self._is_float = eager.is_floating_point()
        if self._is_float:
            self._judge_floats(eager, reference)
        else:
            self._reference, self._wrong = reference, (self._ours != eager) & (self._ours != reference)
            counts = [int((one != reference).sum()) for one in (self._ours, eager)]
            self.figures = Figures(counts[0], counts[1], float(counts[0] > 0))

    def _judge_floats(self, eager: torch.Tensor, reference: torch.Tensor) -> None:
        """A NaN or an infinity must be where eager or the reference has it."""
        self._allowed, own = allowance(Pair(eager, reference))
        ours, eager, reference = self._ours.double(), eager.double(), reference.double()
        agrees = (ours.isinf() & ((ours == eager) | (ours == reference))) | (
            ours.isnan() & (eager.isnan() | reference.isnan())
        )
        self._reference = torch.where(reference.isfinite(), reference, eager)
        self._error = torch.where(agrees, 0, (ours - self._reference).abs().nan_to_num(torch.inf, torch.inf))
        self._wrong = self._error > self._allowed
        self.figures = Figures(_largest(self._error), own, _largest((self._error / self._allowed).nan_to_num(0)))

    @property
    def wrong_count(self) -> int:
        return 1 if self._mismatch else int(self._wrong.sum())

    def noise_to_try(self, has_ties: bool) -> str:
        """The kind of noise in the reference that might explain what is wrong, if any."""
        if self._mismatch or not self.wrong_count or self.figures.ours == torch.inf:
            return ""
        return "all" if self._is_float and self._ours.numel() < _FEW else "ties" if has_ties else ""

    def excuse(self, noisy: Any) -> None:
        """Accept the elements in which a reference with noise is as wrong."""
        if self._mismatch:
            return
        noisy, before = _numbers(noisy), self.wrong_count
        if self._is_float:
            moved = (noisy.double() - self._reference).abs().nan_to_num(0, 0, 0)
            is_few = moved.numel() < _FEW
            self._wrong &= ~((self._error <= 2 * moved) & ((moved > self._allowed) | is_few))
        else:
            self._wrong &= noisy == self._reference
        self.figures.ties += before - self.wrong_count

    def fault(self) -> str:
        if self._mismatch or not self.wrong_count:
            return self._mismatch
        at = tuple(self._wrong.nonzero()[0].tolist())
        errors = f" Our error is {self.figures.ours:.3g}, and eager's {self.figures.eager:.3g}" * self._is_float
        return (
            f"departs in {self.wrong_count} of {self._ours.numel()} elements: at {list(at)} it is "
            f"{self._ours[at].item():.7g}, and should be {self._reference[at].item():.7g}{'.' * self._is_float}{errors}"
        )
