"""Declared functions as Rust: typed inputs, a buffer for each output that needs one, and a struct of results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from drydock.export import function_docs
from drydock.export.function_interface import FunctionInterface, IOType, function_interface
from drydock.export.names import RUST, spell
from drydock.export.rust import text as rust_text
from drydock.schema.function import Function, ValueKind

_OWN_METHODS = ("new", "weights", "reset", "synchronize", "instance")
_FIXED_TYPES = {**rust_text.SCALARS, "STRING": "&str", "SYMBOL": "&str", "NONE": "drydock::Arg<'_>"}


@dataclass(frozen=True)
class _Signature:
    generics: list[str]
    parameters: list[str]


@dataclass(frozen=True)
class Method:
    """A function's place on the type `Model`."""

    name: str
    home: str  # the module that defines the type, which is that of the model's first function


@dataclass(frozen=True)
class RustFunction:
    name: str
    method: Method | None
    lookup: str
    doc: list[str]
    call: _Signature
    measure: _Signature
    dtypes: list[str]  # the generic types
    combinations: list[str]
    inputs: list[str]
    checked: list[tuple[str, str]]  # a parameter, and the expression of the value that it must have
    memories: list[str]  # an expression for each output
    workspace: str
    results: list[tuple[str, str]]  # the field and its type


def _buffer(io_type: IOType, is_written: bool) -> str:
    dtype = rust_text.ELEMENTS[io_type.dtypes[0]] if io_type.group is None else f"D{io_type.group}"
    return f"impl drydock::Buffer{'Mut' * is_written}<{dtype}>"


def _input_type(index: int, io_type: IOType, is_written: bool) -> str:
    if io_type.kind != ValueKind.TENSOR:
        return rust_text.NUMBER_TRAITS.get(io_type.kind.name, "bool")
    rank = io_type.ranks[0] if len(io_type.ranks) == 1 else f"R{index}"
    return f"drydock::Tensor<{_buffer(io_type, is_written)}, {rank}>"


def _groups(io_types: Sequence[IOType]) -> list[int]:
    return sorted({one.group for one in io_types if one.group is not None})


def _methods(functions: Sequence[Function], modules: Sequence[str]) -> dict[str, Method]:
    """The method of each module whose function has a model."""
    members: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for function, module in zip(functions, modules, strict=True):
        if function.model:
            members[function.model.name].append((function.name, module))
    methods: dict[str, Method] = {}
    for group in members.values():
        words = spell([name for name, _ in group], RUST, reserved=_OWN_METHODS)
        methods |= {module: Method(word, home=group[0][1]) for word, (_, module) in zip(words, group, strict=True)}
    return methods


def _rust_function(interface: FunctionInterface, name: str, method: Method | None) -> RustFunction:
    count = len(interface.inputs)
    words = spell([one.name for one in (*interface.inputs, *interface.outputs)], RUST, reserved=("on", "workspace"))
    checked = spell([one.name for one in interface.checked], RUST, reserved=("on", "workspace", *words))
    values = list(zip(checked, (one.value for one in interface.checked), strict=True))
    fixed = [f"{word}: {_FIXED_TYPES[value.kind.name]}" for word, value in values]
    inputs = list(enumerate(zip(words, interface.inputs, strict=False)))
    outputs = list(zip(words[count:], interface.outputs, strict=True))
    groups = _groups([*interface.inputs, *(one for one in interface.outputs if one.owns_memory)])
    ranks = [f"const R{index}: usize" for index, one in enumerate(interface.inputs) if len(one.ranks) > 1]
    rows = {tuple(rust_text.ELEMENTS[row[group]] for group in groups) for row in interface.combinations}
    return RustFunction(
        name,
        method,
        lookup=rust_text.string(interface.function.name),
        doc=rust_text.quoted_comment(function_docs.documentation(interface, words, checked)),
        call=_Signature(
            [*(f"D{group}: drydock::Dtype" for group in groups), *ranks],
            [
                *(f"{word}: {_input_type(index, one, one.written)}" for index, (word, one) in inputs),
                *fixed,
                *(f"{word}: {_buffer(one, True)}" for word, one in outputs if one.owns_memory),
                *["workspace: impl drydock::BufferMut<u8>"] * (interface.has_workspace and not method),
            ],
        ),
        measure=_Signature(
            [*(f"D{group}: drydock::Dtype" for group in _groups(interface.inputs)), *ranks],
            [*(f"{word}: {_input_type(index, one, False)}" for index, (word, one) in inputs), *fixed],
        ),
        dtypes=[f"D{group}" for group in groups],
        combinations=[rust_text.tuple_of(list(row)) for row in sorted(rows)] if groups else [],
        inputs=words[:count],
        checked=[(word, rust_text.constant(value)) for word, value in values],
        memories=[word if one.owns_memory else "drydock::Arg::NONE" for word, one in outputs],
        workspace="workspace" if interface.has_workspace else "drydock::Arg::NONE",
        results=[(word, rust_text.SCALARS.get(one.kind.name, "drydock::Output")) for word, one in outputs],
    )


def rust_functions(functions: Sequence[Function], modules: Sequence[str]) -> list[RustFunction]:
    methods = _methods(functions, modules)
    return [
        _rust_function(function_interface(function), module, methods.get(module))
        for function, module in zip(functions, modules, strict=True)
    ]
