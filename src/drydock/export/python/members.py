"""The names, types and docstrings of a package's kernels and functions."""

import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from inspect import Parameter as PythonParameter
from inspect import Signature

from drydock.export import c_text, function_docs, kernel_docs
from drydock.export.function_interface import function_interface
from drydock.export.interface import Fixed, Interface, Parameter, Type, TypeKind, interfaces
from drydock.export.names import Language, spell, spell_functions
from drydock.launch.signatures import Declared, fixed_value, is_name, parameters_of, signature_of
from drydock.schema.function import Function, TreeSpec
from drydock.schema.kernel import ArgumentFlag, Contents
from drydock.schema.values import OMITTED

# The stub needs these built-in names, and has helpers that start with `_` and a capital.
_BUILT_IN = "Exception bool dict float int list object property slice staticmethod str tuple"
PYTHON = Language(
    re.compile("|".join((*keyword.kwlist, *_BUILT_IN.split()))), re.compile("__|_[A-Z]|_drydock"), is_name
)
_OWN_NAMES = ("DrydockError", "Loaded", "close", "install", "load", "preload", "reset", "synchronize")
_SCALARS = {"BOOL": "bool", "INT": "int", "UINT": "int", "FLOAT": "float", "NONE": "None"}
_KERNEL_TYPES = {**_SCALARS, "POINTER": "_Array", "DESCRIPTOR": "_Descriptor"}


@dataclass(frozen=True)
class Member:
    name: str
    lookup: str
    doc: str
    signature: str  # as a stub writes it
    is_kernel: bool = False
    needs_weights: bool = False


class _Code(str):
    """A signature prints it with no quotes."""

    def __repr__(self) -> str:
        return str(self)


def docstring(text: str, indent: str = "") -> str:
    """A string literal of several lines, which nothing in `text` can end."""
    body = "\n".join(c_text.printable_lines(text)).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return f'"""{textwrap.indent(body, indent).removeprefix(indent)}\n{indent}"""'


def _tuple_of(items: Iterable[str]) -> str:
    return f"tuple[{', '.join(items) or '()'}]"


def _union(options: Iterable[str]) -> str:
    found = dict.fromkeys(options)
    return "_Any" if not found or "_Any" in found else " | ".join(found)


def _in_stub(declared: Iterable[Declared], result: str, extras: str | None = None) -> str:
    parameters = [
        one.replace(
            default=one.empty if one.default is one.empty else _Code("..."),
            annotation=_Code("_Any" if one.annotation is one.empty else one.annotation),
        )
        for one in signature_of(declared, extras, "_Stream").parameters.values()
    ]
    return str(Signature(parameters, return_annotation=_Code(result)))


def _kernel_type(typ: Type) -> str:
    if typ.kind == TypeKind.ANY:
        return _union(map(_kernel_type, typ.alternatives))
    found = _tuple_of(map(_kernel_type, typ.items)) if typ.kind == TypeKind.TUPLE else _KERNEL_TYPES.get(typ.kind.name)
    return _union([found or "_Any", *["None"] * typ.optional])


def _kernel(interface: Interface, name: str) -> Member:
    """The call is Triton's, so it also takes what other exports fill in."""
    declared, rows, is_keyword_only = [], [], False
    for argument, role in zip(interface.kernel.arguments, interface.arguments, strict=True):
        has_default = argument.default != OMITTED
        if isinstance(role, Parameter):
            annotation, is_optional = _kernel_type(role.type), has_default or role.tuned
            rows.append((argument.name, kernel_docs.describe(role.type) + kernel_docs.remark(role)))
        elif isinstance(role, Fixed):
            annotation, is_optional = _SCALARS.get(role.value.kind.name, "_Any"), has_default
            rows.append((argument.name, f"{role.value}{', which is its default' * (role.value == argument.default)}"))
        else:
            annotation, is_optional = "_Any", True
        is_keyword_only |= bool(argument.flags & ArgumentFlag.KEYWORD_ONLY)
        kind = PythonParameter.KEYWORD_ONLY if is_keyword_only else PythonParameter.POSITIONAL_OR_KEYWORD
        if argument.flags & ArgumentFlag.VARIADIC:
            declared.append(Declared(argument.name, PythonParameter.VAR_POSITIONAL))
            is_keyword_only = True
        else:
            declared.append(Declared(argument.name, kind, None if is_optional else PythonParameter.empty, annotation))
    rows += [(one.name, f"an option: {kernel_docs.describe(one.type)}") for one in interface.options]
    unfixed = replace(interface, arguments=tuple(one for one in interface.arguments if not isinstance(one, Fixed)))
    doc = f"{name}[grid](...)\n\n{kernel_docs.documentation(unfixed, rows)}"
    return Member(name, interface.kernel.qualified_name, doc, _in_stub(declared, "None", "options"), is_kernel=True)


