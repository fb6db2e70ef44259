"""`--to rust`: a crate with a typed function for each kernel and declared function, and a copy of `drydock`."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from drydock.export import kernel_docs
from drydock.export.files import Files
from drydock.export.interface import Fixed, Interface, Parameter, Type, TypeKind, interfaces
from drydock.export.names import RUST, spell, spell_functions
from drydock.export.rendering import render
from drydock.export.runtime import runtime_files, runtime_folder
from drydock.export.rust import text as rust_text
from drydock.export.rust.functions import rust_functions
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Contents

_OWN_ITEMS = ("bundle", "drydock")
_OWN_PARAMETERS = ("on", "grid")
_OWN_FIELDS = ("variant",)
_OWN_CRATES = ("alloc", "core", "cudarc", "drydock", "float8", "half", "proc_macro", "std", "test")


@dataclass(frozen=True)
class _Function:
    name: str
    lookup: str
    doc: list[str]
    generics: list[str]
    dtypes: list[str]  # the generic types, without their bounds
    combinations: list[str]
    parameters: list[str]
    arguments: list[str]
    options: list[tuple[str, str]]  # the name as a literal, and the parameter
    constants: list[tuple[str, str, str]]  # the name as a literal, the field and its type


def _dtype_rows(interface: Interface, groups: list[int]) -> list[str]:
    """The generic types that were built together. Where a buffer was None, any of its dtypes will do."""
    built = [sorted(filter(None, set(column))) for column in zip(*interface.combinations, strict=True)]
    rows = {
        row
        for dtypes in interface.combinations
        for row in itertools.product(*([dtypes[group]] if dtypes[group] else built[group] for group in groups))
    }
    return [rust_text.tuple_of([rust_text.ELEMENTS[str(dtype)] for dtype in row]) for row in sorted(rows)]


def _option_type(typ: Type) -> str:
    return (not typ.optional and rust_text.SCALARS.get(typ.kind.name)) or "drydock::Arg<'_>"


def _field_type(typ: Type) -> str | None:
    """Only numbers have fields, so that asking allocates nothing. Sizes are `usize`, as a grid's arithmetic wants."""
    if typ.optional or typ.kind == TypeKind.TEXT:
        return None
    is_size = typ.kind == TypeKind.INT and all(choice.number >= 0 for choice in typ.choices)
    return "usize" if is_size else rust_text.SCALARS.get(typ.kind.name)


def _function(interface: Interface, name: str) -> _Function:
    given = interface.parameters
    words = spell([one.name for one in given], RUST, reserved=_OWN_PARAMETERS)
    count = len(given) - len(interface.options)
    types = [rust_text.parameter_type(one.type) for one in given[:count]]
    types += [_option_type(one.type) for one in interface.options]
    groups = sorted({int(group) for text in types for group in re.findall(r"<D(\d+)>", text)})
    passed = iter(words)
    arguments = [
        next(passed)
        if isinstance(one, Parameter)
        else (rust_text.constant(one.value) if isinstance(one, Fixed) else "drydock::Arg::OMITTED")
        for one in interface.arguments
    ]
    fields = spell([one.name for one in interface.constants], RUST, reserved=_OWN_FIELDS)
    described = [
        (word, kernel_docs.describe(one.type) + kernel_docs.remark(one)) for word, one in zip(words, given, strict=True)
    ]
    return _Function(
        name,
        lookup=rust_text.string(interface.lookup),
        doc=rust_text.quoted_comment(kernel_docs.documentation(interface, described)),
        generics=[f"D{group}: drydock::Dtype" for group in groups],
        dtypes=[f"D{group}" for group in groups],
        combinations=_dtype_rows(interface, groups) if groups else [],
        parameters=[f"{word}: {text}" for word, text in zip(words, types, strict=True)],
        arguments=arguments,
        options=[(rust_text.string(one.name), word) for one, word in zip(interface.options, passed, strict=True)],
        constants=[
            (rust_text.string(one.name), field, text)
            for one, field in zip(interface.constants, fields, strict=True)
            if (text := _field_type(one.type))
        ],
    )


def _crate_copy(package: str) -> dict[str, bytes]:
    """Copy the `drydock` crate under another name, since Cargo refuses two path packages of one name."""
    folder = runtime_folder().parent / "rust"
    if not (folder / "Cargo.toml").is_file():
        raise DrydockError(f"the crate's sources are missing from {folder}. Install triton-drydock again.")
    manifest = (folder / "Cargo.toml").read_text().replace('name = "drydock"', f'name = "{package}"', 1)
    paths = [folder / "build.rs", folder / "rustfmt.toml", *sorted(folder.glob("src/**/*.rs"))]
    return {
        "Cargo.toml": f"{manifest}\n[lib]\ndoctest = false\n".encode(),
        **{path.relative_to(folder).as_posix(): path.read_bytes() for path in paths},
        **{f"runtime/{name}": content for name, content in runtime_files().items()},
    }


def export_rust(contents: Contents, name: str, bundle: bytes) -> Files:
    kernels = interfaces(contents)
    names = spell([kernel.name for kernel in kernels], RUST, reserved=_OWN_ITEMS)
    (crate,) = spell([name], RUST, reserved=_OWN_CRATES)
    copy = "-".join(["drydock-for", *filter(None, name.lower().split("_"))])
    function_names = spell_functions([function.name for function in contents.functions], RUST, {*_OWN_ITEMS, *names})
    values = {
        "crate": crate,
        "copy": copy,
        "functions": list(map(_function, kernels, names)),
        "declared": rust_functions(contents.functions, function_names),
    }
    return {
        **{
            path: render(f"rust/{Path(path).name}.j2", **values)
            for path in ("Cargo.toml", "src/lib.rs", "src/kernels.rs")
        },
        "src/kernels.dock": bundle,
        **{f"drydock/{path}": content for path, content in _crate_copy(copy).items()},
    }
