"""Names, types, constants and a script's text as Go source."""

import math
import re
from collections.abc import Collection, Sequence

from drydock.export.c_text import printable_lines
from drydock.export.names import Language, spell
from drydock.schema.dtypes import DTYPE_TABLE
from drydock.schema.values import Kind, Value

# Keywords, then the predeclared names, and the type parameters of an export.
_WORDS = r"""
    break case chan const continue default defer else fallthrough for func go goto if import interface map package
    range return select struct switch type var
    _ any bool byte comparable complex64 complex128 error false float32 float64 iota nil rune string true uintptr
    u?int(8|16|32|64)? D\d+
"""
GO = Language(re.compile("|".join(_WORDS.split())), re.compile("(?!)"))

# A module of one of these names cannot be imported: Go, its standard library or Windows has taken it.
TAKEN_PACKAGES = """
    C all cmd documentation drydock init internal main std testdata tool toolchain vendor work
    archive arena bufio builtin bytes cmp compress container context crypto database debug embed encoding errors expvar
    flag fmt hash html image index io iter log maps math mime net os path plugin reflect regexp runtime simd slices sort
    strconv strings structs sync syscall testing text time unicode unique unsafe uuid weak aux con nul prn
"""

ELEMENTS = {
    **{dtype.name: f"drydock.{dtype.name.upper()}" for dtype in DTYPE_TABLE},
    **{dtype.name: dtype.tl_name for dtype in DTYPE_TABLE if dtype.kind in ("int", "uint")},
    "u1": "bool",
    "fp32": "float32",
    "fp64": "float64",
}
# By the name of a kind: the Go type, and the word for it in the binding's constructors and in `Number`.
NUMBERS = {"BOOL": ("bool", "Bool"), "INT": ("int", "Int"), "UINT": ("uint64", "Uint"), "FLOAT": ("float64", "Float")}
SCALARS = NUMBERS | dict.fromkeys(("TEXT", "STRING", "SYMBOL"), ("string", "String"))
_OWN_LOCALS = ("drydock", "embedded", "err", "found", "graph", "grid", "model", "on", "workspace")


def exported(name: str) -> str:
    """`LayerNormFwd` for `_layer_norm_fwd`. A name in capitals, such as `BLOCK_M`, stays as it is."""
    escaped = re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):04x}", name).strip("_")
    word = escaped if escaped.isupper() else re.sub(r"(?:^|_+)([a-z])", lambda found: found[1].upper(), escaped)
    return word if word[:1].isalpha() else f"X{word}"


def spell_exported(names: Sequence[str], reserved: Collection[str] = ()) -> list[str]:
    return spell(list(map(exported, names)), GO, reserved=reserved)


def spell_locals(names: Sequence[str], own: Collection[str] = ()) -> list[str]:
    return spell(names, GO, reserved=(*_OWN_LOCALS, *own))


def element(dtypes: Sequence[str], group: int | None) -> str:
    return ELEMENTS[dtypes[0]] if group is None else f"D{group}"


def type_parameters(combinations: Sequence[Sequence[str | None]], groups: Collection[int]) -> str:
    """Each takes the dtypes that its group was built with. The runtime checks which go together."""
    unions = {group: sorted({ELEMENTS[dtype] for row in combinations if (dtype := row[group])}) for group in groups}
    return f"[{', '.join(f'D{group} ' + ' | '.join(unions[group]) for group in sorted(groups))}]" if groups else ""


def string(text: str) -> str:
    data = text.encode(errors="backslashreplace")  # as the bundle does
    return '"' + "".join(chr(one) if 32 <= one < 127 and one not in b'"\\' else f"\\x{one:02x}" for one in data) + '"'


def constant(value: Value) -> str:
    """An expression of type `drydock.Arg`."""
    if value.kind == Kind.TUPLE:
        return f"drydock.Tuple({', '.join(map(constant, value.items))})"
    if value.kind in (Kind.NONE, Kind.OMITTED):
        return f"drydock.{value.kind.name.capitalize()}()"
    if value.kind == Kind.FLOAT:  # Go's literals have no infinity, NaN or negative zero
        is_plain = math.isfinite(value.plain) and value.number != 1 << 63
        literal = repr(value.plain) if is_plain else f"drydock.Number({value.number % 2**64:#x}).Float()"
    else:
        literal = string(value.text) if value.kind in (Kind.STRING, Kind.SYMBOL) else str(value.plain).lower()
    return f"drydock.{SCALARS[value.kind.name][1]}({literal})"


def quoted_comment(text: str) -> str:
    """A code block of a doc comment, in which no line is a directive and gofmt changes nothing."""
    lines = (re.sub(r"^(\s*)\+(?=build)", r"\1<U+002B>", line) for line in printable_lines(text))
    return "\n".join(f"//\t{line}".rstrip() for line in lines)


def fields(rows: Sequence[tuple[str, str]]) -> str:
    """The body of a struct, aligned as gofmt would."""
    width = max((len(name) for name, _ in rows), default=0)
    return "struct {\n" + "".join(f"\t{name:{width}} {typ}\n" for name, typ in rows) + "}" if rows else "struct{}"
