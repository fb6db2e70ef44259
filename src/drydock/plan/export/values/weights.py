"""The names that a checkpoint gives to tensors."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch

from drydock.plan.export.values.layout import Layout, has_layout
from drydock.schema.errors import DrydockError

_COMPILED = "_orig_mod"  # the attribute in which torch.compile's wrapper keeps the module


class StateDict:
    def __init__(self, owner: Any, label: str) -> None:
        self.owner, self.label = owner, label
        entries = owner.state_dict(keep_vars=True) if isinstance(owner, torch.nn.Module) else owner
        self.names: dict[Layout, tuple[str, ...]] = {}
        self._by_storage: dict[int, list[Layout]] = defaultdict(list)
        for name, tensor in entries.items():
            if isinstance(tensor, torch.Tensor) and has_layout(tensor) and tensor.numel():
                layout = Layout.of(tensor)
                # A checkpoint may have been saved before a part was compiled, or after.
                plain = ".".join(part for part in name.split(".") if part != _COMPILED)
                self.names[layout] = tuple(dict.fromkeys((*self.names.get(layout, ()), plain, name)))
                self._by_storage[layout.storage_id].append(layout)

    def overlapping(self, layout: Layout) -> list[Layout]:
        return [entry for entry in self._by_storage.get(layout.storage_id, ()) if entry.overlaps(layout)]

    def holder_of(self, layout: Layout) -> Layout | None:
        if layout in self.names:
            return layout
        return next((entry for entry in self.overlapping(layout) if entry.holds(layout)), None)


def owner_of_weights(fn: Any, weights: Any) -> Any:
    """The module or mapping whose names count: `weights`, or else the module that is being declared, or None."""
    if weights is None:
        while isinstance(fn, functools.partial) or hasattr(fn, "_torchdynamo_orig_callable"):
            if isinstance(fn, torch.nn.Module):
                break
            fn = fn.func if isinstance(fn, functools.partial) else fn._torchdynamo_orig_callable
        module = fn if isinstance(fn, torch.nn.Module) else getattr(fn, "__self__", None)
        return _uncompiled(module) if isinstance(module, torch.nn.Module) else None
    if isinstance(weights, torch.nn.Module):
        return _uncompiled(weights)
    if isinstance(weights, Mapping) and all(isinstance(name, str) for name in weights):
        return weights
    raise DrydockError(f"weights= must be a module, or a mapping of names to tensors, not {type(weights).__name__}.")


def _uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    while (inner := module._modules.get(_COMPILED)) is not None:
        module = inner
    return module


def outermost(modules: list[tuple[torch.nn.Module, str]]) -> list[tuple[torch.nn.Module, str]]:
    children = {id(child) for module, _ in modules for child in module._modules.values()}
    tops = {
        id(_uncompiled(module)): (_uncompiled(module), path) for module, path in modules if id(module) not in children
    }
    return list(tops.values())
