"""What a function returns in place of a dataclass or a ModelOutput, whose class a bundle does not have."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from typing import Any

from drydock.schema.copies import PACKAGE


class Record(dict[str, Any]):
    """Its fields are attributes. As in a ModelOutput, those that are not None also have a key and a position."""

    def __init__(self, fields: Iterable[tuple[str, Any]] = ()) -> None:
        for name, value in dict(fields).items():
            self[name] = value

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else Record.to_tuple(self)[key]

    def __setitem__(self, name: str, value: Any) -> None:
        vars(self)[name] = value  # so a field may have the name of a method, such as `values`
        if value is None:
            super().pop(name, None)
        else:
            super().__setitem__(name, value)

    __setattr__ = __setitem__

    def __reduce__(self) -> tuple[type[Record], tuple[Any, ...]]:
        return Record, (list(vars(self).items()),)

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(super().values())

    def __repr__(self) -> str:
        return f"Record({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _flatten(record: Record) -> tuple[list[Any], tuple[tuple[str, ...], tuple[str, ...]]]:
    return list(dict.values(record)), (tuple(vars(record)), tuple(record))


def _unflatten(values: Iterable[Any], names: tuple[tuple[str, ...], tuple[str, ...]]) -> Record:
    found = dict(zip(names[1], values, strict=True))
    return Record((name, found.get(name)) for name in names[0])


@functools.cache
def _register(pytree: Any) -> None:
    pytree.register_pytree_node(Record, _flatten, _unflatten, serialized_type_name=f"{PACKAGE}.Record")


def register_with_torch() -> None:
    """Make records pytrees, if torch is in use."""
    if hasattr(pytree := sys.modules.get("torch.utils._pytree"), "register_pytree_node"):
        _register(pytree)


def register_with_jax(tree_util: Any) -> None:
    tree_util.register_pytree_node(Record, _flatten, lambda names, values: _unflatten(values, names))
