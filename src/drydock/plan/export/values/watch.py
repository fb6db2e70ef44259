"""What a trace leaves in the script's objects, and what of that the plan must keep from call to call."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_flatten

from drydock.plan.export.values.models import Needs
from drydock.plan.export.values.objects import Reachable
from drydock.plan.export.values.snapshot import Change, Snapshot, is_traced

Pair = tuple[torch.Tensor, torch.Tensor]


class Watch:
    def __init__(self, reachable: Reachable, needs: Needs, is_reached: Callable[[torch.Tensor], bool]) -> None:
        self._reachable, self._needs, self._is_reached = reachable, needs, is_reached
        self._snapshot = Snapshot(reachable)

    def restore(self) -> None:
        self._snapshot.restore()

    def replaced(self) -> list[Pair]:
        """Each real tensor that a function reads, with the traced value that this call bound in its place.

        A value may be another of these tensors, so all must be read before any is written.
        """
        with torch._C.DisableTorchFunction():
            return [pair for change in self._snapshot.changes() for pair in self._pairs(change) or ()]

    def _pairs(self, change: Change) -> list[Pair] | None:
        """None if the change is more than new values for tensors that some function reads."""
        (olds, old_tree), (news, new_tree) = tree_flatten(change.old), tree_flatten(change.new)
        pairs = [(old, new) for old, new in zip(olds, news, strict=False) if old is not new]
        if old_tree != new_tree or not all(self._can_replace(old, new) for old, new in pairs):
            return None
        return pairs

    def _can_replace(self, old: Any, new: Any) -> bool:
        if not isinstance(old, torch.Tensor) or not isinstance(new, torch.Tensor) or is_traced(old):
            return False
        is_alike = old.dtype == new.dtype and statically_known_true(sym_eq(tuple(old.shape), tuple(new.shape)))
        return is_alike and self._is_reached(old)
