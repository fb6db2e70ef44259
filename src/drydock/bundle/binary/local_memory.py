"""A cubin's accesses to local memory, and which of them lie in a loop.

These few opcodes are decoded here, since nvdisasm takes a second to start. A test compares the two.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from drydock.bundle.binary.cubin import read_architecture
from drydock.bundle.binary.elf import Elf
from drydock.bundle.binary.line_table import line_table
from drydock.schema.stages import Origin

_SIZE = 16
_LDL, _STL, _BRA, _BRX, _EXIT, _RET = 0x183, 0x187, 0x147, 0x149, 0x14D, 0x150  # the low nine bits
_ALWAYS = 7


@dataclass(frozen=True)
class LocalAccess:
    address: int
    is_store: bool
    in_loop: bool
    ptx_line: int  # from 1, or 0. A spill has no row in the tables, and lies with the instruction before it
    origin: Origin


def _signed(number: int, bits: int) -> int:
    return (number & (1 << bits) - 1) - ((number >> bits - 1 & 1) << bits)


def _successors(word: int, address: int, sm: int) -> list[int]:
    opcode, following = word & 0x1FF, address + _SIZE
    is_certain = word >> 12 & 0xF == _ALWAYS and word >> 87 & 0xF == _ALWAYS
    if opcode != _BRA:
        return [] if is_certain and opcode in (_BRX, _EXIT, _RET) else [following]
    distance = _signed(word >> 34, 48)
    target = following + 4 * (distance << 8 | word >> 16 & 0xFF if sm >= 90 else distance)
    is_plain = word & 0xFFF == 0x947 and not word >> 32 & 3  # the other forms test a uniform predicate or divergence
    return [target] if is_certain and is_plain else [target, following]


def _finished(edges: Mapping[int, list[int]], start: int, seen: set[int]) -> Iterator[int]:
    """The unseen nodes that `start` reaches, each after those that it leads to."""
    stack = [(start, iter(edges.get(start, ())))] if start not in seen else []
    seen.add(start)
    while stack:
        node = next((one for one in stack[-1][1] if one not in seen), None)
        if node is None:
            yield stack.pop()[0]
        else:
            seen.add(node)
            stack.append((node, iter(edges.get(node, ()))))


def _in_cycles(edges: Mapping[int, list[int]]) -> Iterable[int]:
    """By Kosaraju's algorithm. A backward branch alone proves nothing: waits are put out of line, and branch back."""
    backwards = defaultdict(list)
    for node, targets in edges.items():
        for target in targets:
            backwards[target].append(node)
    seen: set[int] = set()
    order = [node for start in edges for node in _finished(edges, start, seen)]
    seen.clear()
    components = (list(_finished(backwards, node, seen)) for node in reversed(order))
    return (node for component in components if len(component) > 1 for node in component)


def local_accesses(cubin: bytes) -> list[LocalAccess]:
    """Raises MalformedError."""
    elf = Elf(cubin)
    sm, _ = read_architecture(elf)
    text = elf.section(next((name for name in elf if name.startswith(".text.")), ".text"))
    words = {at: int.from_bytes(text[at : at + _SIZE], "little") for at in range(0, len(text), _SIZE)}
    looping = set(_in_cycles({at: _successors(word, at, sm) for at, word in words.items()}))
    source_rows, ptx_rows = (
        line_table(elf.section(name)) if name in elf else {} for name in (".debug_line", ".nv_debug_line_sass")
    )
    accesses = []
    origin: Origin = ()
    in_ptx: Origin = ()
    for at, word in words.items():
        origin, in_ptx = source_rows.get(at, origin), ptx_rows.get(at, in_ptx)
        if word & 0x1FF in (_LDL, _STL):
            accesses.append(LocalAccess(at, word & 0x1FF == _STL, at in looping, in_ptx[0][1] if in_ptx else 0, origin))
    return accesses
