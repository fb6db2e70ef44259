"""Kernels as Go: a parameter for each value that the caller passes, and a struct of constants."""

from collections.abc import Iterator
from dataclasses import dataclass

from drydock.export import kernel_docs
from drydock.export.go import text as go_text
from drydock.export.interface import Fixed, Interface, Parameter, Type, TypeKind, leaves
from drydock.schema.values import OMITTED

SUFFIXES = ("Select", "Constants")
_IN_MEMORY = (TypeKind.POINTER, TypeKind.DESCRIPTOR)


@dataclass(frozen=True)
class GoKernel:
    name: str
    doc: str
    generics: str
    parameters: list[str]
    arguments: list[str]  # with a name and a value for each option at the end
    option_count: int
    fields: str
    constants: list[tuple[str, str, str]]  # the name as an argument, the field, and the method that reads it


def _is_typed(typ: Type) -> bool:
    return typ.kind in _IN_MEMORY or (typ.kind not in (TypeKind.ANY, TypeKind.NONE) and not typ.optional)


def _go_type(typ: Type) -> str:
    if not _is_typed(typ):
        return "drydock.Arg"
    if typ.kind not in _IN_MEMORY:
        return go_text.SCALARS[typ.kind.name][0]
    holder = "*drydock.Descriptor" if typ.kind == TypeKind.DESCRIPTOR else "*" * typ.optional + "drydock.Ptr"
    return f"{holder}[{go_text.element(typ.dtypes, typ.group)}]"


def _expression(typ: Type, names: Iterator[str]) -> str:
    """The `drydock.Arg` for one argument, from the next of the parameters."""
    if not _is_typed(typ):
        return next(names)
    if typ.kind == TypeKind.TUPLE:
        return f"drydock.Tuple({', '.join([_expression(item, names) for item in typ.items])})"
    if typ.kind not in _IN_MEMORY:
        return f"drydock.{go_text.SCALARS[typ.kind.name][1]}({next(names)})"
    return f"drydock.OrNone({next(names)})" if typ.kind == TypeKind.POINTER and typ.optional else f"{next(names)}.Arg()"


def go_kernel(interface: Interface, name: str) -> GoKernel:
    found = [(*leaf, one) for one in interface.parameters for leaf in leaves(one.name, one.type, _is_typed)]
    words = go_text.spell_locals([word for word, _, _ in found], ["constants"])
    named = [(word, typ, one) for word, (_, typ, one) in zip(words, found, strict=True)]
    remaining = iter(words)
    arguments = [
        _expression(one.type, remaining)
        if isinstance(one, Parameter)
        else go_text.constant(one.value if isinstance(one, Fixed) else OMITTED)
        for one in interface.arguments
    ]
    for option in interface.options:
        arguments += [f"drydock.String({go_text.string(option.name)})", _expression(option.type, remaining)]
    described = [
        (word, kernel_docs.describe(typ) + " (nil)" * (typ.optional and _is_typed(typ)) + kernel_docs.remark(one))
        for word, typ, one in named
    ]
    numbers = [one for one in interface.constants if one.type.kind.name in go_text.NUMBERS and not one.type.optional]
    constants = [
        (one.name, field, *go_text.NUMBERS[one.type.kind.name])
        for one, field in zip(numbers, go_text.spell_exported([one.name for one in numbers]), strict=True)
    ]
    groups = {typ.group for _, typ, _ in named if typ.group is not None}
    return GoKernel(
        name,
        doc=go_text.quoted_comment(kernel_docs.documentation(interface, described)),
        generics=go_text.type_parameters(interface.combinations, groups),
        parameters=[f"{word} {_go_type(typ)}" for word, typ, _ in named],
        arguments=arguments,
        option_count=len(interface.options),
        fields=go_text.fields([(field, typ) for _, field, typ, _ in constants]),
        constants=[(f"drydock.String({go_text.string(key)})", field, read) for key, field, _, read in constants],
    )
