"""Tells calls apart at least as finely as the JIT of any release does, without asking it."""

from collections.abc import Iterable, Iterator
from typing import Any

from drydock.compiler.basis import basis_of
from drydock.compiler.jit.calls import TIERS, Call
from drydock.compiler.live import running_release
from drydock.compiler.outcomes import digest_of
from drydock.schema.constants import fields_checksum, to_value
from drydock.schema.identity.watch import watched
from drydock.schema.tensors import allocation_size, descriptor_layout, dtype_name, is_descriptor, is_tensor

_FILE_OPTIONS = frozenset(("extern_libs", "ir_override"))


def _traits(value: Any) -> object:
    if type(value) is int:
        return value == 1, value % 8 == 0, value % 16 == 0, -(2**31) <= value < 2**31, -(2**63) <= value < 2**63
    if type(value) is float:
        return "float"
    if isinstance(value, tuple):
        return fields_checksum(value), *map(_traits, value)
    if is_tensor(value):
        dtype = str(value.dtype)
        return dtype_name(dtype) or dtype, value.data_ptr() % 16 == 0, 0 < allocation_size(value) < 2**31
    if is_descriptor(value):
        return type(value).__name__, _traits(value.base), tuple(value.block_shape), descriptor_layout(value)
    return type(value).__name__, to_value(value)


def _possible_constants(values: Iterable[Any]) -> Iterator[Any]:
    """The JIT makes a constant of a function or a `tl.constexpr`, wherever it is passed."""
    for value in values:
        if isinstance(value, tuple):
            yield from _possible_constants(value)
            yield from [value._make([None] * len(value))] if hasattr(value, "_make") else []
        elif type(value) is not int and not is_tensor(value) and not is_descriptor(value):
            yield value


def key_of(call: Call) -> tuple[object, ...] | None:
    """Calls of one function with equal keys compile alike. None if the code depends on more than a key can hold."""
    pairs = [(param.is_constexpr, call.values[param.name]) for param in call.function.params]
    request = call.requests and call.requests(TIERS[0])
    given = (one for is_constant, value in pairs for one in ([value] if is_constant else _possible_constants([value])))
    constants = request.constants.values() if request else given
    basis = basis_of(call.function, constants)
    if basis.state or not _FILE_OPTIONS.isdisjoint(call.options):
        return None
    if request:
        arguments: object = repr((request.types, request.hints)), *map(to_value, request.constants.items())
    else:
        arguments = tuple(to_value(value) if is_constant else _traits(value) for is_constant, value in pairs)
    options = tuple(sorted((name, to_value(value)) for name, value in call.options.items()))
    return watched(call.function).digest, arguments, options, basis.settings


def question_of(key: object, architecture: object) -> str:
    return digest_of("compile", key, architecture, running_release())
