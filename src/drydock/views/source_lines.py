"""Which source lines each line of a stage came from."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from drydock.schema.stages import MLIR_STAGES, Location, Origin, location_spans

_MAX_DEPTH = 64  # bounds what a made-up text with endless or circular locations can cost

# A search makes its closing quote optional, so that it never goes over a line's end again and again.
_STRING = r'"((?:[^"\\]|\\.)*)"'
_NUMBER = r"(\d{1,9})"
_ALIAS = re.compile(r"(#loc\d*) = loc\((.*)\)\s*$")
_LOCATION_PART = re.compile(rf"(#loc\d*)|{_STRING}?(?::{_NUMBER})?")
_METADATA = re.compile(r"!(\d+) = (?:distinct )?!DI\w+\((.*)\)\s*$")
_FIELD = re.compile(rf"\b(\w+): (?:{_STRING}?|!?{_NUMBER})")
_FILE = re.compile(rf"\s*\.file\s+{_NUMBER}\s+{_STRING}(?:\s+{_STRING})?")
_LOC = re.compile(rf"\s*\.loc\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}")
_INLINED_AT = re.compile(rf"inlined_at\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}")
_CALLER = re.compile(rf"@\[ ([^\[\]@]+?):{_NUMBER}(?::\d+)?(?= )")
_SASS_LOCATION = re.compile(rf'"([^"]*)", line {_NUMBER}')


def _origin(locations: Iterable[Location]) -> Origin:
    """Drop repeats, and line 0, which means no line."""
    return tuple(dict.fromkeys(location for location in locations if location[1]))[:_MAX_DEPTH]


def location_reader(lines: Sequence[str]) -> Callable[[str], Origin]:
    """For a module of MLIR, a function that reads the location with which one of its lines ends."""
    aliases = {found[1]: found[2] for line in lines if (found := _ALIAS.match(line))}
    resolved: dict[str, Origin] = {}

    def resolve(location: str, depth: int = 0) -> Origin:
        locations: list[Location] = []
        for alias, file, line in _LOCATION_PART.findall(location):
            if alias and alias not in resolved and depth < 4 * _MAX_DEPTH:
                resolved[alias] = ()
                resolved[alias] = resolve(aliases.get(alias, ""), depth + 1)
            locations += resolved.get(alias, ()) if alias else [(file, int(line))] if line else []
        return _origin(locations)

    def read(code: str) -> Origin:
        spans = [] if code.startswith(("#", "//")) else list(location_spans(code))
        return resolve(code[spans[-1][0] :]) if spans and spans[-1][1] == len(code) else ()

    return read


def _mlir(lines: Sequence[str]) -> list[Origin]:
    read = location_reader(lines)
    origins: list[Origin] = []
    unclosed: list[list[int]] = []  # an operation with regions has its location after the last of them
    for index, line in enumerate(lines):
        code = line.strip()
        origins.append(read(code))
        openers = unclosed.pop() if code.startswith("}") and unclosed else []
        if code.endswith("{"):
            openers.append(index)
            unclosed.append(openers)
        elif code.startswith("}"):
            for opener in openers:
                origins[opener] = origins[index]
    return origins


def _llvm(lines: Sequence[str]) -> list[Origin]:
    nodes = {
        found[1]: {name: text or number for name, text, number in _FIELD.findall(found[2])}
        for line in lines
        if (found := _METADATA.match(line))
    }

    def locations(node: Mapping[str, str] | None) -> Iterator[Location]:
        for _ in range(_MAX_DEPTH):
            if not node:
                return
            scope = node if "file" in node else nodes.get(node.get("scope", ""), {})
            if (file := nodes.get(scope.get("file", ""))) and re.fullmatch(_NUMBER, node.get("line", "")):
                yield posixpath.join(file.get("directory", ""), file.get("filename", "")), int(node["line"])
            node = nodes.get(node.get("inlinedAt", ""))

    marks = [None if line.startswith("!") else re.search(r"!dbg !(\d+)", line) for line in lines]
    origins = {number: _origin(locations(nodes.get(number))) for number in {mark[1] for mark in marks if mark}}
    return [origins[mark[1]] if mark else () for mark in marks]


def _is_instruction(line: str) -> bool:
    code = re.split(r"//|;", line.strip(), maxsplit=1)[0].strip()
    return bool(code) and not code.startswith(".") and not code.endswith(":") and code not in ("{", "}")


def _assembly(lines: Sequence[str]) -> list[Origin]:
    """PTX and AMDGCN. A `.loc` holds until the next, and names its callers in an operand or in LLVM's comment."""
    files = {
        found[1]: posixpath.join(found[2], found[3]) if found[3] else found[2]
        for line in lines
        if (found := _FILE.match(line))
    }
    by_name: dict[str, list[str]] = defaultdict(list)
    for path in dict.fromkeys(files.values()):
        by_name[posixpath.basename(path)].append(path)
    latest: dict[tuple[str, ...], Origin] = {}
    origins: list[Origin] = []
    origin: Origin = ()
    is_inline = False
    for line in lines:
        if "inline asm" in line:
            is_inline = "begin inline asm" in line
        # Within inline assembly, newer LLVMs count its lines as if they were the source's.
        elif not is_inline and (found := _LOC.match(line)):
            if at := _INLINED_AT.search(line):
                callers = latest.get(at.groups(), ((files.get(at[1], ""), int(at[2])),))
            else:  # the comment leaves out the folder
                named = _CALLER.findall(line)[:_MAX_DEPTH]
                callers = tuple((path, int(number)) for name, number in named for path in by_name[name][:_MAX_DEPTH])
            origin = latest[found.groups()] = _origin([(files.get(found[1], ""), int(found[2])), *callers])
        elif re.match(r"\S*func_end\d+:|\s*\.section\b", line):
            origin = ()
        origins.append(origin if origin and _is_instruction(line) else ())
    return origins


