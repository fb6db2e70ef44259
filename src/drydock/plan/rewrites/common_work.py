"""Computes once what a model computes again and again, as each layer does with its mask and its positions."""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_flatten, tree_leaves

from drydock.plan.export.nodes import aten, base_of
from drydock.plan.operators import tiling
from drydock.plan.rewrites.editing import add, are_equal, value_of

_UNSET = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")


def _is_pure(node: Node) -> bool:
    target: Any = node.target
    if not isinstance(target, torch._ops.OpOverload) or target.namespace not in ("aten", "prims"):
        return False
    is_unique = target._opname in _UNSET or torch.Tag.nondeterministic_seeded in target.tags
    return not is_unique and not node.is_impure() and isinstance(node.meta.get("val"), torch.Tensor)


def _key(node: Node) -> object:
    """Numbers are compared as text, in which 1, 1.0 and True differ, and equal symbolic sizes do not."""

    def leaf_key(leaf: Any) -> object:
        value = leaf.meta.get("val") if isinstance(leaf, Node) else leaf
        return leaf if isinstance(leaf, Node) and not isinstance(value, torch.SymInt) else repr(value)

    value = value_of(node)
    # A copy takes only its layout from the tensor that it overwrites.
    leaves, tree = tree_flatten((node.args[node.target is aten.copy.default :], dict(node.kwargs)))
    return node.target, str(tree), *map(leaf_key, leaves), value.dtype, str((value.shape, value.stride()))


def _own_memories(module: GraphModule) -> set[Node]:
    """Two results must not become one tensor, and nor must two that kernels write."""
    nodes = list(module.graph.output_node().all_input_nodes)
    for step in module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.auto_functionalized_v2):
        nodes += tree_leaves(step.kwargs["_all_bases"])
    return set(map(base_of, nodes))


def _multiply_outer_products(module: GraphModule) -> None:
    """Rotary angles are such a product. As pointwise arithmetic, it needs no launch of its own."""
    for node in [node for node in module.graph.nodes if node.target in (aten.mm.default, aten.bmm.default)]:
        if tiling.is_one(value_of(node.args[0]).shape[-1]):
            product = add(node, aten.mul.Tensor, *node.args)
            if not are_equal(value_of(product).stride(), value_of(node).stride()):
                product = add(node, aten.clone.default, product, memory_format=torch.contiguous_format)
            node.replace_all_uses_with(product)


def share_common_work(module: GraphModule) -> None:
    _multiply_outer_products(module)
    own = _own_memories(module)
    firsts: dict[object, Node] = {}
    for node in list(module.graph.nodes):
        if _is_pure(node) and node not in own and (first := firsts.setdefault(_key(node), node)) is not node:
            node.replace_all_uses_with(first)
            module.graph.erase_node(node)
