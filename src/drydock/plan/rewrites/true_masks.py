"""Drops a mask of attention that hides nothing, whatever the inputs are."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from drydock.plan.export.nodes import aten, base_of
from drydock.plan.rewrites.attention_nodes import attentions, change
from drydock.plan.rewrites.editing import Writes, value_of

_ONES = (aten.ones.default, aten.new_ones.default, aten.ones_like.default)
_ZEROS = (aten.zeros.default, aten.new_zeros.default, aten.zeros_like.default)


class _Proofs:
    def __init__(self, writes: Writes) -> None:
        self._writes = writes

    def _maker(self, node: Any) -> Any:
        """The node whose elements these are, unless they may have changed."""
        base = base_of(node)
        return None if self._writes.ever(node) or value_of(base).dtype != value_of(node).dtype else base

    def _counts_up(self, node: Node) -> bool:
        """Whether it holds positions, which start at 0."""
        if not (maker := self._maker(node)) or value_of(maker).dtype != torch.int64:
            return False
        if maker.target is aten.add.Tensor and maker.args[1] == 0:
            return self._counts_up(maker.args[0])
        return maker.target is aten.arange.default

    def is_true(self, node: Node) -> bool:
        if not (maker := self._maker(node)):
            return False
        if maker.target in (aten._to_copy.default, aten.clone.default):
            return value_of(maker).dtype == torch.bool and self.is_true(maker.args[0])
        if maker.target is aten.bitwise_and.Tensor:
            return value_of(maker).dtype == torch.bool and all(map(self.is_true, maker.args))
        if maker.target is aten.ge.Scalar:
            return maker.args[1] == 0 and self._counts_up(maker.args[0])
        return maker.target in _ONES

    def is_zero(self, node: Any) -> bool:
        if not (maker := self._maker(node)):
            return False
        if maker.target is aten.where.self:
            return self.is_true(maker.args[0]) and self.is_zero(maker.args[1])
        if maker.target is aten.scalar_tensor.default:
            return bool(maker.args[0] == 0)
        return maker.target in _ZEROS


def drop_true_masks(module: GraphModule) -> None:
    proofs = _Proofs(Writes(module.graph))
    for node, attention in attentions(module.graph):
        if (mask := attention.mask) and (proofs.is_true if value_of(mask).dtype == torch.bool else proofs.is_zero)(
            mask
        ):
            change(node, attention._replace(mask=None))