def _sass(lines: Sequence[str]) -> list[Origin]:
    origins: list[Origin] = []
    origin: Origin = ()
    for line in lines:
        if line.lstrip().startswith("//##"):
            origin = _origin([(file, int(number)) for file, number in _SASS_LOCATION.findall(line)])
        origins.append(origin if line.lstrip().startswith("/*") else ())
    return origins


_READERS: dict[str, Callable[[Sequence[str]], list[Origin]]] = {
    **dict.fromkeys(MLIR_STAGES, _mlir),
    "llir": _llvm,
    "ptx": _assembly,
    "amdgcn": _assembly,
    "sass": _sass,
}


def source_lines(stage: str, text: str) -> list[Origin]:
    """For each of `text.splitlines()`, the (file, line) pairs that it came from, innermost first, then its callers.

    Files are named as in the IR, so `"file:" + file` is the key of the source in `Variant.stages`. Directives, labels
    and comments give no pairs, nor does any line of a stage that has no locations. See also `with_call_sites`.
    """
    lines = text.splitlines()
    return _READERS[stage](lines) if stage in _READERS else [()] * len(lines)


def ptx_lines(text: str) -> list[tuple[str, Origin]]:
    return list(zip(text.splitlines(), source_lines("ptx", text), strict=True))


def with_call_sites(origins: Sequence[Origin], earlier: Sequence[Origin]) -> list[Origin]:
    """Add the callers that an earlier stage knows, such as llir, to a stage that records none.

    Older releases drop them from PTX, AMDGCN and SASS. A line inlined at several call sites then gets all of them.
    """
    if any(len(origin) > 1 for origin in origins):
        return list(origins)
    callers: dict[Location, list[Location]] = defaultdict(list)
    for origin in dict.fromkeys(filter(None, earlier)):
        callers[origin[0]] += origin[1:]
    completed = {origin: _origin([*origin, *callers[origin[0]]]) for origin in set(origins) if origin}
    return [completed.get(origin, ()) for origin in origins]
