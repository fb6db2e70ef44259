"""Gives each product of a few rows to our own kernel, with the norm before it and the gate or residual after it.

Products of the same rows become one launch.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.export.nodes import ROOT, aten, base_of, mark_fused
from drydock.plan.operators import tiling
from drydock.plan.operators.table import upper_bound
from drydock.plan.rewrites.editing import Writes, add, value_of
from drydock.plan.rewrites.norms import Norm, norm_and_skip_of, norm_of
from drydock.plan.rewrites.projection_launch import LONGEST_ROW, MOST_ROWS, PROJECT
from drydock.plan.rewrites.rows import has_same_rows, only_use, reshaped_from

_MOST_JOINED = 3
_ACTIVATIONS = {aten.silu.default: "silu", aten.relu.default: "relu", aten.gelu.default: "gelu"}


@dataclass
class _Launch:
    products: list[Node]
    results: list[Node]  # the nodes that it replaces
    activation: str = ""
    is_gated: bool = False
    residual: Node | None = None


@dataclass
class _Prologue:
    norm: Norm  # its kind is empty if there is none
    first: Norm | None = None  # with `skip`, it makes the row that `norm` is of
    skip: Node | None = None


def _is_projection(node: Node) -> bool:
    if node.target not in (aten.mm.default, aten.addmm.default) or node.kwargs:
        return False
    *bias, x, weight = map(value_of, node.args)
    rows, sizes = x.shape[0], [*weight.shape, *weight.stride()]
    if not all(isinstance(size, int) for size in sizes) or not 0 < weight.numel() < 2**31 - 2**20:
        return False
    is_few = tiling.is_one(rows) or (tiling.lower_bound(rows) >= 1 and upper_bound(rows) <= MOST_ROWS)
    takes_dtype = x.dtype in tiling.HALVES or (x.dtype == torch.float32 and tiling.is_one(rows))
    is_by_rows = weight.stride() == (1, weight.shape[0])
    has_plain_bias = all(
        one.dim() == 1 and one.stride(0) == 1 and statically_known_true(one.numel() == weight.shape[1]) for one in bias
    )
    return is_few and takes_dtype and is_by_rows and has_plain_bias


def _upstream(ends: list[Node], starts: set[Node]) -> set[Node]:
    """The nodes that `ends` are computed from, back to `starts`."""
    found, pending = set[Node](), list(ends)
    while pending:
        if (node := pending.pop()) not in found and isinstance(node.meta.get("val"), torch.Tensor | tuple):
            found.add(node)
            pending += [] if node in starts else node.all_input_nodes
    return found


class _Matcher:
    """Fusing moves reads to another place in the graph, so nothing that they read may ever be written in place."""

    def __init__(self, module: GraphModule) -> None:
        self._writes = Writes(module.graph)
        self._products = [node for node in module.graph.nodes if _is_projection(node)]

    def _is_settled(self, nodes: Any) -> bool:
        return not any(map(self._writes.ever, nodes))

    def _can_move(self, product: Node) -> bool:
        x = product.args[-2]
        assert isinstance(x, Node)
        weights = [one for one in product.all_input_nodes if one is not x]
        reads = [product, *weights, *_upstream([x], {reshaped_from(x)})]
        return all(base_of(one).target is ROOT for one in weights) and self._is_settled(reads)

    def _is_replaceable(self, node: Node, product: Node) -> bool:
        value = value_of(node)
        is_plain = value.dtype == value_of(product).dtype and has_same_rows(node, product)
        strides = [math.prod(value.shape[axis + 1 :]) for axis in range(value.dim())]
        axes = zip(value.shape, value.stride(), strides, strict=True)
        is_dense = all(tiling.is_one(size) or statically_known_true(one == other) for size, one, other in axes)
        return is_plain and is_dense and self._is_settled([node])

    def _other_operand(self, node: Node, target: Any) -> tuple[Node, Node] | None:
        """If the rows' only use is with another tensor of such rows: that use, and the other tensor."""
        user, given = only_use(node) or (node, node)
        if user is node or user.target is not target or user.kwargs or len(user.all_input_nodes) != 2:
            return None
        (other,) = (one for one in user.all_input_nodes if one is not given)
        is_tensor = isinstance(value_of(other), torch.Tensor) and value_of(other).is_floating_point()
        fits = is_tensor and has_same_rows(other, node) and self._is_replaceable(user, node)
        return (user, other) if fits and self._is_settled([other, given]) else None

    def _with_epilogue(self, product: Node, movable: dict[Node, None]) -> _Launch:
        launch, (user, given) = _Launch([product], [product]), only_use(product) or (product, product)
        if user.target in _ACTIVATIONS and self._is_replaceable(user, product) and self._is_settled([given]):
            is_approximate = user.kwargs.get("approximate") == "tanh"
            launch.activation, launch.results = _ACTIVATIONS[user.target] + "_tanh" * is_approximate, [user]
            gate = self._other_operand(user, aten.mul.Tensor)
            other = gate and reshaped_from(gate[1])
            if gate and other in movable and _key(other) == _key(product) and only_use(other) == gate:
                launch.products, launch.results, launch.is_gated = [product, other], [gate[0]], True
        if added := self._other_operand(launch.results[0], aten.add.Tensor):
            launch.results, launch.residual = [added[0]], added[1]
        return launch

    def launches(self) -> Iterator[_Launch]:
        movable = dict.fromkeys(filter(self._can_move, self._products))
        yield from (_Launch([one], [one]) for one in self._products if one not in movable)
        fused = [self._with_epilogue(product, movable) for product in movable]
        factors = {launch.products[1] for launch in fused if launch.is_gated}
        groups: dict[object, list[Node]] = defaultdict(list)
        claimed: set[Node] = set()
        for launch in (launch for launch in fused if launch.products[0] not in factors):
            # Two products that are added to each other cannot both take the sum.
            if launch.results != launch.products and launch.results[0] not in claimed:
                claimed.add(launch.results[0])
                yield launch
            else:
                groups[_key(launch.products[0])] += launch.products
        for group in groups.values():
            for start in range(0, len(group), _MOST_JOINED):
                yield _Launch(group[start : start + _MOST_JOINED], group[start : start + _MOST_JOINED])

    def _can_repeat(self, row: Node, norm: Norm, *others: Node) -> bool:
        return self._is_settled(_upstream([row], {one for one in (norm.x, norm.gain, norm.shift, *others) if one}))

    def prologue(self, launch: _Launch) -> _Prologue:
        x: Any = launch.products[0].args[-2]
        (rows, length), plain = value_of(x).shape, Norm(x, "", 0.0)
        if not tiling.is_one(rows) or length > LONGEST_ROW:
            return _Prologue(plain)
        norm = norm_of(x)
        norm = norm if norm and self._can_repeat(x, norm) else plain
        row = reshaped_from(norm.x)
        found = norm_and_skip_of(row) if self._is_replaceable(row, row) else None
        return _Prologue(norm, *found) if found and self._can_repeat(row, *found) else _Prologue(norm)


