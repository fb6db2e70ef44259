"""The bundles that are merged, and what happens where two disagree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from drydock.schema.errors import DrydockError
from drydock.schema.function import IOFlag, Launch, Plan
from drydock.schema.kernel import Contents

Note = Callable[[str], None]
_MOST_LISTED = 20


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    contents: Contents
    is_borrowed: bool = False  # it was built for another card, and only fills gaps


def with_kernels(plan: Plan, names: Mapping[str, str]) -> Plan:
    def renamed(launch: Launch) -> Launch:
        return replace(launch, kernel=names.get(launch.kernel, launch.kernel))

    return replace(plan, regions=tuple(region.with_launches(renamed) for region in plan.regions))


def declaration_of(plan: Plan) -> object:
    inputs = tuple(replace(spec, flags=IOFlag(0)) for spec in plan.inputs)
    return plan.target, plan.dimensions, plan.operations, inputs


class Conflicts:
    """Each is settled for the earlier input, so that all of them can be reported at once."""

    def __init__(self) -> None:
        self._losses: dict[str, str] = {}

    def add(self, problem: str, loss: str) -> None:
        self._losses[problem] = loss

    def refuse(self) -> None:
        if problems := list(self._losses):
            rest = [f"and {len(problems) - _MOST_LISTED} more."] * (len(problems) > _MOST_LISTED)
            remedy = "Build them again from one source with one Triton, or choose with --prefer first or --prefer last."
            raise DrydockError("\n".join(["the bundles disagree:", *problems[:_MOST_LISTED], *rest, remedy]))

    def report(self, note: Note) -> None:
        for problem, loss in self._losses.items():
            note(f"warning: {problem} {loss}")
