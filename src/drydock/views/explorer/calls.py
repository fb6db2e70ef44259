"""The calls at which a page shows a plan. The runtime evaluates each, so the variants are those it would launch."""

import contextlib
import itertools
import random
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from drydock import _native
from drydock.bundle.writer import encode_bundle
from drydock.schema.dtypes import DTYPE_SIZES, DTYPES
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.expressions import float_bits, scalar_value
from drydock.schema.function import MAX_RANK, Function, IOSpec, Plan, Profile, ValueKind
from drydock.schema.kernel import Contents
from drydock.views.inspect.costs import registers_at

Point = tuple[int, ...]

_SPACING = 2**44  # between the made-up addresses of two memories
_LADDER = tuple(4**power for power in range(9))
_TRIES = 300  # to find sizes that pass a region's guards
_MOST_LAUNCHES = 50_000  # in the calls of one plan, beyond which only each region's first is added


@dataclass(frozen=True)
class Call:
    region: int
    point: Point
    registers: Sequence[int]
    launches: Sequence[Sequence[tuple[Any, int | str]]]  # by step and config: the grid, and the variant or why none
    profile: Profile | None


@contextlib.contextmanager
def opened(contents: Contents) -> Iterator[_native.Bundle]:
    try:
        with tempfile.NamedTemporaryFile(prefix="drydock-", suffix=".dock") as file:
            file.writelines(encode_bundle(contents, strip=True))
            file.flush()
            bundle = _native.Bundle(file.name)
    except OSError as error:
        raise DrydockError(f"cannot write a temporary file: {error.strerror}. Set TMPDIR to another folder.") from None
    with contextlib.closing(bundle):
        yield bundle


def _input(spec: IOSpec, registers: Sequence[int]) -> object:
    if spec.kind != ValueKind.TENSOR:
        return scalar_value(spec.kind, registers[spec.offset])
    shape, strides = (tuple(registers[at] for at in axes) for axes in (spec.shape, spec.strides))
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return DTYPES.index(spec.dtype), span * DTYPE_SIZES.get(spec.dtype, 1), shape, strides


def _near(plan: Plan, bounds: Sequence[tuple[int, int]], sizes: Sequence[int]) -> Point:
    """A float keeps the example's value. A stride is at least the example's, so that rows do not overlap."""
    point = []
    for at, (dimension, (least, most), size) in enumerate(zip(plan.dimensions, bounds, sizes, strict=True)):
        if plan.inputs[dimension.input].kind == ValueKind.FLOAT:
            size = plan.example[at] if plan.example else float_bits(1.0)
        elif dimension.axis >= MAX_RANK and plan.example:
            size = max(size, plan.example[at])
        point.append(max(least, min(size, most)))
    return tuple(point)


def _guesses(plan: Plan, bounds: Sequence[tuple[int, int]]) -> Iterator[Point]:
    chance = random.Random(0)
    for _ in range(_TRIES):
        scales = [2 ** chance.randrange(min(max(most, 1).bit_length(), 34)) for _, most in bounds]
        yield _near(plan, bounds, [scale * chance.randint(1, 3) + chance.choice((0, 0, 1, -1)) for scale in scales])


class _Calls:
    def __init__(self, bundle: _native.Bundle, function: Function, number: int) -> None:
        self._bundle, self._function, self._number = bundle, function, number
        self._plan = function.plans[number]
        self._position = [name for name, _, _ in bundle.function_entries()].index(function.name)
        self.found: list[Call] = []

    def add(self, point: Point, profile: Profile | None = None, only: int | None = None) -> bool:
        """Whether the plan takes these sizes, and if `only` is given, in that region."""
        plan, model = self._plan, self._function.model
        count = len(plan.inputs) + len(self._function.outputs) + 1 + len(model.tensors if model else ())
        try:
            if only is not None:  # far quicker than a dry run
                registers_at(plan.regions[only].operations, point)
            inputs = [_input(spec, registers_at(plan.operations, point)) for spec in plan.inputs]
            addresses = [_SPACING * (memory + 1) for memory in range(count)]
            number, region, _, _, dry = self._bundle.dry_run(self._position, plan.target, inputs, addresses)
            if number != self._number or only not in (None, region):
                return False
            registers = registers_at(plan.regions[region].operations, point)
        except (ArithmeticError, Refusal):
            return False
        rows = iter(dry)
        steps = plan.regions[region].steps
        launches = [[tuple([next(rows) for _ in choice][-1][1:]) for choice in step] for step in steps]
        self.found.append(Call(region, point, registers, launches, profile))
        return True

    @property
    def has_room(self) -> bool:
        return sum(len(call.launches) for call in self.found) < _MOST_LAUNCHES


def calls_of(bundle: _native.Bundle, function: Function, number: int) -> list[Call]:
    """Those that were timed, or else the example and sizes four times apart. Then one in each region that has none."""
    calls, plan = _Calls(bundle, function, number), function.plans[number]
    for at, region in enumerate(plan.regions):
        for profile in itertools.takewhile(lambda _: calls.has_room, region.profiles):
            calls.add(profile.point, profile, at)
    whole = [(dimension.least, dimension.most) for dimension in plan.dimensions]
    ladder = [_near(plan, whole, [size] * len(whole)) for size in _LADDER]
    is_timed = any(len(region.profiles) > 1 for region in plan.regions)
    for point in [plan.example] * bool(plan.example) + ([] if is_timed else ladder):
        if calls.has_room and all(call.point != point for call in calls.found):
            calls.add(point)
    for at, region in enumerate(plan.regions):
        if not region.rejection and all(call.region != at for call in calls.found):
            any(calls.add(point, only=at) for point in dict.fromkeys(_guesses(plan, region.bounds)))
    return sorted(calls.found, key=lambda call: call.point)