def _key(product: Any) -> object:
    return reshaped_from(product.args[-2]), product.target


def _bring_before(place: Node, node: Node) -> None:
    """For the views of a weight, which the trace makes where it is first used."""
    if node > place:
        for source in node.all_input_nodes:
            _bring_before(place, source)
        place.prepend(node)


def _shaped_like(place: Node, rows: Node, model: Node) -> Node:
    return add(place, aten.view.default, rows, list(value_of(model).shape))


def _fuse(launch: _Launch, prologue: _Prologue) -> None:
    place, products = launch.results[0], launch.products
    weights, biases = [one.args[-1] for one in products], [one.args[0] for one in products if len(one.args) == 3]
    for node in (*weights, *biases):
        _bring_before(place, node)  # type: ignore[arg-type]
    norm, first = prologue.norm, prologue.first or Norm(prologue.norm.x, "", 0.0)
    operands = (first.x, weights, biases, prologue.skip, first.gain, norm.gain, norm.shift, launch.residual)
    numbers = (first.epsilon, first.offset, norm.kind, norm.epsilon, norm.offset)
    node = add(place, PROJECT, *operands, *numbers, launch.activation, launch.is_gated)
    mark_fused(node, [*products, *launch.results])
    for at, old in enumerate(launch.results):
        old.replace_all_uses_with(_shaped_like(place, add(place, operator.getitem, node, at), old))
    if prologue.skip:
        row = reshaped_from(norm.x)
        summed = _shaped_like(place, add(place, operator.getitem, node, len(launch.results)), row)
        row.replace_all_uses_with(summed, lambda user: user > summed)


def fuse_projections(module: GraphModule) -> None:
    matcher = _Matcher(module)
    # From the last, so that what a launch reads is still the node that was matched, and is replaced within it later.
    launches = sorted(matcher.launches(), key=lambda launch: launch.results[0], reverse=True)
    for launch, prologue in [(launch, matcher.prologue(launch)) for launch in launches]:
        _fuse(launch, prologue)
