"""Gives attention that a model writes out to our kernel: a product, a scale, a cap, a mask, a softmax and a product."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from drydock.plan.export.nodes import aten
from drydock.plan.operators import tiling
from drydock.plan.operators.attention import ATTENTION, has_kernel
from drydock.plan.rewrites.attention_nodes import PACKED, Attention
from drydock.plan.rewrites.editing import Writes, add, are_equal, detach_sizes, readers, replace, reshaped, value_of

_COPIES = ("view", "_unsafe_view", "expand", "clone", "alias", "detach", "_to_copy")
_SWAMPING = -1e30  # adding a score to this, or less, changes nothing


def _name(node: Node) -> str:
    """No one else reads a link of the chain, so an operator in place is as good as the plain one."""
    return getattr(node.target, "_opname", "").rstrip("_") if getattr(node.target, "namespace", "") == "aten" else ""


def _factor(node: Node) -> float | None:
    number: Any = node.args[-1]
    if _name(node) not in ("mul", "div") or node.kwargs or not isinstance(number, int | float) or not number:
        return None
    return (number if _name(node) == "mul" else 1 / number) if math.isfinite(number) else None


def _is_mask(node: Node) -> bool:
    if _name(node) == "masked_fill":
        return isinstance(node.args[2], int | float) and node.args[2] <= _SWAMPING
    return (
        _name(node) == "add"
        and not node.kwargs
        and isinstance(getattr(node.args[1], "meta", {}).get("val"), torch.Tensor)
    )


def _chain(first: Node) -> list[Node]:
    """From one product to the next, where each node is the next one's first operand and has no other use."""
    chain, scores = [first], value_of(first)
    while (
        len(users := readers(chain[-1])) == 1 and users[0].args[0] is chain[-1] and chain[-1] not in users[0].args[1:]
    ):
        chain.append(node := users[0])
        if node.target is aten.bmm.default:
            return chain if are_equal(value_of(chain[-2]).shape, scores.shape) else []
        value = node.meta.get("val")
        if (
            "out" in node.kwargs
            or not isinstance(value, torch.Tensor)
            or value.dtype not in (scores.dtype, torch.float32)
        ):
            break
        if not are_equal((value.numel(), *value.shape[-2:]), (scores.numel(), *scores.shape[-2:])):
            break
    return []


@dataclass
class _Arithmetic:
    scale: float
    cap: float | None
    masking: Node | None


def _arithmetic(links: list[Node]) -> _Arithmetic | None:
    steps = [node for node in links if _name(node) not in _COPIES]
    if not steps or (softmax := steps.pop()).target is not aten._softmax.default:
        return None
    if softmax.args[1] not in (-1, value_of(softmax).dim() - 1):
        return None
    masking = steps.pop() if steps and _is_mask(steps[-1]) else None
    factors = [1.0]
    for node in steps:
        if _name(node) == "tanh" and len(factors) == 1:
            factors.append(1.0)
        elif factor := _factor(node):
            factors[-1] *= factor
        else:
            return None
    return _Arithmetic(factors[0], factors[1] if factors[1:] else None, masking)


def _mask(masking: Node) -> Node:
    given: Any = masking.args[1]
    if _name(masking) == "add":
        return masking.all_input_nodes[1]
    if masking.args[2] == -math.inf:
        return add(masking, aten.logical_not.default, given)
    zeros = add(masking, aten.zeros_like.default, given, dtype=value_of(masking).dtype)
    return add(masking, aten.masked_fill.Scalar, zeros, given, masking.args[2])


def _fuse(chain: list[Node], writes: Writes) -> None:
    first, *links, last = chain
    if not (arithmetic := _arithmetic(links)):
        return
    operands: list[Any] = [*first.args, last.args[1]]
    (query, key, value), masking = map(value_of, operands), arithmetic.masking
    # The mask broadcasts against the scores as they are shaped where it is applied.
    outer = value_of(masking or max(chain[:-1], key=lambda node: value_of(node).dim())).shape[:-2]
    if len(outer) > 2 or query.dtype != value.dtype or not query.is_floating_point():
        return
    if not has_kernel(query, value) or tiling.lower_bound(key.numel() * query.numel()) < 1:
        return
    reads = [(one, first) for one in first.all_input_nodes] + ([(masking.args[1], masking)] if masking else [])
    if any(writes.between(one, place, last) for one, place in reads):  # type: ignore[arg-type]
        return
    if masking and _name(masking) == "add" and value_of(masking.args[1]).dtype not in (query.dtype, torch.float32):
        return
    heads = [add(last, aten.view.default, one, [*(1, 1, *outer)[-2:], *value_of(one).shape[1:]]) for one in operands]
    heads[1] = add(last, aten.transpose.int, heads[1], 2, 3)
    options = masking and _mask(masking), False, arithmetic.scale, arithmetic.cap, True, PACKED
    result = add(last, ATTENTION, *Attention(heads[0], heads[1], heads[2], *options))
    replace(last, reshaped(last, result, value_of(last).shape))
    for node in reversed(chain):
        detach_sizes(node)
        node.graph.erase_node(node)


def fuse_attention(module: GraphModule) -> None:
    for first in module.graph.find_nodes(op="call_function", target=aten.bmm.default):
        if (chain := _chain(first)) and any(node.target is aten._softmax.default for node in chain):
            _fuse(chain, Writes(module.graph))
