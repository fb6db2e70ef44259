"""Describes declared functions and models as the C initializers that `tvm_function.c` and `tvm_model.c` read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from drydock.export import c_text, function_docs
from drydock.export.function_interface import FunctionInterface
from drydock.export.model_interface import ModelInterface
from drydock.schema.constants import to_value
from drydock.schema.function import TreeSpec, ValueKind

INSTANCE_METHODS = ("reset", "synchronize", "new_instance")


@dataclass(frozen=True)
class TvmFunction:
    name: str
    signature: str
    doc: str
    inputs: list[str]  # initializers for `tvm_input`
    checked: list[str]  # initializers for `tvm_slot`
    output_count: int
    result: str  # an initializer for a `tvm_tree_spec`


def _constant(value: object) -> str:
    return f"{{.kind = TVM_CONSTANT, .value = {c_text.initializer(to_value(value))}}}"


def _tree_spec(spec: TreeSpec) -> str:
    if spec.kind == "port":
        return "{.kind = TVM_OUTPUT}"
    if spec.kind == "fixed":
        return _constant(json.loads(spec.text))
    items = list(map(_tree_spec, spec.items))
    is_mapping = spec.kind in ("dict", "record")
    if is_mapping:
        items = [part for key, item in zip(spec.keys, items, strict=True) for part in (_constant(key), item)]
    held = f", .count = {len(items)}, .items = (const tvm_tree_spec[]){c_text.braced(items)}" if items else ""
    return f"{{.kind = {'TVM_MAPPING' if is_mapping else 'TVM_SEQUENCE'}{held}}}"


def tvm_function(interface: FunctionInterface, name: str) -> TvmFunction:
    function = interface.function
    inputs = [
        c_text.braced([c_text.string(given), "true" if io_type.kind == ValueKind.FLOAT else "false"])
        for given, io_type in zip(function.inputs, interface.inputs, strict=True)
    ]
    paths = [one.path for one in interface.checked]
    checked = [
        f"{{.name = {c_text.string(one.path)}, .value = {c_text.initializer(one.value)}}}" for one in interface.checked
    ]
    signature = ", ".join((*function.inputs, *paths))
    text = function_docs.documentation(interface, [*function.inputs, *function.outputs], paths)
    doc = "\n".join(c_text.printable_lines(f"{name}({signature})\n\n{text}"))
    return TvmFunction(name, signature, doc, inputs, checked, len(function.outputs), _tree_spec(function.result))


@dataclass(frozen=True)
class TvmModel:
    loader: str
    doc: str
    functions: tuple[int, ...]


def tvm_model(interface: ModelInterface, loader: str, function_names: Sequence[str]) -> TvmModel:
    text = (
        f"{loader}(weights, device=None, convert=False)\n\n{interface.documentation(function_names)} This gives an "
        f"instance of it, as a map of those functions and of {', '.join(INSTANCE_METHODS)}."
    )
    return TvmModel(loader, "\n".join(c_text.printable_lines(text)), interface.functions)
