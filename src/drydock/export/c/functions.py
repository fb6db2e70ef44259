"""Declared functions as C: a struct of inputs, a struct of outputs, and the calls that take them."""

from dataclasses import dataclass

from drydock.export import c_text, function_docs
from drydock.export.function_interface import FunctionInterface, IOType
from drydock.export.names import C, spell
from drydock.schema.function import ValueKind

SUFFIXES = ("_inputs", "_outputs", "_measure", "_bind")


@dataclass(frozen=True)
class _Field:
    name: str
    type: str  # of the number, or of the tensor's `data`
    is_tensor: bool
    dtype: str  # the constant, or "" if `data` is a drydock_arg
    owns_memory: bool = False
    maker: str = ""
    member: str = ""


@dataclass(frozen=True)
class CFunction:
    name: str
    doc: str
    inputs: list[_Field]
    outputs: list[_Field]
    checked: list[tuple[str, str]]  # a member of the inputs, and the initializer of the value that it must have
    has_model: bool

    @property
    def has_inputs(self) -> bool:
        return bool(self.inputs or self.checked)


def _field(name: str, io_type: IOType, is_constant: bool) -> _Field:
    if io_type.kind != ValueKind.TENSOR:
        c_type, maker, member = c_text.SCALARS[io_type.kind.name]
        return _Field(name, c_type, False, "", maker=maker, member=member)
    if len(io_type.dtypes) > 1:
        return _Field(name, "drydock_arg ", True, "", io_type.owns_memory)
    (dtype,) = io_type.dtypes
    pointer = f"{'const ' * is_constant}{c_text.element(dtype)} *"
    return _Field(name, pointer, True, f"DRYDOCK_{dtype.upper()}", io_type.owns_memory)


def c_function(interface: FunctionInterface, name: str) -> CFunction:
    # In C++ a member may not have its struct's name.
    inputs = spell([one.name for one in interface.inputs], C, reserved=[f"{name}_inputs"])
    checked = spell([one.name for one in interface.checked], C, reserved=[f"{name}_inputs", *inputs])
    outputs = spell([one.name for one in interface.outputs], C, reserved=["workspace", f"{name}_outputs"])
    read_only = {index for index, one in enumerate(interface.inputs) if not one.written}
    return CFunction(
        name,
        function_docs.documentation(interface, [*inputs, *outputs], checked),
        [_field(word, one, not one.written) for word, one in zip(inputs, interface.inputs, strict=True)],
        [
            _field(word, one, not read_only.isdisjoint(one.memories))
            for word, one in zip(outputs, interface.outputs, strict=True)
        ],
        [(word, c_text.initializer(one.value)) for word, one in zip(checked, interface.checked, strict=True)],
        interface.function.model is not None,
    )
