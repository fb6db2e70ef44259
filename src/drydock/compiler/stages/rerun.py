"""Runs Triton's front end in this process for a variant of a bundle, to compare the two. It compiles no binary."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

from drydock.compiler.adapters import Adapter, Request, adapter_for
from drydock.compiler.adapters.base import Path
from drydock.schema.basis import digest_of_source
from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Source, Variant
from drydock.schema.target import any_target

_FILE_OPTIONS = ("extern_libs", "ir_override")


def _signature(variant: Variant, values: Sequence[Any]) -> tuple[list[Any], dict[Path, Any]]:
    """The types that the variant was built for, and the call's own objects for its constants."""
    passed = (param for param in variant.contract.params if param.source in (Source.ARGUMENT, Source.NULL))
    types = {param.guard: param.type for param in passed if param.type != "scratch"}
    numbers: Iterator[int] = iter(range(1 << 32))
    constants: dict[Path, Any] = {}

    def type_of(guard: Guard, value: Any, path: Path) -> Any:
        number = next(numbers)
        if guard.kind == GuardKind.TUPLE:
            pairs = enumerate(zip(guard.items, value, strict=True))
            items = [type_of(inner, item, (*path, at)) for at, (inner, item) in pairs]
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        if guard.kind == GuardKind.DESCRIPTOR:
            return importlib.import_module("triton.runtime.jit").mangle_type(value)
        if number not in types:
            constants[path] = value
        return types.get(number, "constexpr")

    return [type_of(*pair, (at,)) for at, pair in enumerate(zip(variant.guards, values, strict=True))], constants


def _native_source(adapter: Adapter, function: Any, types: Sequence[Any], constants: dict[Path, Any]) -> Any:
    compiler = importlib.import_module("triton.compiler.compiler")
    if adapter.release.number >= (3, 3):
        is_gluon = any(kind.__name__ == "GluonJITFunction" for kind in type(function).__mro__)
        kind = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource if is_gluon else None
        return (kind or compiler.ASTSource)(function, dict(zip(function.arg_names, types, strict=True)), constants)
    keys = function.arg_names if adapter.release.number >= (3, 0) else range(len(types))
    signature = {key: name for key, name in zip(keys, types, strict=True) if name != "constexpr"}
    by_key = {keys[path[0]]: value for path, value in constants.items()}
    if adapter.release.number >= (2, 3):
        return compiler.ASTSource(function, signature, by_key)
    return {"signature": signature, "constants": by_key, "configs": [compiler.instance_descriptor()]}


def _hints(guards: Sequence[Guard], within: Path = ()) -> Iterator[tuple[Path, list[list[object]]]]:
    for at, guard in enumerate(guards):
        yield from _hints(guard.items, (*within, at))
        hints: list[list[object]] = [["tt.divisibility", guard.divisor]] if guard.divisor > 1 else []
        if hints := hints + [["tt.pointer_range", 32]] * bool(guard.flags & GuardFlag.UNDER_2_GIB):
            yield (*within, at), hints


def source_of(function: Any, variant: Variant, values: Sequence[Any]) -> Any:
    """The ASTSource of the variant. It has the hints from 3.3, where they are plain data."""
    adapter = adapter_for(any_target(variant.target))
    source = _native_source(adapter, function, *_signature(variant, values))
    if adapter.release.number >= (3, 3):
        source.attrs = dict(_hints(variant.guards))
    return source


def front_end_digest(function: Any, variant: Variant, values: Sequence[Any]) -> str:
    """`values` are a call's arguments, all of them and in order, for which the variant's guards hold."""
    adapter = adapter_for(any_target(variant.target))
    given = {option.name: option.value.plain for option in variant.options if option.name not in _FILE_OPTIONS}
    native = _native_source(adapter, function, *_signature(variant, values))
    return digest_of_source(adapter.front_end(Request(function, {}, {}, {}, adapter.parse_options(given), native)))
