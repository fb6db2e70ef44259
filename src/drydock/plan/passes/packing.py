"""Packs a model's temporaries closer than slots can: several small ones take the place that a large one has left."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import reduce

from drydock.schema.expressions import Applied, Expression, add, apply, multiply
from drydock.schema.function import Opcode

MOST_PACKED = 2048  # buffers, since the time grows with the square

Lifetimes = Mapping[int, tuple[int, int]]


def rounded_up(size: Expression, alignment: int) -> Expression:
    return multiply(apply(Opcode.FLOOR_DIVIDE, add(size, alignment - 1), alignment), alignment)


def _factors(size: Expression) -> list[Expression]:
    if isinstance(size, Applied) and size.code == Opcode.MULTIPLY:
        return [*_factors(size.left), *_factors(size.right)]
    return [size]


def _in_units(size: Expression, alignment: int) -> tuple[Expression, int]:
    """A unit that the alignment divides, and how many of it hold the size."""
    if isinstance(size, int):
        return alignment, -(-size // alignment)
    factors = _factors(size)
    count = math.prod(one for one in factors if isinstance(one, int))
    if count <= 0 or count % alignment:
        return rounded_up(size, alignment), 1
    varying: list[Expression] = sorted((one for one in factors if not isinstance(one, int)), key=repr)
    return reduce(multiply, [alignment, *varying]), count // alignment


def _lowest_places(counts: Mapping[int, int], lifetimes: Lifetimes) -> dict[int, int]:
    """The largest go first. Each starts at a multiple of its size, so that equal layers need few different offsets."""
    places: dict[int, int] = {}
    for buffer, count in sorted(counts.items(), key=lambda item: -item[1]):
        (first, last), start = lifetimes[buffer], 0
        beside = (other for other in places if lifetimes[other][0] <= last and first <= lifetimes[other][1])
        for low, high in sorted((places[other], places[other] + counts[other]) for other in beside):
            if count and low < start + count and start < high:
                start = -(-high // count) * count
        places[buffer] = start
    return places


def pack(
    sizes: Mapping[int, Expression], lifetimes: Lifetimes, alignment: int
) -> tuple[dict[int, Expression], Expression]:
    """Each buffer's offset, and the end of all. Only those whose sizes grow in proportion are packed together."""
    groups: dict[Expression, dict[int, int]] = defaultdict(dict)
    for buffer, size in sizes.items():
        unit, count = _in_units(size, alignment)
        groups[unit][buffer] = count
    offsets: dict[int, Expression] = {}
    end: Expression = 0
    for unit, counts in groups.items():
        places = _lowest_places(counts, lifetimes)
        offsets |= {buffer: add(end, multiply(unit, place)) for buffer, place in places.items()}
        end = add(end, multiply(unit, max(places[buffer] + count for buffer, count in counts.items())))
    return offsets, end
