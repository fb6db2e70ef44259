"""What a bundle's functions take, in the terms of `inspect`."""

import ast
import keyword
import unicodedata
from collections.abc import Iterable
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from drydock.schema.constants import Symbol
from drydock.schema.function import Function, TreeSpec


class _Text(Symbol):
    """A call takes it for the object that has this text."""

    def __repr__(self) -> str:
        return self.text


# A signature must give a default to whatever follows one, and a wrapper's tensor may follow a constant's default.
_REQUIRED = _Text("<required>")


class Declared(NamedTuple):
    name: str
    kind: Any  # one of Parameter's
    default: Any = Parameter.empty
    annotation: Any = Parameter.empty


def is_name(text: str) -> bool:
    """Whether source code can write it. The parser turns other forms of a letter into that of NFKC."""
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def signature_of(
    declared: Iterable[Declared], extras: str | None = None, stream_type: Any = Parameter.empty
) -> Signature:
    """Add `stream`. A parameter that source code cannot name is taken by position, or else among `**extras`."""
    given = list(declared)
    taken = {one.name for one in given}

    def unused(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    if "stream" not in taken:
        given.append(Declared("stream", Parameter.KEYWORD_ONLY, None, stream_type))
    by_position = [one for one in given if one.kind == Parameter.POSITIONAL_OR_KEYWORD]
    unnamed = max((count for count, one in enumerate(by_position, 1) if not is_name(one.name)), default=0)
    parameters: list[Parameter] = []
    for index, (name, kind, default, annotation) in enumerate(given):
        if not is_name(name):
            if kind == Parameter.KEYWORD_ONLY:
                extras = extras or "keywords"
                continue
            name = unused(f"{name}_" if keyword.iskeyword(name) else f"arg{index}")
        follows_default = index < len(by_position) and parameters and parameters[-1].default is not Parameter.empty
        default = _REQUIRED if follows_default and default is Parameter.empty else default
        kind = Parameter.POSITIONAL_ONLY if index < unnamed else kind
        parameters.append(Parameter(name, kind, default=default, annotation=annotation))
    return Signature(parameters + ([Parameter(unused(extras), Parameter.VAR_KEYWORD)] if extras else []))


def fixed_value(spec: TreeSpec) -> Any:
    """What a call may pass for a parameter that holds no input."""
    if spec.kind != "fixed":
        items = list(map(fixed_value, spec.items))
        if spec.kind in ("dict", "record"):
            return dict(zip(spec.keys, items, strict=True))
        return items if spec.kind == "list" else tuple(items)
    try:
        value = float(spec.text) if spec.text in ("inf", "-inf", "nan") else ast.literal_eval(spec.text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return _Text(spec.text)
    return value if repr(value) == spec.text else _Text(spec.text)


def parameters_of(function: Function) -> list[Declared]:
    return [
        Declared(
            name,
            Parameter.POSITIONAL_OR_KEYWORD if index < function.positional else Parameter.KEYWORD_ONLY,
            Parameter.empty if spec.leaf_count or name in function.required else fixed_value(spec),
        )
        for index, (name, spec) in enumerate(zip(function.parameters.keys, function.parameters.items, strict=True))
    ]
