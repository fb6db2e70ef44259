"""Follows addresses through the text of a ttir function. What it does not understand counts as a write."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_BARE = re.compile(r"%[\w.$-]+")
_NAME = r"%[\w.$@-]+(?:#\d+)?"
_VALUE = re.compile(_NAME)
_RESULT = re.compile(rf"({_NAME})(?::(\d+))?")
_CARRIED = re.compile(rf"({_NAME}) = ({_NAME})")
_OPERATION = re.compile(r'\s*(?:(%[^=]*?)\s*=\s*)?"?([a-z_]+\.[\w.]+)(.*)')
# These operations return data, not an address, and write through none of their operands.
_READS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather")
PREFETCH_ASSEMBLY = '"prefetch.global.L2 [$1]; mov.u32 $0, 0;"'  # the only assembly that is known to write nothing
_ADDRESSING = (
    *("tt.addptr", "tt.splat", "tt.broadcast", "tt.expand_dims", "tt.bitcast", "tt.advance", "tt.reshape", "tt.trans"),
    *("tt.make_tensor_ptr", "tt.make_tensor_descriptor", "arith.select"),
)
_ESCAPES = ""  # the target of an address that reaches anything but a load
_INDENT = 2

_Edge = tuple[str, str]  # the second value may hold the address in the first


class _Control(NamedTuple):
    name: str
    results: list[str]
    carried: list[str]  # the arguments of a loop's first block


def _with_unique_names(body: str) -> Iterator[str]:
    """Sibling regions use the same names, so each later definition gets a number, as in `%x@1`."""
    counts: Counter[str] = Counter()

    def renamed(found: re.Match[str]) -> str:
        return f"{found[0]}@{counts[found[0]] - 1}" if counts[found[0]] > 1 else found[0]

    for line in body.splitlines():
        operation = _OPERATION.match(line)
        if line.lstrip().startswith("^"):
            counts.update(_BARE.findall(line))
        elif operation:
            counts.update(_BARE.findall(operation[1] or ""))
            if operation[2] in ("scf.for", "scf.while"):
                counts.update(argument for argument, _ in _CARRIED.findall(operation[3]))
        yield _BARE.sub(renamed, line)


def _results(text: str) -> list[str]:
    """`%r:2` defines `%r#0` and `%r#1`."""
    found = _RESULT.findall(text)
    return [f"{name}#{at}" if count else name for name, count in found for at in range(int(count or 1))]


def _by_position(sources: list[str], targets: list[str]) -> Iterator[_Edge]:
    yield from zip(sources, targets if len(sources) == len(targets) else [_ESCAPES] * len(sources), strict=True)


def _entering(name: str, results: list[str], rest: str) -> tuple[_Control, list[_Edge]]:
    head, _, tail = rest.partition("iter_args(") if name == "scf.for" else ("", "", rest)
    pairs, counting = _CARRIED.findall(tail), _VALUE.findall(head)
    control = _Control(name, results, [argument for argument, _ in pairs])
    edges = [(initial, argument) for argument, initial in pairs] + [(bound, counting[0]) for bound in counting[1:]]
    return control, edges + (list(_by_position(control.carried, results)) if name == "scf.for" else [])


def _edges(body: str) -> Iterator[_Edge]:
    latest: dict[int, _Control | None] = {}  # the last operation at each indent
    for line in _with_unique_names(body):
        indent = len(line) - len(line.lstrip())
        if line[indent:].startswith("^") and (loop := latest.get(indent)):  # the block after a while's condition
            yield from _by_position(loop.results, _VALUE.findall(line))
        if not (found := _OPERATION.match(line)):
            continue
        results, name, used = _results(found[1] or ""), found[2], _VALUE.findall(found[3])
        owner, latest[indent] = latest.get(indent - _INDENT), None
        if name in ("scf.for", "scf.while", "scf.if") and not found[3].startswith('"'):
            latest[indent], edges = _entering(name, results, found[3])
            yield from edges
        elif name == "scf.yield" and owner:
            yield from _by_position(used, owner.results if owner.name == "scf.if" else owner.carried)
        elif name == "scf.condition" and owner:
            yield from _by_position(used[1:], owner.results)
        elif name not in _READS and not found[3].startswith(f" {PREFETCH_ASSEMBLY}"):
            yield from (
                (value, target) for value in used for target in (results if name in _ADDRESSING else [_ESCAPES])
            )


def escaping(body: str) -> set[str]:
    """The values whose address may reach anything but a load."""
    sources = defaultdict(list)
    for source, target in _edges(body):
        sources[target].append(source)
    found, pending = set(), [_ESCAPES]
    while pending:
        for source in sources.pop(pending.pop(), ()):
            found.add(re.sub(r"@\d+", "", source))
            pending.append(source)
    return found
