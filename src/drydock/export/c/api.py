"""`--to c`: a header with a typed function for each kernel and declared function, and all that it needs to build."""

import hashlib
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from drydock.export import c_text, kernel_docs
from drydock.export.c import functions as c_functions
from drydock.export.files import Files
from drydock.export.function_interface import FunctionInterface, function_interface
from drydock.export.interface import Fixed, Interface, Parameter, Type, TypeKind, interfaces, leaves
from drydock.export.model_interface import model_interfaces
from drydock.export.names import C, spell, spell_functions
from drydock.export.rendering import render
from drydock.export.runtime import runtime_files
from drydock.schema.dtypes import DTYPE_SIZES
from drydock.schema.function import Function, ValueKind
from drydock.schema.kernel import Contents

_OWN_PARAMETERS = ("grid", "stream", "settings", "constants")
_SUFFIXES = ("_select", "_constants")


@dataclass(frozen=True)
class _Function:
    name: str
    doc: str
    parameters: list[str]
    arguments: list[str]
    options: list[tuple[str, str]]  # the name and the value
    constants: list[tuple[str, str, str, str]]  # the Python name, the field, its type, and the member to read


@dataclass(frozen=True)
class _Model:
    load: str
    bind: str
    doc: str
    function: int  # the position of one that has it


def _is_typed(typ: Type) -> bool:
    """Whether a C type fits. If none does, the caller passes a drydock_arg."""
    if typ.kind == TypeKind.POINTER:
        return len(typ.dtypes) == 1 and not typ.sized
    if typ.kind == TypeKind.TEXT:
        return not any("\0" in choice.text for choice in typ.choices)
    return typ.kind == TypeKind.DESCRIPTOR or (typ.kind not in (TypeKind.ANY, TypeKind.NONE) and not typ.optional)


def _c_type(typ: Type) -> str:
    if not _is_typed(typ):
        return "drydock_arg "
    if typ.kind == TypeKind.POINTER:
        return f"{c_text.element(typ.dtypes[0])} *"
    return "const drydock_descriptor *" if typ.kind == TypeKind.DESCRIPTOR else c_text.SCALARS[typ.kind.name][0]


def _expression(typ: Type, names: Iterator[str]) -> str:
    """The drydock_arg for one argument, from the next of the C parameters."""
    if not _is_typed(typ):
        return next(names)
    if typ.kind == TypeKind.TUPLE:
        items = [_expression(item, names) for item in typ.items]
        return f"drydock_tuple({f'(const drydock_arg[]){c_text.braced(items)}' if items else 'NULL'}, {len(items)})"
    name = next(names)
    if typ.kind == TypeKind.POINTER:
        made = f"drydock_pointer((uintptr_t){name}, DRYDOCK_{typ.dtypes[0].upper()})"
    elif typ.kind == TypeKind.DESCRIPTOR:
        made = f"drydock_tensor_descriptor({name})"
    else:
        made = f"{c_text.SCALARS[typ.kind.name][1]}({name})"
    return f"{name} ? {made} : drydock_none()" if typ.optional else made


def _description(typ: Type, parameter: Parameter) -> str:
    null = " (NULL)" if typ.optional and _is_typed(typ) else ""
    return kernel_docs.describe(typ) + null + kernel_docs.remark(parameter)


def _constants(constants: Sequence[Parameter]) -> Iterator[tuple[str, str, str, str]]:
    fields = spell([constant.name for constant in constants], C, reserved=["variant"])
    for field, constant in zip(fields, constants, strict=True):
        typ = constant.type
        is_scalar = typ.kind.name in c_text.SCALARS and _is_typed(typ) and not typ.optional
        c_type, _, member = c_text.SCALARS[typ.kind.name] if is_scalar else ("drydock_arg ", "", "")
        yield constant.name, field, c_type, member


def _function(interface: Interface, name: str) -> _Function:
    found = [(*leaf, one) for one in interface.parameters for leaf in leaves(one.name, one.type, _is_typed)]
    names = spell([leaf[0] for leaf in found], C, reserved=(*_OWN_PARAMETERS, f"{name}_constants"))
    named = [(word, typ, parameter) for word, (_, typ, parameter) in zip(names, found, strict=True)]
    remaining = iter(names)
    arguments = [
        _expression(one.type, remaining)
        if isinstance(one, Parameter)
        else (c_text.initializer(one.value) if isinstance(one, Fixed) else "drydock_omitted()")
        for one in interface.arguments
    ]
    return _Function(
        name,
        kernel_docs.documentation(interface, [(word, _description(typ, parameter)) for word, typ, parameter in named]),
        [_c_type(typ) + word for word, typ, _ in named],
        arguments,
        [(option.name, _expression(option.type, remaining)) for option in interface.options],
        list(_constants(interface.constants)),
    )


