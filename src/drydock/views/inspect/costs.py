"""What a call of a function takes: launches, and bytes of workspace."""

import contextlib
from collections.abc import Iterable, Sequence

from drydock.schema.expressions import LARGEST, MEANINGS
from drydock.schema.function import Opcode, Operation, Plan, Region


def launch_count(region: Region) -> int:
    """One config of each step runs."""
    return sum(max(map(len, step)) for step in region.steps)


def registers_at(operations: Sequence[Operation], point: Sequence[int]) -> list[int]:
    """Raises ArithmeticError unless these sizes pass the guards."""
    registers = list(point)
    for operation in operations:
        if operation.code in (Opcode.CONSTANT, Opcode.ADDRESS):
            value = operation.constant if operation.code == Opcode.CONSTANT else 0
        elif operation.code == Opcode.REQUIRE:
            value = registers[operation.left]
        else:
            value = MEANINGS[operation.code](registers[operation.left], registers[operation.right])
        if not -LARGEST - 1 <= value <= LARGEST or (operation.code == Opcode.REQUIRE and not value):
            raise ArithmeticError
        registers.append(value)
    return registers


def workspace_range(plans: Iterable[Plan]) -> tuple[int, int] | None:
    """The least and most bytes at the regions' smallest and largest sizes, or None if their guards allow neither."""
    sizes = []
    for region in (region for plan in plans for region in plan.served_regions):
        for end in (0, 1):
            with contextlib.suppress(ArithmeticError):
                sizes.append(registers_at(region.operations, [bound[end] for bound in region.bounds])[region.workspace])
    return (min(sizes), max(sizes)) if sizes else None
