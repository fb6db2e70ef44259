"""Follows a tensor's rows through the views that leave them as they are."""

from typing import Any

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.export.nodes import aten
from drydock.plan.rewrites.editing import value_of

_RESHAPES = {
    *(aten.view.default, aten._unsafe_view.default, aten.expand.default, aten.alias.default, aten.detach.default),
    *(aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.select.int, aten.slice.Tensor),
    aten.clone.default,
}


def has_same_rows(one: Any, other: Any) -> bool:
    one, other = value_of(one), value_of(other)
    is_alike = one.dim() and other.dim() and statically_known_true(one.shape[-1] == other.shape[-1])
    return bool(is_alike and statically_known_true(one.numel() == other.numel()))


def _is_reshape(node: Node) -> bool:
    return node.target in _RESHAPES and has_same_rows(node, node.args[0])


def reshaped_from(node: Node) -> Node:
    while _is_reshape(node):
        node = node.all_input_nodes[0]
    return node


def only_use(node: Node) -> tuple[Node, Node] | None:
    """The one node that reads these rows, and the view of them that it is given."""
    while len(users := [one for one in node.users if one.target is not aten.sym_size.int]) == 1:
        if not _is_reshape(user := users[0]):
            return user, node
        node = user
    return None
