"""What rewrites of the traced graph share: adding and replacing nodes, and knowing what is written in place."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves, tree_map_only

from drydock.plan.export.nodes import STEP, aten, base_of, known_size, number_of_size

SIZE_READERS = (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default, aten.sym_storage_offset.default)


def value_of(node: Any) -> Any:
    return node.meta["val"]


def are_equal(ones: Any, others: Any) -> bool:
    """Of two sequences of sizes. It adds no guard."""
    return len(ones) == len(others) and all(map(statically_known_true, map(operator.eq, ones, others)))


def quotient(size: Any, divisor: Any) -> Any:
    """None, unless it is always whole."""
    return size // divisor if statically_known_true(size // divisor * divisor == size) else None


def readers(node: Node) -> list[Node]:
    """The users that need the tensor's elements."""
    return [user for user in node.users if user.target not in SIZE_READERS]


def _computed(target: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(Node, value_of, (args, kwargs))
    return target(*args, **kwargs)


def add(place: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    """A new node before `place`, with its line. Arguments may be symbolic sizes."""

    def lifted(size: Any) -> Any:
        return int(size) if size.node.expr.is_Integer else add(place, known_size, number_of_size(size))

    args, kwargs = tree_map_only(torch.SymInt, lifted, (args, kwargs))
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    node.meta = {"stack_trace": place.meta.get("stack_trace"), "val": _computed(target, args, kwargs)}
    return node


def is_packed(node: Node) -> bool:
    shape, strides = value_of(node).shape, value_of(node).stride()
    return all(
        are_equal([size], [1]) or are_equal([strides[axis]], [math.prod(shape[axis + 1 :])])
        for axis, size in enumerate(shape)
    )


def reshaped(place: Node, node: Node, shape: Any) -> Node:
    """A packed tensor of this shape. `reshape` would add guards."""
    if not is_packed(node):
        node = add(place, aten.clone.default, node, memory_format=torch.contiguous_format)
    return node if are_equal(value_of(node).shape, shape) else add(place, aten.view.default, node, list(shape))


def detach_sizes(node: Node) -> None:
    """A trace takes a size from any tensor that has it, which would keep this one alive or follow its new layout."""
    for user in [user for user in node.users if user.target in SIZE_READERS]:
        user.replace_all_uses_with(add(user, known_size, number_of_size(value_of(user))))
        node.graph.erase_node(user)


def _with_views(node: Node) -> Iterator[Node]:
    """Each comes after the one that it views."""
    yield node
    for user in readers(node):
        if base_of(user) is base_of(node) or user.target in _SPLITS:
            yield from _with_views(user)


_SPLITS = (aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int)
_STORAGE_READERS = (STEP, aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)


def can_move(node: Node) -> bool:
    """Whether a packed tensor elsewhere in memory could stand for this one."""
    return not any(user.target in _STORAGE_READERS for view in _with_views(node) for user in view.users)


def replace(old: Node, new: Node) -> None:
    """Kernels get their strides and offsets from the values of views, so those are computed again."""
    views = list(_with_views(old))
    for view in views:
        detach_sizes(view)
    old.replace_all_uses_with(new)
    for view in views[1:]:
        view.meta["val"] = _computed(view.target, view.args, view.kwargs)


class Writes:
    """The nodes that write each storage in place."""

    def __init__(self, graph: Graph) -> None:
        self._writers: dict[Node, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for at, argument in enumerate(getattr(getattr(node.target, "_schema", None), "arguments", ())):
                if argument.alias_info and argument.alias_info.is_write:
                    for one in tree_leaves(node.args[at] if at < len(node.args) else node.kwargs.get(argument.name)):
                        self._writers[base_of(one) if isinstance(one, Node) else node].append(node)

    def ever(self, node: Node) -> bool:
        return base_of(node) in self._writers

    def between(self, node: Node, start: Node, end: Node) -> bool:
        return any(start < writer < end for writer in self._writers.get(base_of(node), ()))
