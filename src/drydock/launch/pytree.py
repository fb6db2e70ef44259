"""Flattens a function's arguments and unflattens its result, like torch's pytree but with no torch."""

import json
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from drydock.launch.models.record import Record, register_with_torch
from drydock.launch.tensor_types import is_traced
from drydock.schema.constants import to_value
from drydock.schema.errors import Refusal, suggestion
from drydock.schema.function import TreeSpec


def refuse_keyword(function: str, keyword: str, names: Sequence[str]) -> NoReturn:
    raise Refusal(
        f"{function} has no argument named {keyword}.{suggestion(keyword, names)} Its arguments are: {', '.join(names)}"
    )


def _is_array(value: object) -> bool:
    protocols = ("__dlpack__", "__dlpack_c_exchange_api__", "__cuda_array_interface__")
    return any(hasattr(type(value), name) for name in protocols)


def _check_fixed(function: str, name: str, spec: TreeSpec, value: object) -> None:
    if is_traced(value):
        raise Refusal(
            f"{function}: {name} is traced, but was fixed at {spec.text} when the function was built. Make it static, "
            "with static_argnames or functools.partial."
        )
    shown = "a tensor" if _is_array(value) else str(to_value(value))
    if spec.text not in (shown, f"{shown}.0" if type(value) is int else None):
        raise Refusal(
            f"{function}: {name} is {shown}, but was fixed at {spec.text} when the function was built. Pass that, "
            "or declare the function again with this value."
        )


def _children(function: str, name: str, spec: TreeSpec, value: Any) -> Iterator[tuple[object, TreeSpec, Any]]:
    if spec.kind == "record" and all(hasattr(value, key) for key in spec.keys):
        return ((key, item, getattr(value, key)) for key, item in zip(spec.keys, spec.items, strict=True))
    if spec.kind in ("dict", "record"):
        if not isinstance(value, Mapping) or value.keys() != set(spec.keys):
            raise Refusal(f"{function}: {name} must be a dict with the keys {', '.join(spec.keys)}.")
        return ((key, item, value[key]) for key, item in zip(spec.keys, spec.items, strict=True))
    if not isinstance(value, tuple | list) or len(value) != len(spec.items):
        raise Refusal(f"{function}: {name} must be a {spec.kind} of {len(spec.items)} items.")
    if spec.keys and getattr(value, "_fields", spec.keys) != spec.keys:
        raise Refusal(f"{function}: {name} must have the fields {', '.join(spec.keys)}, in that order.")
    return zip(range(len(value)), spec.items, value, strict=True)


def flatten_inputs(function: str, name: str, spec: TreeSpec, value: Any) -> list[Any]:
    """Refuse a value whose structure or constants differ from those of the declared example."""
    if spec.kind == "port":
        return [value]
    if spec.kind == "fixed":
        _check_fixed(function, name, spec, value)
        return []
    children = _children(function, name, spec, value)
    return [
        found for key, item, child in children for found in flatten_inputs(function, f"{name}[{key!r}]", item, child)
    ]


def _builder(spec: TreeSpec) -> Callable[[Iterator[Any]], Any]:
    if spec.kind == "port":
        return next
    if spec.kind == "fixed":
        constant = json.loads(spec.text)
        return lambda _: constant
    builders = [_builder(item) for item in spec.items]
    if spec.kind == "dict":
        return lambda outputs: {key: build(outputs) for key, build in zip(spec.keys, builders, strict=True)}
    if spec.kind == "record":
        register_with_torch()
        return lambda outputs: Record(zip(spec.keys, [build(outputs) for build in builders], strict=True))
    make: Any = list if spec.kind == "list" else tuple
    if spec.keys:
        make = namedtuple("Result", spec.keys, rename=True)._make  # type: ignore[attr-defined]
    return lambda outputs: make([build(outputs) for build in builders])


def unflattener(spec: TreeSpec) -> Callable[[list[Any]], Any] | None:
    """Return what makes the wrapper's result from the flat outputs, or None if the result is the only output."""
    if spec.kind == "port":
        return None
    if spec.kind == "tuple" and not spec.keys and all(item.kind == "port" for item in spec.items):
        return tuple
    build = _builder(spec)
    return lambda outputs: build(iter(outputs))
