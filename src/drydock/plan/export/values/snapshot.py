"""Notes what a function's objects hold, finds what a trace has changed in them, and puts it back."""

import gc
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_flatten, tree_leaves

from drydock.plan.export.values.objects import MISSING, Container, Place, Reachable, built_in_type

Pair = tuple[torch.Tensor, torch.Tensor]


class Change(NamedTuple):
    place: Place
    old: Any
    new: Any

    def pairs(self) -> list[Pair] | None:
        """The old and new tensors, if nothing else differs."""
        (olds, old_tree), (news, new_tree) = tree_flatten(self.old), tree_flatten(self.new)
        pairs = [(old, new) for old, new in zip(olds, news, strict=False) if old is not new]
        if old_tree != new_tree or not all(isinstance(one, torch.Tensor) for pair in pairs for one in pair):
            return None
        for old, new in pairs:
            if old.dtype != new.dtype or not statically_known_true(sym_eq(tuple(old.shape), tuple(new.shape))):
                return None
        return pairs


class Snapshot:
    def __init__(self, reachable: Reachable) -> None:
        self._containers = [(container, _items_of(container.holder)) for container in reachable.containers]
        self._places = [(place, place.get()) for place in reachable.places]
        self._cached = reachable.cached_functions

    def _changed_containers(self) -> Iterator[tuple[Container, dict[Any, Any], dict[Any, Any]]]:
        for container, old in self._containers:
            if old or built_in_type(container.holder).__len__(container.holder):
                new = _items_of(container.holder)
                if len(old) != len(new) or any(new.get(key, MISSING) is not value for key, value in old.items()):
                    yield container, old, new

    def changes(self) -> list[Change]:
        found = [Change(place, old, place.get()) for place, old in self._places]
        for container, old, new in self._changed_containers():
            found += [Change(container.place(key), old.get(key, MISSING), new.get(key, MISSING)) for key in old | new]
        return [change for change in found if change.old is not change.new]

    def restore(self) -> None:
        for container, old, _ in list(self._changed_containers()):
            holder, kind = container.holder, built_in_type(container.holder)
            kind.clear(holder)
            if isinstance(holder, dict):
                for key, value in old.items():
                    kind.__setitem__(holder, key, value)
            else:
                (kind.update if isinstance(holder, set) else kind.extend)(holder, old.values())
        for place, value in self._places:
            if place.get() is not value:
                place.set(value)
        for function in self.filled_caches():
            function.cache_clear()  # an lru_cache cannot drop one entry

    def filled_caches(self) -> list[Any]:
        return [function for function in self._cached if any(map(is_traced, tree_leaves(gc.get_referents(function))))]


def _items_of(holder: Any) -> dict[Any, Any]:
    kind = built_in_type(holder)
    if isinstance(holder, dict):
        return dict(kind.items(holder))
    return (
        {item: item for item in set.__iter__(holder)}
        if isinstance(holder, set)
        else dict(enumerate(kind.__iter__(holder)))
    )


def is_traced(value: object) -> bool:
    return isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool, FakeTensor))
