"""Declared functions as Go: typed inputs, memory for each output that needs some, and a struct of results."""

from dataclasses import dataclass

from drydock.export import function_docs
from drydock.export.function_interface import FunctionInterface, IOType
from drydock.export.go import text as go_text
from drydock.schema.function import ValueKind

SUFFIXES = ("Measure", "Bind", "Outputs")


@dataclass(frozen=True)
class GoFunction:
    name: str
    has_model: bool
    doc: str
    generics: str
    own_generics: str  # those of the struct of results
    own_types: str  # the same, with no constraints
    inputs: list[str]  # parameters
    memories: list[str]  # parameters that follow those, but not when measuring
    input_count: int
    arguments: list[str]
    measured: list[str]  # the arguments when measuring
    fields: str
    results: list[tuple[str, str]]  # a field and its value


def _element(io_type: IOType) -> str:
    return go_text.element(io_type.dtypes, io_type.group)


def _go_type(io_type: IOType, holder: str) -> str:
    is_tensor = io_type.kind == ValueKind.TENSOR
    return f"drydock.{holder}[{_element(io_type)}]" if is_tensor else go_text.NUMBERS[io_type.kind.name][0]


def _argument(kind: str, word: str) -> str:
    if kind in go_text.SCALARS:
        return f"drydock.{go_text.SCALARS[kind][1]}({word})"
    return word if kind == "NONE" else f"{word}.Arg()"


def _no_memory(output: IOType) -> str:
    """It still gives the dtype, which is checked against the result's."""
    return f"{_go_type(output, 'Ptr')}{{}}.Arg()" if output.kind == ValueKind.TENSOR else "drydock.None()"


def _result(index: int, output: IOType) -> str:
    if output.kind == ValueKind.TENSOR:
        return f"drydock.OutputOf[{_element(output)}](&found[{index}])"
    return f"found[{index}].Number().{go_text.NUMBERS[output.kind.name][1]}()"


def go_function(interface: FunctionInterface, name: str) -> GoFunction:
    count, io_types = len(interface.inputs), (*interface.inputs, *interface.outputs)
    spelt = go_text.spell_locals([one.name for one in io_types] + [one.name for one in interface.checked], ["outputs"])
    words, fixed_words = spelt[: len(io_types)], spelt[len(io_types) :]
    inputs = list(zip(words, interface.inputs, strict=False))
    outputs = list(zip(words[count:], interface.outputs, strict=True))
    fixed = [(word, one.value.kind.name, one.value) for word, one in zip(fixed_words, interface.checked, strict=True)]
    given = [_argument(one.kind.name, word) for word, one in inputs]
    checks = [
        f"drydock.String({go_text.string(word)}), {go_text.constant(value)}, {_argument(kind, word)}"
        for word, kind, value in fixed
    ]
    takes_workspace = interface.has_workspace and not interface.function.model
    fields = go_text.spell_exported([one.name for one in interface.outputs], ["Workspace"])
    own_groups = sorted({one.group for one in interface.outputs if one.group is not None})
    return GoFunction(
        name,
        has_model=bool(interface.function.model),
        doc=go_text.quoted_comment(function_docs.documentation(interface, words, fixed_words)),
        generics=go_text.type_parameters(
            interface.combinations, {one.group for one in io_types if one.group is not None}
        ),
        own_generics=go_text.type_parameters(interface.combinations, own_groups),
        own_types=f"[{', '.join(f'D{group}' for group in own_groups)}]" * bool(own_groups),
        inputs=[
            *(f"{word} {_go_type(one, 'Tensor')}" for word, one in inputs),
            *(f"{word} {go_text.SCALARS.get(kind, ['drydock.Arg'])[0]}" for word, kind, _ in fixed),
        ],
        memories=[
            *(f"{word} {_go_type(one, 'Ptr')}" for word, one in outputs if one.owns_memory),
            *["workspace drydock.Ptr[byte]"] * takes_workspace,
        ],
        input_count=count,
        arguments=[
            *given,
            *(f"{word}.Arg()" if one.owns_memory else _no_memory(one) for word, one in outputs),
            "workspace.Arg()" if takes_workspace else "drydock.None()",
            *checks,
        ],
        measured=[*given, *map(_no_memory, interface.outputs), "drydock.None()", *checks],
        fields=go_text.fields(
            [
                *((field, _go_type(one, "Output")) for field, one in zip(fields, interface.outputs, strict=True)),
                ("Workspace", "int"),
            ]
        ),
        results=[(fields[index], _result(index, one)) for index, one in enumerate(interface.outputs)],
    )
