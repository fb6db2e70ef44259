"""Recognises the norm of a row, however it is written."""

import operator
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from drydock.plan.export.nodes import aten
from drydock.plan.rewrites.editing import value_of
from drydock.plan.rewrites.rows import has_same_rows, reshaped_from


class Norm(NamedTuple):
    """(x, less its mean for a layer norm) / sqrt(its mean square + epsilon) * (gain + offset) + shift."""

    x: Node
    kind: str
    epsilon: float
    gain: Node | None = None
    offset: float = 0.0
    shift: Node | None = None


def _is_cast(node: Node) -> bool:
    if node.target is not aten._to_copy.default:
        return False
    return bool(value_of(node).is_floating_point() and value_of(node.args[0]).is_floating_point())


def _holds(dtype: torch.dtype, other: torch.dtype) -> bool:
    return dtype == other or dtype.itemsize > other.itemsize


def _before_casts(node: Node, *, exact: bool) -> Node:
    """With `exact`, only before those that lose nothing. A cast to a coarser dtype and back is meant, and stays."""
    dtype = value_of(node).dtype
    while _is_cast(node := reshaped_from(node)):
        source: Any = node.args[0]
        given, made = value_of(source).dtype, value_of(node).dtype
        if not _holds(made, given) and (exact or not _holds(made, dtype)):
            break
        node = source
    return node


def _operands(node: Any, target: Any) -> list[tuple[Any, Any]]:
    """In both orders."""
    is_plain = isinstance(node, Node) and node.target is target and not node.kwargs and len(node.args) == 2
    return [node.args, node.args[::-1]] if is_plain else []


def _plus_number(node: Node) -> tuple[Node, float]:
    for target in (aten.add.Tensor, aten.add.Scalar):
        for tensor, number in _operands(node, target):
            if isinstance(tensor, Node) and isinstance(number, int | float):
                return tensor, float(number)
    return node, 0.0


def _base_of_power(node: Any, exponent: float) -> Node | None:
    if not isinstance(node, Node):
        return None
    is_product = exponent == 2 and node.target is aten.mul.Tensor and node.args[0] is node.args[1]
    is_root = exponent == -0.5 and node.target is aten.rsqrt.default
    is_power = node.target is aten.pow.Tensor_Scalar and node.args[1] == exponent
    return node.all_input_nodes[0] if is_product or is_root or is_power else None


def _root_mean_square(node: Node) -> Norm | None:
    if node.target is operator.getitem and node.args[1] == 0:
        return _whole_operator(node.all_input_nodes[0])
    for x, scale in _operands(node, aten.mul.Tensor):
        if not isinstance(x, Node) or not (variance := _base_of_power(scale, -0.5)):
            continue
        mean, epsilon = _plus_number(variance)
        if mean.target is not aten.mean.dim or mean.kwargs or not (squared := _base_of_power(mean.args[0], 2)):
            continue
        is_of_rows = mean.args[1:] in (([-1], True), ([value_of(squared).dim() - 1], True))
        if is_of_rows and _before_casts(squared, exact=True) is _before_casts(x, exact=True):
            return Norm(_before_casts(x, exact=True), "rms", epsilon)
    return None


def _whole_operator(node: Any) -> Norm | None:
    if node.target is aten.native_layer_norm.default and len(node.args[1]) == 1:
        x, _, gain, shift, epsilon = node.args
        return Norm(_before_casts(x, exact=True), "layer", epsilon, gain, 0.0, shift)
    if node.target is aten._fused_rms_norm.default and len(node.args[1]) == 1 and node.args[3] is not None:
        return Norm(_before_casts(node.args[0], exact=True), "rms", node.args[3], node.args[2])
    return None


def norm_of(row: Node) -> Norm | None:
    """For a tensor of one row. Roundings within the norm are left out, which only lessens its error."""
    node = _before_casts(row, exact=False)
    found = _root_mean_square(node)
    for normed, factor in _operands(node, aten.mul.Tensor) if not found else ():
        if not (isinstance(normed, Node) and isinstance(factor, Node)):
            continue
        inner = _root_mean_square(_before_casts(normed, exact=False))
        if inner and not inner.gain and not inner.shift:
            gain, offset = _plus_number(_before_casts(factor, exact=True))
            found = inner._replace(gain=_before_casts(gain, exact=True), offset=offset)
            break
    parts = [value_of(one) for one in (found.x, found.gain, found.shift) if one] if found else []
    length = value_of(row).numel()
    is_of_row = all(part.is_floating_point() and part.itemsize <= 4 and part.shape[-1:] == (length,) for part in parts)
    return found if is_of_row and all(part.numel() == length for part in parts) else None


def norm_and_skip_of(row: Node) -> tuple[Norm, Node] | None:
    """Where a layer's result gets an RMS norm before it is added to what skipped the layer."""
    for normed, skip in _operands(row, aten.add.Tensor):
        if not all(isinstance(one, Node) and isinstance(value_of(one), torch.Tensor) for one in (normed, skip)):
            continue
        is_alike = (
            has_same_rows(normed, row) and has_same_rows(skip, row) and value_of(skip).dtype == value_of(row).dtype
        )
        if is_alike and value_of(row).itemsize <= 4 and (norm := norm_of(normed)) and norm.kind == "rms":
            return norm, skip
    return None
