"""`--to tvm-ffi`: a shared library that `tvm_ffi.load_module` opens."""

import importlib.resources
from collections.abc import Collection
from dataclasses import dataclass

from drydock.export import c_text, kernel_docs
from drydock.export.c.api import embedding, runtime_sources
from drydock.export.compiling import compile_library
from drydock.export.files import Files
from drydock.export.function_interface import function_interface
from drydock.export.interface import Fixed, Interface, Parameter, Tuned, Type, TypeKind, interfaces
from drydock.export.model_interface import model_interfaces
from drydock.export.names import TVM_FFI, spell, spell_functions
from drydock.export.rendering import render
from drydock.export.tvm_ffi.functions import INSTANCE_METHODS, tvm_function, tvm_model
from drydock.schema.constants import to_value
from drydock.schema.dtypes import DTYPE_TABLE, FLOAT_DTYPES
from drydock.schema.kernel import Contents
from drydock.schema.values import NONE, Value

_SHIM = ("tvm_abi.h", "tvm_call.h", "tvm_call.c", "tvm_values.c")
# The host supplies TVM-FFI's functions. Binding them at load makes a missing one an error then, not a crash later.
_FLAGS = ("-std=c11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-DDRYDOCK_API=", "-pthread", "-Wl,-z,now")


@dataclass(frozen=True)
class _Function:
    name: str
    signature: str
    doc: str
    slots: list[str]
    argument_count: int


def _has_descriptor(typ: Type) -> bool:
    return typ.kind == TypeKind.DESCRIPTOR or any(map(_has_descriptor, (*typ.items, *typ.alternatives)))


def _arg_spec(typ: Type, fixed: Collection[Value]) -> str:
    """An initializer for a `tvm_arg_spec`. A value carries its type, but a tensor may mean a descriptor.

    A block shape may have come from the example's sizes, so it is filled in only if it is made of `fixed` constexprs.
    """
    if typ.kind == TypeKind.DESCRIPTOR:
        is_fixed = len(typ.blocks) == 1 and all(to_value(size) in fixed for size in typ.blocks[0])
        block = typ.blocks[0] if is_fixed else ()
        shape = f", .count = {len(block)}, .block = {c_text.braced(list(map(str, block)))}" if block else ""
        return f"{{.kind = TVM_DESCRIPTOR{shape}}}"
    others = {one.kind for one in typ.alternatives}
    if TypeKind.DESCRIPTOR in others and TypeKind.TUPLE not in others:
        return "{.kind = TVM_DESCRIPTOR_IF_TUPLE}"
    if any(map(_has_descriptor, typ.items)):
        items = c_text.braced([_arg_spec(item, fixed) for item in typ.items])
        return f"{{.kind = TVM_PLAIN, .count = {len(typ.items)}, .items = (const tvm_arg_spec[]){items}}}"
    return "{.kind = TVM_PLAIN}"


def _slot(argument: Parameter | Fixed | Tuned, fixed: Collection[Value]) -> str:
    if isinstance(argument, Parameter):
        none_omits = argument.tuned and NONE not in argument.type.choices
        spec = "{.kind = TVM_NONE_OMITS}" if none_omits else _arg_spec(argument.type, fixed)
        return f"{{.name = {c_text.string(argument.name)}, .spec = {spec}}}"
    return f"{{.value = {c_text.initializer(argument.value)}}}" if isinstance(argument, Fixed) else "{.name = NULL}"


def _function(interface: Interface, name: str) -> _Function:
    signature = ", ".join(parameter.name for parameter in interface.parameters)
    rows = [(one.name, kernel_docs.describe(one.type) + kernel_docs.remark(one)) for one in interface.parameters]
    text = f"{name}({', '.join(filter(None, ('grid', signature)))})\n\n{kernel_docs.documentation(interface, rows)}"
    fixed = {one.value for one in interface.arguments if isinstance(one, Fixed)}
    slots = [_slot(argument, fixed) for argument in (*interface.arguments, *interface.options)]
    return _Function(name, signature, "\n".join(c_text.printable_lines(text)), slots, len(interface.arguments))


def library_sources(contents: Contents, name: str, bundle_bytes: bytes) -> Files:
    kernels = interfaces(contents)
    names = spell([kernel.name for kernel in kernels], TVM_FFI, suffixes=("_constant",))
    taken = {*names, *(f"{word}_constant" for word in names)}
    models = model_interfaces(contents.functions)
    taken |= set(INSTANCE_METHODS if models else ())
    function_names = spell_functions([function.name for function in contents.functions], TVM_FFI, taken)
    loaders = spell([f"load{one.qualifier}" for one in models], TVM_FFI, reserved={*taken, *function_names})
    values = {
        **embedding(kernels, contents.functions, name, bundle_bytes),
        "functions": list(map(_function, kernels, names)),
        "declared": list(map(tvm_function, map(function_interface, contents.functions), function_names)),
        "models": [tvm_model(one, loader, function_names) for one, loader in zip(models, loaders, strict=True)],
        "loaders": {at: loader for one, loader in zip(models, loaders, strict=True) for at in one.functions},
    }
    # A library of kernels alone must not need the host to have an allocator or views.
    files = (*_SHIM, *["tvm_function.c"] * bool(contents.functions), *["tvm_model.c"] * bool(models))
    shim = importlib.resources.files("drydock.export.tvm_ffi") / "templates"
    dtypes = [dtype for dtype in DTYPE_TABLE if dtype.dlpack_code is not None]
    dtypes.sort(key=lambda dtype: dtype.name not in FLOAT_DTYPES)
    return {
        "module.c": render("tvm_ffi/module.c.j2", **values),
        "module.c.dock": bundle_bytes,
        "tvm_dtypes.inc": render("tvm_ffi/tvm_dtypes.inc.j2", dtypes=dtypes),
        **{file: (shim / file).read_bytes() for file in files},
        **runtime_sources(),
    }


def export_tvm_ffi(contents: Contents, name: str, bundle_bytes: bytes) -> Files:
    sources = library_sources(contents, name, bundle_bytes)
    inputs = [file for file in sources if file.endswith(".c")]
    # An instance may outlive its module, and still needs the code.
    flags = [*_FLAGS, *["-Wl,-z,nodelete"] * ("tvm_model.c" in sources)]
    return {f"{name}.so": compile_library(sources, inputs, flags, "tvm-ffi")}
