"""The sizes at which a function is called, and inputs of those sizes that are as valid as the example's."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from drydock.schema.errors import Refusal
from drydock.schema.expressions import float_bits, float_of
from drydock.schema.function import MAX_RANK, ValueKind
from drydock.serve.models.layouts import laid_out, span
from drydock.serve.models.stored import Layout, PlannedCall, StoredFunction, inputs_at

Bounds = Sequence[tuple[int, int]]
_TRIES = 64  # for each size that is sought


def sizes_text(call: PlannedCall) -> str:
    shown = (
        f"{dimension.name}={f'{float_of(value):g}' if _is_float(call, dimension.input) else value}"
        for dimension, value in zip(call.plan.dimensions, call.point, strict=True)
    )
    return " ".join(shown) or "its one size"


def _is_float(call: PlannedCall, index: int) -> bool:
    return call.plan.inputs[index].kind == ValueKind.FLOAT


class Sizes:
    """`calls` are at the example, at the smallest, an odd and a large size, and in each region that those miss."""

    def __init__(
        self, stored: StoredFunction, example: PlannedCall, affords: Callable[[PlannedCall, PlannedCall], bool]
    ) -> None:
        self._stored, self._example, self._affords = stored, example, affords
        self._random = random.Random(0)
        self.calls = [example]
        self.missed: list[Bounds] = []  # the regions in which no size was found that is small enough
        whole = [(dimension.least, dimension.most) for dimension in example.plan.dimensions]
        if not whole:
            return
        for points in (self._small(whole), self._odd(whole), self._large(whole)):
            self._add_first(points)
        for number, region in enumerate(example.plan.regions):
            if not region.rejection and all(call.region != number for call in self.calls):
                ways = (self._odd(region.bounds), self._large(region.bounds), self._small(region.bounds))
                self.missed += [] if any(self._add_first(points, number) for points in ways) else [region.bounds]

    def add_ladder(self) -> None:
        """Sizes that are four times apart, along each dimension by itself and along all at once."""
        dimensions, example = self._example.plan.dimensions, self._example.point
        for moving in (*({index} for index in range(len(dimensions))), set(range(len(dimensions)))):
            for size in (4**power for power in range(8)):
                sizes = [max(one.least, min(size, one.most)) for one in dimensions]
                self._add_first(iter([[(sizes if at in moving else example)[at] for at in range(len(sizes))]]))

    def _small(self, bounds: Bounds) -> Iterator[list[int]]:
        for extra in itertools.count():
            yield [min(max(least, 1) + self._random.randint(0, extra), most) for least, most in bounds]

    def _odd(self, bounds: Bounds) -> Iterator[list[int]]:
        """Past the example, so that a size which was taken for a constant leaves something out."""
        for shrink in itertools.count():
            sizes = [size * 9 // 8 + 2 + 2 * index for index, size in enumerate(self._example.point)]
            sizes = [((size >> shrink // 4) + shrink % 4 * 2) | 1 for size in sizes]
            yield [max(least, min(size, (most - 1) | 1)) for size, (least, most) in zip(sizes, bounds, strict=True)]

    def _large(self, bounds: Bounds) -> Iterator[list[int]]:
        pairs = zip(self._example.point, bounds, strict=True)
        sizes = [min(most, max(64 * size, 4096, least)) for size, (least, most) in pairs]
        while True:
            yield sizes
            sizes = [max(size * 3 // 4, least) for size, (least, _) in zip(sizes, bounds, strict=True)]

    def _completed(self, point: list[int]) -> list[int]:
        """A float is changed a little, to show that it is no constant. A stride grows to hold the axes within it."""
        example, point = self._example, list(point)
        dimensions = list(enumerate(example.plan.dimensions))
        for index, dimension in dimensions:
            if _is_float(example, dimension.input):
                point[index] = float_bits(float_of(example.point[index]) * 7 / 8)
        for index, dimension in dimensions:
            if dimension.axis >= MAX_RANK:
                old: Any = inputs_at(example.plan, example.point)[dimension.input]
                new: Any = inputs_at(example.plan, point)[dimension.input]
                inner = [axis for axis, stride in enumerate(old.strides) if stride < example.point[index]]
                reach = span([new.shape[axis] for axis in inner], [new.strides[axis] for axis in inner])
                point[index] = max(example.point[index], reach + 16 - reach % 16)
        return point

    def _add_first(self, points: Iterator[list[int]], region: int | None = None) -> bool:
        for point in dict.fromkeys(map(tuple, itertools.islice(points, _TRIES))):
            try:
                call = self._stored.evaluate(inputs_at(self._example.plan, self._completed(list(point))))
            except Refusal:
                continue
            if call.plan is self._example.plan and region in (None, call.region) and self._affords(call, self._example):
                self.calls += [call] if all(call.point != other.point for other in self.calls) else []
                return True
        return False


def _resized(tensor: torch.Tensor, axis: int, size: int, continues: bool) -> torch.Tensor:
    """New slices are drawn from the old, alike for all inputs. A repeating order would hide a wrong stride."""
    have = tensor.shape[axis]
    if size <= have:
        return tensor.narrow(axis, 0, size)
    if not have:
        return tensor.new_zeros((*tensor.shape[:axis], size, *tensor.shape[axis + 1 :]))
    generator = torch.Generator().manual_seed(have)
    extra = tensor.index_select(axis, torch.randint(have, (size - have,), generator=generator, device="cpu"))
    if tensor.is_floating_point() and not tensor.double().frac().eq(0).all():
        extra = extra.double() * (1 - torch.rand(extra.shape, generator=generator, device="cpu") / 4)  # against ties
    elif continues and have > 2 and tensor.dtype in (torch.int32, torch.int64):
        steps = tensor.diff(dim=axis)
        if steps.min() > 0 and steps.min() == steps.max():  # positions, which must stay distinct
            counts = torch.arange(1, size - have + 1, device="cpu").view(-1, *[1] * (tensor.dim() - axis - 1))
            extra = tensor.narrow(axis, have - 1, 1) + counts * steps.max()
    return torch.cat([tensor, extra.to(tensor.dtype)], axis)


def inputs_for(call: PlannedCall, example: Sequence[Any], continues: bool = True) -> list[Any]:
    """With `continues`, integers that rise in equal steps go on doing so."""
    inputs: list[Any] = inputs_at(call.plan, call.point)
    for index, layout in enumerate(inputs):
        if isinstance(layout, Layout):
            tensor = example[index].detach().cpu()
            for axis, size in enumerate(layout.shape):
                tensor = _resized(tensor, axis, size, continues)
            inputs[index] = laid_out(tensor, layout.strides)
    return inputs
