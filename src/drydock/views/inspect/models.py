"""A bundle's models in words: their weights, constants and state."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from drydock.schema.kernel import Contents
from drydock.schema.model import Model, ModelTensor, Role
from drydock.views.selection import listed
from drydock.views.tables import counted, size_text

_MAX_ROWS = 16  # of one role
_MAX_NAME_LENGTH = 200
_NOUNS = {Role.WEIGHT: "weight", Role.CONSTANT: "constant", Role.STATE: "state tensor"}


def models_and_functions(contents: Contents) -> list[tuple[Model, list[str]]]:
    found: dict[str, tuple[Model, list[str]]] = {}
    for function in contents.functions:
        if function.model:
            found.setdefault(function.model.name, (function.model, []))[1].append(function.name)
    return list(found.values())


def short_name(tensor: ModelTensor) -> str:
    """A name is printed for each use of its tensor, so its length is bounded."""
    return tensor.name[:_MAX_NAME_LENGTH]


def folded_name(name: str) -> str:
    """`layers.N.weight` for `layers.12.weight`, and `cache_N` for `cache_3`. `fc1` and `fc2` stay apart."""
    return re.sub(r"(?<![^\W_])\d+(?![^\W_])", "N", name)


def type_text(tensor: ModelTensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def _with_role(model: Model, role: Role) -> list[ModelTensor]:
    return [tensor for tensor in model.tensors if tensor.role == role]


def _total(tensors: Sequence[ModelTensor]) -> int:
    return sum(tensor.size for tensor in tensors)


def model_summary(model: Model, functions: list[str]) -> str:
    parts = [
        f"{counted(len(tensors), noun)} ({size_text(_total(tensors))})"
        for role, noun in _NOUNS.items()
        if (tensors := _with_role(model, role))
    ]
    parts += [counted(len(model.faults), "index check")] * bool(model.faults)
    return f"model of {listed(functions)}: {', '.join(parts) or 'no tensor'}"


def _rows(tensors: Sequence[ModelTensor], noun: str) -> Iterator[tuple[str, str, str, str]]:
    """Tensors that differ only by a number in their names share a row. The smallest rows share the last."""
    groups: dict[object, list[ModelTensor]] = defaultdict(list)
    for tensor in tensors:
        groups[tuple(map(folded_name, tensor.names)), tensor.dtype, tensor.shape].append(tensor)
    shown = set(sorted(groups, key=lambda key: -_total(groups[key]))[:_MAX_ROWS])
    for key, (first, *others) in groups.items():
        if key in shown:
            names = " = ".join(map(folded_name, first.names) if others else first.names)[:_MAX_NAME_LENGTH]
            count = f"{len(others) + 1} x " * bool(others)
            yield noun, names, count + type_text(first), size_text(_total([first, *others]))
    if rest := [tensor for key, group in groups.items() if key not in shown for tensor in group]:
        yield noun, f"and {len(rest)} more, which --json lists", "", size_text(_total(rest))


def model_lines(model: Model, functions: list[str]) -> Iterator[str]:
    yield model_summary(model, functions)
    rows = [row for role in _NOUNS for row in _rows(_with_role(model, role), role.name.lower())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for role, names, kind, size in rows:
        yield f"  {role:{widths[0]}}  {names:{widths[1]}}  {kind:{widths[2]}}  {size:>{widths[3]}}"


def model_facts(model: Model, functions: list[str]) -> dict[str, Any]:
    """A model's entry in `inspect --json`."""
    tensors = [
        {
            "names": list(tensor.names),
            "role": tensor.role.name.lower(),
            "dtype": tensor.dtype,
            "shape": list(tensor.shape),
            "strides": list(tensor.strides),
            "bytes": tensor.size,
            "in_state_dict": tensor.is_in_state_dict,
        }
        for tensor in model.tensors
        if tensor.role in _NOUNS
    ]
    totals = {f"{role.name.lower()}_bytes": _total(_with_role(model, role)) for role in _NOUNS}
    return {"name": model.name, "functions": functions, **totals, "tensors": tensors, "faults": list(model.faults)}