def _own_elements(kernels: Sequence[Interface], declared: Sequence[FunctionInterface]) -> dict[str, int]:
    """The bits in each element type that a parameter points to and C lacks."""
    parameters = itertools.chain.from_iterable(kernel.parameters for kernel in kernels)
    types = (typ for parameter in parameters for _, typ in leaves(parameter.name, parameter.type, _is_typed))
    used = {typ.dtypes[0] for typ in types if typ.kind == TypeKind.POINTER and _is_typed(typ)}
    io_types = (io_type for one in declared for io_type in (*one.inputs, *one.outputs))
    used |= {one.dtypes[0] for one in io_types if one.kind == ValueKind.TENSOR and len(one.dtypes) == 1}
    return {dtype: 8 * DTYPE_SIZES[dtype] for dtype in sorted(used - set(c_text.NATIVE_ELEMENTS))}


def _amalgamation(sources: Files) -> str:
    """One translation unit, so that its private functions can be static and a linker takes all of it or none."""
    included: set[str] = set()

    def expanded(path: str) -> str:
        def include(found: re.Match[str]) -> str:
            name = posixpath.normpath(posixpath.join(posixpath.dirname(path), found[1]))
            if name in included:
                return ""
            included.add(name)
            return found[0] if found[1] == "drydock.h" else expanded(name) + "\n"

        return re.sub(r'^#include "(.+)".*\n', include, sources[path].decode(), flags=re.MULTILINE)

    return expanded("src/drydock.c").rstrip() + "\n"


def runtime_sources() -> Files:
    """`drydock.h` and `drydock_runtime.c`."""
    sources = runtime_files()
    runtime = render("c/drydock_runtime.c.j2", sources=_amalgamation(sources))
    return {"drydock.h": sources["include/drydock.h"], "drydock_runtime.c": runtime}


def embedding(
    kernels: Sequence[Interface], functions: Sequence[Function], name: str, bundle_bytes: bytes
) -> dict[str, object]:
    """The values for `c/embedded.c.j2`, which expects the bundle beside the file that includes it."""
    lookups = {"kernel": [kernel.lookup for kernel in kernels], "function": [one.name for one in functions]}
    return {"name": name, "lookups": lookups, "digest": hashlib.sha256(bundle_bytes).hexdigest()}


def _models(contents: Contents, name: str, function_names: Sequence[str], taken: set[str]) -> Iterator[_Model]:
    models = model_interfaces(contents.functions)
    taken = taken | {word + suffix for word in function_names for suffix in ("", *c_functions.SUFFIXES)}
    words = spell(
        [f"{name}{one.qualifier}_{verb}_weights" for one in models for verb in ("load", "bind")], C, reserved=taken
    )
    for one, load, bind in zip(models, words[::2], words[1::2], strict=True):
        yield _Model(load, bind, one.documentation(function_names), one.functions[0])


def export_c(contents: Contents, name: str, bundle_bytes: bytes) -> Files:
    kernels = interfaces(contents)
    full_names = [f"{name}_{kernel.name}" for kernel in kernels]
    names = spell(full_names, C, reserved=[f"{name}_bundle"], suffixes=_SUFFIXES)
    declared = list(map(function_interface, contents.functions))
    taken = {f"{name}_bundle", *(word + suffix for word in names for suffix in ("", *_SUFFIXES))}
    full_names = [f"{name}_{function.name}" for function in contents.functions]
    function_names = spell_functions(full_names, C, taken, suffixes=c_functions.SUFFIXES)
    values = {
        **embedding(kernels, contents.functions, name, bundle_bytes),
        "declared": list(map(c_functions.c_function, declared, function_names)),
        "functions": list(map(_function, kernels, names)),
        "models": list(_models(contents, name, function_names, taken)),
        "elements": _own_elements(kernels, declared),
    }
    return {
        f"{name}.h": render("c/kernels.h.j2", **values),
        f"{name}.c": render("c/kernels.c.j2", **values),
        f"{name}.c.dock": bundle_bytes,
        "CMakeLists.txt": render("c/CMakeLists.txt.j2", name=name),
        **runtime_sources(),
    }