def _constant_type(value: object) -> str:
    return "None" if value is None else type(value).__name__ if type(value) in (bool, int, float, str) else "_Any"


def _input_type(spec: TreeSpec, ports: Iterator[str]) -> str:
    if spec.kind == "port":
        return next(ports, "_Any")
    if spec.kind == "fixed":
        return _constant_type(fixed_value(spec))
    items = [_input_type(item, ports) for item in spec.items]
    if spec.kind == "record":  # any object with those fields
        return "_Any"
    return f"_Mapping[str, {_union(items)}]" if spec.kind == "dict" else f"_Sequence[{_union(items)}]"


class _Results:
    """The types of results, and the definitions that they need."""

    def __init__(self) -> None:
        self.definitions: list[str] = []

    def _defined(self, kind: str, fields: str) -> str:
        name = f"_Result{len(self.definitions) + 1}"
        self.definitions.append(f'{name} = {kind}("{name}", {fields})')
        return name

    def type_of(self, spec: TreeSpec, ports: Iterator[str]) -> str:
        if spec.kind in ("port", "fixed"):
            return next(ports, "_Any") if spec.kind == "port" else "None" if spec.text == "null" else "_Any"
        items = [self.type_of(item, ports) for item in spec.items]
        fields = list(zip(map(ascii, spec.keys), items, strict=False))
        if spec.kind == "dict":
            return self._defined("_TypedDict", f"{{{', '.join(f'{key}: {item}' for key, item in fields)}}}")
        if spec.kind == "tuple" and spec.keys and all(is_name(key) and key[0] != "_" for key in spec.keys):
            return self._defined("_NamedTuple", f"[{', '.join(f'({key}, {item})' for key, item in fields)}]")
        return {"record": "_Record", "list": f"list[{_union(items)}]"}.get(spec.kind) or _tuple_of(items)


def _function(function: Function, name: str, results: _Results) -> Member:
    interface = function_interface(function)
    inputs = (_SCALARS.get(one.kind.name, "_Array") for one in interface.inputs)
    outputs = (_SCALARS.get(one.kind.name, "_Tensor") for one in interface.outputs)
    declared = [
        one._replace(annotation=_input_type(spec, inputs))
        for one, spec in zip(parameters_of(function), function.parameters.items, strict=True)
    ]
    names, checked = (*function.inputs, *function.outputs), [one.path for one in interface.checked]
    tensors = function.model.tensors if function.model else ()
    return Member(
        name,
        function.name,
        function_docs.documentation(interface, names, checked),
        _in_stub(declared, results.type_of(function.result, outputs)),
        needs_weights=any(tensor.is_in_state_dict and not tensor.pattern for tensor in tensors),
    )


def members_of(contents: Contents) -> tuple[list[Member], list[str]]:
    """Also return the definitions of the types that their signatures name."""
    kernels, results = interfaces(contents), _Results()
    kernel_names = spell([kernel.name for kernel in kernels], PYTHON, reserved=_OWN_NAMES)
    function_names = spell_functions([one.name for one in contents.functions], PYTHON, {*kernel_names, *_OWN_NAMES})
    functions = [_function(*pair, results) for pair in zip(contents.functions, function_names, strict=True)]
    return [*map(_kernel, kernels, kernel_names), *functions], results.definitions
