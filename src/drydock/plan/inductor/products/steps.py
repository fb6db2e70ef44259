"""The steps that run a group of products: one for each range of rows that needs other tiles."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._inductor.runtime.triton_compat import Config
from torch._inductor.virtualized import V

from drydock.plan import ir
from drydock.plan.inductor.kernels import Generated, Kernels
from drydock.plan.inductor.products.joining import joined, own_name
from drydock.plan.inductor.products.template import TILES, Product
from drydock.plan.inductor.products.tiles import Sizes, Tile, processors, tiles_for
from drydock.plan.kernels.tiles import descriptor_of
from drydock.plan.passes.switches import is_on
from drydock.plan.tracer.side_table import Placed
from drydock.schema.expressions import Expression, add, all_of, apply, multiply
from drydock.schema.function import Opcode, ValueKind
from drydock.schema.torch_releases import is_at_least

_RANGE_ENDS = (32, 128, 512, 2048)
_LEAST_WEIGHTS = 1 << 18  # with fewer, a product is not worth a second binary
_MOST_PREFETCHED = 8 << 20  # bytes
_LINE = 128  # bytes that one prefetch brings


@dataclass(frozen=True)
class Member:
    kernel: Generated
    values: dict[str, Any]  # of the arguments that no config changes
    product: Product


@dataclass(frozen=True)
class Choice:
    config: Any
    values: dict[str, Any]
    grid: Expression


def _hint(size: Any) -> int:
    sizes = V.graph.sizevars
    return int(sizes.optimization_hint(size) if is_at_least((2, 11)) else sizes.size_hint(size))


def _blocks(size: Expression, block: int) -> Expression:
    return apply(Opcode.FLOOR_DIVIDE, add(size, block - 1), block)


class ProductSteps:
    def __init__(self, members: Sequence[Member], schedule: Any, expression: Any, kernels: Kernels) -> None:
        """`expression` translates one of Inductor's sizes."""
        self._expression = expression
        self._members, self._schedule, self._first = members, schedule, members[0].product
        *batch, self._rows, _ = self._first.get_size()
        self._batch, self._itemsize = math.prod(batch), self._first.left.get_dtype().itemsize
        self._inner = self._first.right.get_size()[-2] // self._first.parts
        self._columns = [one.product.get_size()[-1] for one in members]
        parts = [one.kernel for one in members]
        self._kernel = joined(parts, self._columns, kernels) if parts[1:] else parts[0]

    def _sizes(self, rows: int) -> Sizes:
        return Sizes(_hint(self._batch), rows, list(map(_hint, self._columns)), _hint(self._inner))

    def _tiles(self, rows: int) -> list[Tile]:
        is_gathered = bool(self._first.axes and self._first.left.get_size()[1] % 8)
        tiles = tiles_for(self._sizes(rows), self._itemsize, self._first.is_ieee, is_gathered)
        # A part of a sum must end where a block does.
        if self._first.parts > 1:
            tiles = [tile._replace(inner=math.gcd(tile.inner, _hint(self._inner))) for tile in tiles]
        return list(dict.fromkeys(tiles))

    def _ranges(self) -> list[tuple[int, int]]:
        """The most rows of each, or 0 for the last, and the count that its tiles are chosen for."""
        example, bounds = _hint(self._rows), V.graph.sizevars.shape_env.bound_sympy(self._rows)
        weights = _hint(sum(self._columns) * self._inner)
        if weights < _LEAST_WEIGHTS or not is_on("ranged_tiles"):
            return [(0, example)]
        ends = [end for end in _RANGE_ENDS if bounds.lower <= end < bounds.upper]
        limits = [0, *ends, int(min(bounds.upper, max(example, 4 * _RANGE_ENDS[-1])))]
        counts = [example if low < example <= high else high for low, high in itertools.pairwise(limits)]
        alike = itertools.groupby(zip([*ends, 0], counts, strict=True), lambda pair: self._tiles(pair[1])[0])
        return [list(pairs)[-1] for _, pairs in alike]

    def _suits_tma(self, operand: Any, packed_axis: int) -> bool:
        """A descriptor takes only aligned rows, and a caller's tensor may lie anywhere."""
        layout, sizes = operand.get_layout(), V.graph.sizevars
        if len(layout.size) != 2 or layout.stride[packed_axis] != 1:
            return False
        pitch, pointer = layout.stride[1 - packed_axis], self._schedule.view(operand).pointer
        is_aligned = sizes.statically_known_multiple_of(pitch, 8) and isinstance(pointer.offset, int)
        is_apart = sizes.statically_known_geq(pitch, layout.size[packed_axis])
        is_own = self._schedule.buffers[pointer.buffer].input is None
        return bool(is_aligned and is_apart and is_own and pointer.offset % 16 == 0)

    @functools.cached_property
    def _uses_tma(self) -> bool:
        has_tma = not torch.version.hip and torch.cuda.get_device_capability() >= (9, 0) and is_on("tma")
        products = [one.product for one in self._members]
        fits = all(one.is_narrow and self._suits_tma(one.left, 1) and self._suits_tma(one.right, 0) for one in products)
        return has_tma and self._itemsize == 2 and not self._first.axes and _hint(self._inner) >= 128 and fits

    def _descriptor(self, operand: Any, order: int, block: tuple[int, int]) -> Placed | None:
        if not self._uses_tma:
            return None
        view = self._schedule.view(operand)
        described = ir.Descriptor(view.pointer, view.shape[::order], view.strides[::order], block, 0, "")
        return Placed(described, descriptor_of(operand.get_dtype(), block))

    @functools.cached_property
    def _may_prefetch(self) -> bool:
        """The kernel takes the right side as one run of memory."""
        views = [self._schedule.view(one.product.right) for one in self._members]
        if torch.version.hip or not all(isinstance(size, int) for view in views for size in view.shape):
            return False
        is_dense = all(view.strides in ((1, view.shape[0]), (view.shape[1], 1)) for view in views)
        are_weights = all(self._schedule.buffers[view.pointer.buffer].tensor is not None for view in views)
        size = sum(math.prod(view.shape) for view in views) * self._itemsize
        return is_dense and are_weights and size <= _MOST_PREFETCHED

    def _choice(self, tile: Tile, rows: int) -> Choice:
        expression = self._expression
        values: dict[str, Any] = {}
        start: Expression = 0
        tall = multiply(expression(self._batch), _blocks(expression(self._rows), tile.rows))
        for number, member in enumerate(self._members):
            own = member.values | {
                "A_tiles": self._descriptor(member.product.left, 1, (tile.rows, tile.inner)),
                "B_tiles": self._descriptor(member.product.right, -1, (tile.columns, tile.inner)),
            }
            if number:
                right = member.product.right
                own |= {"A_tiles": None, "B": Placed(self._schedule.view(right).pointer, right.get_dtype())}
                own["start"] = start if isinstance(start, int) else Placed(ir.Scalar(ValueKind.INT, start), None)
            values |= {own_name(name, number): value for name, value in own.items()}
            start = add(start, multiply(tall, _blocks(expression(self._columns[number]), tile.columns)))
        is_one_wave = self._sizes(rows).programs(tile) <= processors()
        distance = _LINE // self._itemsize if is_one_wave and self._may_prefetch else 0
        return Choice(Config(dict(zip(TILES, (*tile[:3], distance), strict=True)), *tile[3:]), values, start)

    def __iter__(self) -> Iterator[tuple[Generated, list[Choice]]]:
        """Outside its range, a step has no programs."""
        rows, least = self._expression(self._rows), 0
        for most, count in self._ranges():
            tests = [apply(Opcode.LESS, least, rows)] * bool(least) + [apply(Opcode.LESS, rows, most + 1)] * bool(most)
            inside = all_of(tests)
            choices = [
                replace(one, values=one.values | {"RANGE": most}, grid=multiply(inside, one.grid))
                for one in (self._choice(tile, count) for tile in self._tiles(count))
            ]
            yield replace(self._kernel, configs=[one.config for one in choices]), choices
            least = most
