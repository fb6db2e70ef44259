"""Cuts a kernel's Python files down to the functions that it was compiled from. Other lines become empty."""

import contextlib
import functools
import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from drydock.schema.kernel import Contents

_LOCATION = re.compile(rb'"(/[^"\n]*)":(\d{1,9}):\d')
_SYMBOL = re.compile(rb"tt\.func (?:\w+ )?@([^(\n]*)")
_DEFINITION = re.compile(r"def\s+(\w+)")
_FILLER = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


@dataclass
class _Function:
    name: str
    indent: int
    first: int  # the line of its first decorator
    last: int
    is_jit: bool


def _lines_of(source: bytes) -> list[str]:
    source = re.sub(rb"\r\n?", b"\n", source)
    try:
        text = source.decode(tokenize.detect_encoding(io.BytesIO(source).readline)[0])
    except (SyntaxError, LookupError, ValueError):
        text = source.decode(errors="replace")
    return text.split("\n")


def statements(lines: list[str]) -> Iterator[tuple[int, int]]:
    """The first and last line of each logical line. A file that is already cut has no valid indentation to parse."""
    first = 0
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens((f"{line.lstrip()}\n" for line in lines).__next__):
            if token.type == tokenize.NEWLINE and first:
                yield first, token.start[0]
                first = 0
            elif token.type not in (*_FILLER, tokenize.NEWLINE):
                first = first or token.start[0]


@functools.lru_cache(maxsize=64)
def _outline(source: bytes) -> tuple[list[str], dict[int, _Function]]:
    """The file's lines, and the innermost function at each line that has one."""
    lines, owners = _lines_of(source), dict[int, _Function]()
    enclosing: list[_Function] = []
    decorators: list[int] = []
    for first, last in statements(lines):
        text = lines[first - 1].lstrip()
        indent = len(lines[first - 1].lstrip("\f")) - len(text)
        while enclosing and enclosing[-1].indent >= indent:
            enclosing.pop()
        if text.startswith("@"):
            decorators.append(first)
            continue
        if definition := _DEFINITION.match(text):
            is_jit = any("jit" in lines[number - 1] for number in decorators)
            first = min(decorators, default=first)
            enclosing.append(_Function(definition[1], indent, first, last, is_jit))
        decorators = []
        for function in enclosing[-1:]:
            function.last = last
            owners |= dict.fromkeys(range(first, last + 1), function)
    return lines, owners


@functools.lru_cache(maxsize=256)
def _cut(source: bytes, located: frozenset[int], symbols: str) -> bytes:
    lines, owners = _outline(source)
    # Patched source may be located in a function that is no kernel. A helper's symbol is `module.name__types`.
    used = {
        (function.first, function.last)
        for function in filter(None, map(owners.get, located))
        if function.is_jit or re.search(rf'(?m)(^|[".]){function.name}(__|"|$)', symbols)
    }
    kept = {number: lines[number - 1] for first, last in used for number in range(first, last + 1)}
    return "".join(f"{kept.get(number, '')}\n" for number in range(1, max(kept, default=0) + 1)).encode(
        errors="replace"
    )


class _UsedStages(Mapping[str, bytes]):
    def __init__(self, stages: Mapping[str, bytes]) -> None:
        self._stages = stages

    @functools.cached_property
    def _uses(self) -> tuple[Mapping[str, set[int]], str]:
        """The lines of each file, and the functions' symbols, in the IR before anything was inlined."""
        text, lines = self._stages.get("source", b""), defaultdict(set)
        for file, number in _LOCATION.findall(text):
            lines[f"file:{file.decode(errors='replace')}"].add(int(number))
        return lines, b"\n".join(_SYMBOL.findall(text)).decode(errors="replace")

    def __getitem__(self, name: str) -> bytes:
        if not name.startswith("file:"):
            return self._stages[name]
        lines, symbols = self._uses
        return _cut(self._stages[name], frozenset(lines.get(name, ())), symbols)

    def __contains__(self, name: object) -> bool:
        return name in self._stages

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)


def with_used_source(contents: Contents) -> Contents:
    """Whatever is made to be shared goes through this, since an older bundle holds whole files."""
    kernels = (
        replace(kernel, variants=tuple(replace(one, stages=_UsedStages(one.stages)) for one in kernel.variants))
        for kernel in contents.kernels
    )
    return replace(contents, kernels=tuple(kernels))
