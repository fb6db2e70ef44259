"""Moves a slice up through products, norms and pointwise arithmetic, so that rows which nobody reads are not computed.

Prefill then computes logits only for the token that it returns.
"""

import math
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_map_only

from drydock.plan.export.nodes import aten
from drydock.plan.operators import tiling
from drydock.plan.rewrites.editing import (
    Writes,
    add,
    can_move,
    detach_sizes,
    quotient,
    readers,
    replace,
    reshaped,
    value_of,
)

_PRODUCTS = (aten.mm.default, aten.addmm.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default, aten.squeeze.dim)
_COPIES = (aten._to_copy.default, aten.clone.default, aten.alias.default, aten.detach.default)
_NORMS = (aten.native_layer_norm.default, aten._fused_rms_norm.default)
_OVER_AXES = (
    *(aten.mean.dim, aten.sum.dim_IntList, aten.amax.default, aten.var.correction),
    *(aten._softmax.default, aten._log_softmax.default),
)


@dataclass(frozen=True)
class _Cut:
    """A select or a slice of an axis of `size` elements, which leaves `length` of them."""

    target: Any
    text: str  # sizes are compared as text, which adds no guard
    bounds: tuple[Any, ...] = field(compare=False)
    size: Any = field(compare=False)
    length: Any = field(compare=False)


@dataclass(frozen=True)
class _Rows:
    """What is needed of a tensor. The axis may hold others, flattened with the one that is cut: `inner` follow it."""

    cut: _Cut
    axis: int
    inner: Any = field(compare=False)
    text: str = ""

    def at(self, axis: int) -> "_Rows":
        return _Rows(self.cut, axis, self.inner, self.text)

    def shape(self, whole: Any) -> list[Any]:
        return [*whole[: self.axis], whole[self.axis] // self.cut.size * self.cut.length, *whole[self.axis + 1 :]]


def _shape(node: Any) -> Any:
    value = node.meta.get("val")
    return getattr(value[0] if node.target in _NORMS else value, "shape", ())


def _taken_by(node: Node) -> _Rows | None:
    if node.target not in (aten.select.int, aten.slice.Tensor) or len(node.args) < 3 or node.kwargs:
        return None
    whole, (axis, *bounds) = _shape(node.args[0]), tree_map_only(Node, value_of, node.args[1:])
    size, length = whole[axis], 1 if node.target is aten.select.int else _shape(node)[axis]
    if tiling.lower_bound(math.prod(_shape(node))) < 1 or not statically_known_true(length < size):
        return None
    return _Rows(_Cut(node.target, f"{bounds} of {size}", tuple(bounds), size, length), axis % len(whole), 1, "1")


def _through_reshape(node: Node, rows: _Rows) -> dict[int, _Rows] | None:
    stride, whole = rows.inner * math.prod(_shape(node)[rows.axis + 1 :]), _shape(node.args[0])
    for axis, size in enumerate(whole):
        inner = quotient(stride, math.prod(whole[axis + 1 :]))
        if inner is not None and quotient(size, inner * rows.cut.size) is not None:
            return {0: _Rows(rows.cut, axis, inner, str(inner))}
    return None


def _needs(node: Node, rows: _Rows) -> dict[int, _Rows] | None:
    """The rows that give these, by argument. Other arguments are needed whole. None if the operator mixes rows."""
    target, args = node.target, tuple[Any, ...](node.args)
    from_end = len(_shape(node)) - rows.axis

    def broadcast(places: Any) -> dict[int, _Rows]:
        shapes = {at: _shape(args[at]) for at in places if isinstance(args[at], Node)}
        spanning = (
            at for at, shape in shapes.items() if len(shape) >= from_end and not tiling.is_one(shape[-from_end])
        )
        return {at: rows.at(len(shapes[at]) - from_end) for at in spanning}

    if any(isinstance(one, Node) for one in node.kwargs.values()):
        return None
    if target in _RESHAPES:
        return _through_reshape(node, rows)
    if target in _PRODUCTS:
        return {**broadcast(range(len(args) - 2)), len(args) - 2: rows} if rows.axis == 0 else None
    if target is operator.getitem:
        return {0: rows} if args[0].target in _NORMS and args[1] == 0 else None
    if target in _NORMS:
        return {0: rows} if from_end > len(args[1]) else None
    if target in _OVER_AXES:
        axes = args[1:2] if args[1:] and isinstance(args[1], int) else args[1] if args[1:] else None
        return {0: rows} if axes and all(rows.axis < axis % len(_shape(args[0])) for axis in axes) else None
    tags = getattr(target, "tags", ())
    is_pointwise = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
    return broadcast(range(len(args))) if is_pointwise or target in _COPIES else None


def _cut_out(place: Node, node: Node, rows: _Rows) -> Node:
    whole, cut = list(_shape(node)), rows.cut
    whole[rows.axis : rows.axis + 1] = whole[rows.axis] // (cut.size * rows.inner), cut.size, rows.inner
    taken = add(place, cut.target, add(place, aten.view.default, node, whole), rows.axis + 1, *cut.bounds)
    return reshaped(place, taken, rows.shape(_shape(node)))


def _find(module: GraphModule) -> tuple[dict[Node, _Rows], dict[Node, dict[int, _Rows]]]:
    """The nodes of which only some rows are read, and what they and the slices need of their arguments."""
    writes = Writes(module.graph)
    wanted: dict[Node, _Rows] = {}
    needs: dict[Node, dict[int, _Rows]] = {}
    for node in reversed(module.graph.nodes):
        users = readers(node)
        asked = {
            needs[user].get(at) for user in users if user in needs for at, one in enumerate(user.args) if one is node
        }
        is_partly_read = len(asked) == 1 and all(user in needs for user in users)
        if is_partly_read and (rows := asked.pop()) and not writes.ever(node) and (found := _needs(node, rows)):
            wanted[node], needs[node] = rows, found
        elif (rows := _taken_by(node)) and not writes.ever(node) and can_move(node):
            needs[node] = {0: rows}
    return wanted, needs


def drop_dead_rows(module: GraphModule) -> None:
    wanted, needs = _find(module)
    # Inductor computes no dead row of other arithmetic anyway.
    cuts = {rows.cut for node, rows in wanted.items() if node.target in _PRODUCTS}
    narrow: dict[Any, Node] = {}
    for node in reversed(needs):
        args: list[Any] = list(node.args)
        if node in wanted and wanted[node].cut in cuts:
            for at, rows in needs[node].items():
                args[at] = narrow.get(args[at]) or _cut_out(node, args[at], rows)
            if node.target in _RESHAPES:
                narrow[node] = reshaped(node, args[0], wanted[node].shape(_shape(node)))
            else:
                narrow[node] = add(node, node.target, *args, **node.kwargs)
            detach_sizes(node)
        elif node not in wanted and args[0] in narrow:
            replace(node, reshaped(node, narrow[args[0]], _shape(node)))
