"""What `verify` and `tune` measure, as plain data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from drydock.schema.kernel import Kernel, Variant, Win


class Comparison(NamedTuple):
    """Of one tensor of a model's call with eager torch. For integers, an error is a count of elements."""

    function: str
    sizes: str
    tensor: str  # empty if the call was only made
    our_error: float = 0
    eager_error: float = 0
    share: float = 0  # of the error that is allowed
    excused: int = 0  # the elements that are over it only as eager's own rounding could be
    passes: bool = True


@dataclass
class Findings:
    comparisons: list[Comparison] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what could not be checked
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Timing:
    """The configs of one kernel, timed for one key."""

    kernel: Kernel
    winner: Variant
    win: Win
    milliseconds: tuple[float, ...]  # of each config that was timed, fastest first
    is_of_step: bool = False  # the key is then not the autotuner's, and says nothing of what pruning allows
