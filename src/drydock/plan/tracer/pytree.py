"""The tuples, lists and dicts around a function's inputs and outputs.

torch's pytree is not used, since it takes a subclass of these for a leaf unless the subclass is registered.
"""

import copy
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from drydock.schema.function import TreeSpec


def children_of(value: Any) -> dict[Any, Any] | None:
    """By key or position; None for anything but a tuple, a list or a dict with text for keys."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, Mapping) and all(isinstance(key, str) for key in value) else None


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(value: Any) -> dict[Any, Any] | None:
    """As `children_of`, and of a dataclass too."""
    if (children := children_of(value)) is None and _is_record(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return children


def spec_like(value: Any, items: Sequence[TreeSpec], *, with_records: bool = False) -> TreeSpec:
    if _is_record(value) and (with_records or not isinstance(value, Mapping)):
        return TreeSpec("record", items=tuple(items), keys=tuple(fields_of(value) or ()))
    if isinstance(value, Mapping):
        return TreeSpec("dict", items=tuple(items), keys=tuple(value))
    return TreeSpec(
        "list" if isinstance(value, list) else "tuple", items=tuple(items), keys=getattr(value, "_fields", ())
    )


def tuple_like(original: Any, items: Sequence[Any]) -> Any:
    return original._make(items) if hasattr(original, "_make") else tuple(items)


def unflatten(value: Any, spec: TreeSpec, leaves: Iterator[Any]) -> Any:
    """A copy of `value`, which `spec` describes, with the next of `leaves` in place of each input."""
    if spec.kind in ("port", "fixed"):
        return next(leaves) if spec.kind == "port" else value
    children = fields_of(value) or {}
    items = [unflatten(item, inner, leaves) for item, inner in zip(children.values(), spec.items, strict=True)]
    if _is_record(value):
        made = copy.copy(value)
        for key, item in zip(children, items, strict=True):
            (setattr if isinstance(value, Mapping) else object.__setattr__)(made, key, item)  # it may be frozen
        return made
    if spec.kind == "dict":
        return dict(zip(children, items, strict=True))
    return value._make(items) if spec.keys else type(value)(items)
