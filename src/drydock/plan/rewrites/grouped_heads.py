"""Lets attention read its operands from before they were copied, and write its result as the copy after it would.

One such copy repeats each head of a cache for the query heads that share it.
"""

from typing import Any

from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.export.nodes import aten, base_of
from drydock.plan.operators import tiling
from drydock.plan.operators.attention import ATTENTION
from drydock.plan.rewrites.attention_nodes import Attention, attentions, change
from drydock.plan.rewrites.editing import (
    Writes,
    add,
    are_equal,
    detach_sizes,
    is_packed,
    quotient,
    readers,
    reshaped,
    value_of,
)

_VECTOR = 8  # elements


def _source_axes(copy: Any, source: Any) -> list[tuple[Any, Any, Any]]:
    """Each has a size, a stride in the copy and one in its source. Neighbours that run on in both become one."""
    axes: list[tuple[Any, Any, Any]] = []
    for size, here, there in zip(copy.shape, copy.stride(), source.stride(), strict=True):
        if tiling.is_one(size):
            continue
        runs_on = axes and are_equal(axes[-1][1:], (here * size, there * size))
        axes.append((axes.pop()[0] * size if runs_on else size, here, there))
    return axes


def _in_source(view: Any, axes: list[tuple[Any, Any, Any]], shape: list[Any], strides: list[Any]) -> list[Any] | None:
    """The strides and the offset of a view of the copy within the source, if no step of it carries between axes."""
    reaches, found = [0] * len(axes), []
    for count, step in [*zip(shape, strides, strict=True), (2, view.storage_offset())]:
        if tiling.is_one(count) or are_equal([step], [0]):
            found.append(0)
            continue
        for at, (size, here, there) in enumerate(axes):
            steps = quotient(step, here)
            if steps is not None and statically_known_true(reaches[at] + steps * (count - 1) < size):
                reaches[at] += steps * (count - 1)
                found.append(steps * there)
                break
        else:
            return None
    return found


def _before_copy(place: Node, operand: Node, writes: Writes, may_group: bool) -> Node | None:
    copy, view = base_of(operand), value_of(operand)
    if copy.target is not aten.clone.default or writes.ever(copy) or writes.between(copy.args[0], copy, place):  # type: ignore[arg-type]
        return None
    source, base = value_of(copy.args[0]), base_of(copy.all_input_nodes[0])
    if not view.dtype == source.dtype == value_of(base).dtype or tiling.lower_bound(source.numel()) < 1:
        return None
    axes, shape, strides = _source_axes(value_of(copy), source), list(view.shape), list(view.stride())
    for at, (size, here, there) in enumerate(axes if may_group else ()):
        if are_equal((here, there), (strides[1], 0)) and isinstance(size, int) and shape[1] % size == 0:
            shape[1], strides[1] = shape[1] // size, strides[1] * size
            del axes[at]  # heads that start within a group do not form whole ones
            break
    if not (found := _in_source(view, axes, shape, strides)):
        return None
    *steps, step, offset = *found[:4], found[4] + source.storage_offset()
    if not tiling.is_one(step) or tiling.divisor(*steps, offset) < min(_VECTOR, tiling.divisor(shape[3])):
        return None
    return add(place, aten.as_strided.default, base, shape, [*steps, 1], offset)


def _uncopied(place: Node, operand: Node, writes: Writes, may_group: bool) -> Node:
    while found := _before_copy(place, operand, writes, may_group):
        operand = found
    is_repeated = may_group and value_of(operand).shape[1] > 1 and are_equal([value_of(operand).stride(1)], [0])
    return add(place, aten.slice.Tensor, operand, 1, 0, 1) if is_repeated else operand


def _write_in_place_of_copy(node: Node, attention: Attention, writes: Writes) -> None:
    """Where the result's only use is a packed copy of it with its axes in another order."""
    views = [node]
    while len(users := readers(views[-1])) == 1 and base_of(users[0]) is node:
        views += users
    if len(users) != 1 or (copy := users[0]).target is not aten.clone.default or not is_packed(copy):
        return
    result, source = value_of(node), value_of(views[-1])
    axes = list(zip(result.shape, result.stride(), strict=True))
    order = [axis for axis in range(3) if tiling.is_one(result.shape[axis])]
    for pair in zip(source.shape, source.stride(), strict=True):
        order += [axis for axis in range(4) if axis not in order and are_equal(axes[axis], pair)][:1]
    if len(order) == 4 and order[3] == 3 and are_equal([source.numel()], [result.numel()]) and not writes.ever(node):
        made = add(node, aten.permute.default, add(node, ATTENTION, *attention._replace(order=order)), order)
        # The copy stays as a node, since what follows may write it. Inductor drops a copy that changes nothing.
        copy.replace_input_with(views[-1], reshaped(node, made, source.shape))
        for view in views:
            detach_sizes(view)


def read_heads_in_place(module: GraphModule) -> None:
    writes = Writes(module.graph)
    for node, attention in attentions(module.graph):
        has_heads = all(isinstance(value_of(one).shape[1], int) for one in attention[:3])
        query = _uncopied(node, attention.query, writes, False)
        key, value = (_uncopied(node, one, writes, has_heads) for one in (attention.key, attention.value))
        if not are_equal(value_of(key).shape[1:2], value_of(value).shape[1:2]):
            key, value = attention.key, attention.value
        change(node, attention := attention._replace(query=query, key=key, value=value))
        _write_in_place_of_copy(node, attention, writes)
