"""Makes a write by index to a part of a tensor, such as one layer of a cache, a write to the tensor itself.

Inductor does that one in place. For the other it would copy the part out and back.
"""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from drydock.plan.export.nodes import ROOT, aten, base_of
from drydock.plan.rewrites.editing import add, are_equal, value_of

_BEYOND = torch.iinfo(torch.int64).max


def _places(view: Node, base: Node) -> list[Any] | None:
    """For each axis of the base: the index that is selected, or a list of the start and the step of what is left."""
    if view is base:
        return [[0, 1] for _ in value_of(base).shape]
    source, *bounds = tuple[Any, ...](view.args)
    if not isinstance(source, Node) or view.kwargs or (places := _places(source, base)) is None:
        return None
    if view.target in (aten.alias.default, aten.index_put_.default, aten.index_copy_.default):
        return places
    if view.target not in (aten.select.int, aten.slice.Tensor) or len(bounds) < 2:
        return None
    axis, first, step = bounds[0], bounds[1], bounds[3] if bounds[3:] else 1
    if not (isinstance(first, int) and first >= 0 and isinstance(step, int)):
        return None
    at = [at for at, place in enumerate(places) if isinstance(place, list)][axis]
    start, before = places[at][0] + first * places[at][1], places[at][1]
    return [*places[:at], start if view.target is aten.select.int else [start, before * step], *places[at + 1 :]]


def _indices(node: Node) -> list[Node | None] | None:
    """One for each axis of the view, if exactly one axis is indexed, or some that are neighbours."""
    view, *rest = tuple[Any, ...](node.args)
    if node.kwargs or not (rank := value_of(view).dim()):
        return None
    if node.target is aten.index_copy_.default:
        given = [None] * (rest[0] % rank) + [rest[1]] if value_of(rest[1]).dim() == 1 else []
    else:
        given = [] if any(rest[2:]) else list(rest[0])
    used = [at for at, one in enumerate(given) if one]
    if not used or used[-1] - used[0] >= len(used) or any(value_of(given[at]).dtype != torch.int64 for at in used):
        return None
    return given + [None] * (rank - len(given))


def _write_base(node: Node, base: Node, places: list[Any], indices: list[Any]) -> None:
    def along(index: Node, after: int) -> Node:
        for _ in range(after):
            index = add(node, aten.unsqueeze.default, index, -1)
        return index

    used = [at for at, one in enumerate(indices) if one]
    rank, shape = max(value_of(indices[at]).dim() for at in used), value_of(node).shape
    if node.target is aten.index_copy_.default:  # it refuses a negative index, where `index_put_` counts from the end
        index = indices[used[0]]
        indices[used[0]] = add(node, aten.masked_fill.Scalar, index, add(node, aten.lt.Scalar, index, 0), _BEYOND)
    device, axes, whole = value_of(base).device, iter(range(len(shape))), []
    for place in places:
        if isinstance(place, int):
            whole.append(add(node, aten.full.default, [], place, dtype=torch.int64, device=device))
        elif indices[axis := next(axes)]:
            whole.append(along(indices[axis], len(shape) - 1 - used[-1]))
        else:
            counted = add(
                node, aten.arange.start_step, place[0], place[0] + place[1] * shape[axis], place[1], device=device
            )
            whole.append(along(counted, len(shape) - 1 - axis + (rank - len(used)) * (axis < used[0])))
    add(node, aten.index_put_.default, base, whole, node.args[3 if node.target is aten.index_copy_.default else 2])
    node.replace_all_uses_with(node.all_input_nodes[0])
    node.graph.erase_node(node)


def write_parts_in_place(module: GraphModule) -> None:
    for node in [
        one for one in module.graph.nodes if one.target in (aten.index_put_.default, aten.index_copy_.default)
    ]:
        base = base_of(node)
        is_kept = base.target is ROOT or base.op == "placeholder"
        if not is_kept or are_equal(value_of(node).shape, value_of(base).shape):
            continue
        if not (places := _places(node, base)) or not (indices := _indices(node)):
            continue
        # An index past the end of a part must still be a fault.
        sizes = [size for size, place in zip(value_of(base).shape, places, strict=True) if isinstance(place, list)]
        if all(are_equal([sizes[axis]], [value_of(node).shape[axis]]) for axis, one in enumerate(indices) if one):
            _write_base(node, base, places, indices)
