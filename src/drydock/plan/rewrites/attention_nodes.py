"""Finds attention in the traced graph, and gives it the one form that rewrites change."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from drydock.plan.export.nodes import aten
from drydock.plan.operators.attention import ATTENTION, has_kernel
from drydock.plan.rewrites.editing import are_equal, value_of

_TORCHS = aten.scaled_dot_product_attention.default
PACKED, HEADS_INSIDE = [0, 1, 2, 3], [0, 2, 1, 3]


class Attention(NamedTuple):
    """The arguments of `ATTENTION`."""

    query: Node
    key: Node
    value: Node
    mask: Node | None
    is_causal: bool
    scale: float | None
    cap: float | None
    blind_is_nan: bool
    order: list[int]


def _from_torchs(node: Node) -> Attention | None:
    given: dict[str, Any] = dict(zip((one.name for one in _TORCHS._schema.arguments), node.args, strict=False))
    given |= node.kwargs
    operands = [given[name] for name in ("query", "key", "value")]
    (query, key, value), result = map(value_of, operands), value_of(node)
    is_plain = query.dim() == key.dim() == value.dim() == 4 and are_equal(query.shape[:3], result.shape[:3])
    if not is_plain or not has_kernel(query, value) or given.get("dropout_p") or isinstance(given.get("scale"), Node):
        return None
    order = PACKED if statically_known_true(result.stride(1) >= result.stride(2) * result.shape[2]) else HEADS_INSIDE
    options = given.get("attn_mask"), given.get("is_causal", False), given.get("scale")
    return Attention(operands[0], operands[1], operands[2], *options, None, False, order)


def attentions(graph: Graph) -> Iterator[tuple[Node, Attention]]:
    for node in [node for node in graph.nodes if node.target in (_TORCHS, ATTENTION)]:
        arguments: Any = node.args
        if found := Attention(*arguments) if node.target is ATTENTION else _from_torchs(node):
            yield node, found


def change(node: Node, attention: Attention) -> None:
    """For a change that leaves the result and its layout as they are."""
    node.target, node.args, node.kwargs = ATTENTION, tuple(attention), {}
