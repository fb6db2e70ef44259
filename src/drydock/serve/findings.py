"""What `verify` and `tune` measure, as plain data."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from drydock.schema.function import Function, Plan, Profile, Region
from drydock.schema.kernel import Blob, Kernel, Variant, Win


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

    def add(self, other: "Findings") -> None:
        """A fork repeats what its parent had found."""
        self.comparisons[:] = dict.fromkeys((*self.comparisons, *other.comparisons))
        self.notes[:] = dict.fromkeys((*self.notes, *other.notes))
        self.faults[:] = dict.fromkeys((*self.faults, *other.faults))


@dataclass(frozen=True)
class Timing:
    """The configs of one kernel, timed for one key."""

    kernel: Kernel
    winner: Variant
    win: Win
    milliseconds: tuple[float, ...]  # of each config that was timed, fastest first
    is_of_step: bool = False  # the key is then not the autotuner's, and says nothing of what pruning allows

    def without_code(self) -> "Timing":
        """It can then be pickled."""
        winner = replace(self.winner, binary=Blob.of(b""), ptx=None, stages={})
        return replace(self, kernel=replace(self.kernel, variants=()), winner=winner)


@dataclass
class Measured:
    """What `tune` found."""

    timings: list[Timing] = field(default_factory=list)
    profiles: dict[tuple[str, int, int], list[Profile]] = field(default_factory=dict)  # by function, plan and region
    notes: list[str] = field(default_factory=list)  # why a wrapper was not timed

    def add(self, other: "Measured") -> None:
        self.timings += other.timings
        self.notes[:] = dict.fromkeys((*self.notes, *other.notes))
        for key, profiles in other.profiles.items():
            found = self.profiles.setdefault(key, [])
            found += [
                new for new in profiles if all((one.device, one.point) != (new.device, new.point) for one in found)
            ]

    def added_to(self, function: Function) -> Function:
        """Earlier times stay if they are of another GPU model."""

        def region_with(region: Region, key: tuple[str, int, int]) -> Region:
            new = self.profiles.get(key, [])
            kept = [one for one in region.profiles if all(one.device != other.device for other in new)]
            return replace(region, profiles=(*new, *kept))

        def plan_with(number: int, plan: Plan) -> Plan:
            regions = (region_with(one, (function.name, number, at)) for at, one in enumerate(plan.regions))
            return replace(plan, regions=tuple(regions))

        return replace(function, plans=tuple(plan_with(*pair) for pair in enumerate(function.plans)))
