"""What the text of a kernel's MLIR says. Only the entry function's signature is parsed in full."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from drydock.model.errors import DrydockError

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_MAYBE_OPEN = f"{_STRING}?"  # for searches, which would else go to the line's end from each escaped quote
_MOST_FORMALS = 4096
_HEADER = re.compile(rf"^ *tt\.func public @({_STRING}|[\w$.]+)\((.*)$", re.MULTILINE)
_PARAMETER = re.compile(r" ?(%[\w$.-]+): (\S.*?)(?: \{([^{}]*)\})?( loc\(.*\))?")
_HINT = re.compile(r"([\w.]+) = (\d{1,9}) : i32")
_UNSIGNED = re.compile(
    r"arith\.(?:extui|uitofp|fptoui|divui|remui|ceildivui|shrui|m(?:ax|in)ui|cmpi u\w+)\b.*"
    r"|tt\.(?:atomic_rmw um(?:ax|in)|mulhiui)\b.*"
    r'|"tt\.atomic_rmw".{0,4000}atomic_rmw_op = [89] .*'
    r'|tt\.extern_elementwise .{0,4000}symbol = "__(?:nv|ockl|ocml)_\w*(?:_u|2u|u(?=int|ll|m|h|r|s)).*'
)


@dataclass(frozen=True)
class Formal:
    """A parameter as the IR writes it."""

    value: str
    type: str
    hints: Mapping[str, int]
    location: str

    @property
    def name(self) -> str | None:
        found = re.match(rf" loc\(({_STRING})[()]", self.location)
        return _unquoted(found[1]) if found else None


def _unquoted(literal: str) -> str:
    def character(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if len(found[1]) == 2 else found[1]

    return re.sub(rb"\\([0-9A-Fa-f]{2}|.)", character, literal.strip('"').encode()).decode(errors="replace")


def _list_items(text: str) -> Iterator[tuple[int, int]]:
    """The spans of a list's items, given the text after its opening parenthesis."""
    depth = start = 0
    for token in re.finditer(rf"{_MAYBE_OPEN}|[(<{{\[,\]}}>)]", text):
        if token[0] in ",)" and not depth:
            if token.start() > start:
                yield start, token.start()
            if token[0] == ")":
                return
            start = token.end()
        depth += (token[0] in "(<{[") - (token[0] in ")>}]")
    raise DrydockError("its signature does not end")


def _formal(text: str) -> Formal:
    found = _PARAMETER.fullmatch(text) if len(text) < 2**13 else None
    hints = [_HINT.fullmatch(hint) for hint in found[3].split(", ")] if found and found[3] else []
    if not found or not all(hints):
        raise DrydockError(f"its parameter {text.strip()[:80]!r} cannot be read")
    return Formal(found[1], found[2], {hint[1]: int(hint[2]) for hint in hints if hint}, found[4] or "")


def _without_locations(text: str) -> str:
    kept, depth, start = [], 0, 0
    text = re.sub(r"^#loc.*\n?", "", text, flags=re.MULTILINE)
    for token in re.finditer(rf"{_MAYBE_OPEN}| loc\(|[()]", text):
        if depth:
            depth += token[0].endswith("(") - (token[0] == ")")
            start = token.end()
        elif token[0] == " loc(":
            kept.append(text[start : token.start()])
            depth = 1
    return "".join(kept) + text[start:]


class Module:
    def __init__(self, text: str) -> None:
        headers = list(_HEADER.finditer(text))
        if len(headers) != 1:
            raise DrydockError(f"it has {len(headers)} public functions, where one was expected")
        if not re.search(r"^\}", text, re.MULTILINE):
            raise DrydockError("it is cut short")
        self.text = text
        self._header = header = headers[0]
        self.symbol = _unquoted(header[1])
        self._spans = list(_list_items(header[2]))
        if len(self._spans) > _MOST_FORMALS:
            raise DrydockError(f"it has over {_MOST_FORMALS} parameters")
        self.formals = tuple(_formal(header[2][start:end]) for start, end in self._spans)

    def with_hints(self, keep: Callable[[Formal], bool]) -> str:
        """The text, with the hints of only some parameters."""

        def written(formal: Formal) -> str:
            hints = ", ".join(f"{name} = {value} : i32" for name, value in formal.hints.items() if keep(formal))
            return f"{formal.value}: {formal.type}{f' {{{hints}}}' if hints else ''}{formal.location}"

        start = self._header.start(2)
        end = start + (self._spans[-1][1] if self._spans else 0)
        return self.text[:start] + ", ".join(map(written, self.formals)) + self.text[end:]

    @cached_property
    def code(self) -> str:
        """Equal for modules that differ only in hints, locations and names, those of 2.x's symbols included."""
        text = self.with_hints(lambda formal: False)
        text = _without_locations(text[: self._header.start(1)] + text[self._header.end(1) :])
        numbers: dict[str, str] = {}

        def renamed(found: re.Match[str]) -> str:
            return numbers.setdefault(found[0], f"%{len(numbers)}") if found[0][0] == "%" else found[0]

        return hashlib.sha256(re.sub(rf"{_MAYBE_OPEN}|%[\w$.-]+", renamed, text).strip().encode()).hexdigest()

    def uses(self, formal: Formal) -> bool:
        return bool(re.search(rf"{re.escape(formal.value)}(?![\w$.-])", self.text[self._header.end() :]))

    @cached_property
    def unsigned_widths(self) -> frozenset[int]:
        """The widths of the integers that some operation takes as unsigned."""
        widths: set[str] = set()
        for operation in _UNSIGNED.findall(self.text):
            types = operation.partition(" loc(")[0].rpartition(" : ")[2]
            if " to " in types:
                types = types.split(" to ")[operation.startswith("arith.fptoui")]
            widths.update(re.findall(r"(?:\b|x)i(8|16|32|64)\b", types))
        return frozenset(map(int, widths))

    @property
    def tensor_shapes(self) -> list[str]:
        """Largest first. Block sizes show in them."""
        shapes = set(re.findall(r"tensor<(\d{1,9}(?:x\d{1,9}){0,7})x", self.text))
        return sorted(shapes, key=lambda shape: (-math.prod(map(int, shape.split("x"))), shape))

    def count(self, what: str) -> int | None:
        """Of `warps` or `ctas`, in a stage with layouts. Warp specialisation adds more warps later."""
        found = re.search(rf'^module .*\.num-{what}" = (\d{{1,2}}) :', self.text, re.MULTILINE)
        return int(found[1]) if found else None

    @property
    def definition(self) -> tuple[str, int] | None:
        found = re.search(rf"^#loc\d* = loc\(({_STRING}):(\d{{1,9}}):", self.text, re.MULTILINE)
        return (_unquoted(found[1]), int(found[2])) if found else None
