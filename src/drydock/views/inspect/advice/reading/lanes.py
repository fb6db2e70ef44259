"""What a register of PTX or AMDGCN holds in each lane of a block's first warp.

Only arithmetic on the thread's index is followed. A value that is the same in all lanes, and unknown, counts as 0. That
moves every address alike, and so changes no bank conflict.
"""

import operator
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable

Lanes = tuple[int, ...]

_WORD = 0xFFFFFFFF
_INSTRUCTION = re.compile(
    r"\n[ \t]*(?:@\S+\s+)?([a-z][\w.:]*)[ \t]+(%\w+|[vs]\d+|[vs]\[\d{1,3}:\d{1,3}\]|vcc\w*), ([^;\n]*)"
)
_READS_FIRST_OPERAND = re.compile(r"_store|_write|^s_cmp|^s_bitcmp")
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _signed(number: int) -> int:
    return number - (number >> 31 << 32)


def _field(number: int, start: int, length: int) -> int:
    return number >> (start & 31) & (1 << (length & 31)) - 1


def _signed_field(number: int, start: int, length: int) -> int:
    field = _field(number, start, length)
    return field - (field << 1 & 1 << (length & 31))


def _truth_table(a: int, b: int, c: int, table: int) -> int:
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & _WORD for row in rows)


# By the start of the mnemonic, without AMD's `v_` or `s_`. The first that matches counts.
_OPERATIONS: dict[str, Callable[..., int]] = {
    r"mov|cvt\.[us]\d+\.[us]|accvgpr": lambda a: a,
    r"and_or_": lambda a, b, c: a & b | c,
    r"lshl_or_": lambda a, b, c: a << (b & 31) | c,
    r"lshl_add_u32": lambda a, b, c: (a << (b & 31)) + c,
    r"add_lshl_": lambda a, b, c: a + b << (c & 31),
    r"xad_": lambda a, b, c: (a ^ b) + c,
    r"add3_": lambda a, b, c: a + b + c,
    r"or3_": lambda a, b, c: a | b | c,
    r"lop3|bitop3": _truth_table,
    r"and[._]": operator.and_,
    r"or[._]": operator.or_,
    r"xor[._]": operator.xor,
    r"not\.b|not_": operator.invert,
    r"neg\.s": operator.neg,
    r"add(?:_nc)?[._][usi]": operator.add,
    r"sub(?:_nc)?[._][usi]": operator.sub,
    r"mul[._](?:lo|wide|[ui]32)": operator.mul,
    r"mad[._](?:lo|wide|[ui]32)": lambda a, b, c: a * b + c,
    r"shl\.|lshl_b": lambda a, b: a << (b & 31),
    r"shr\.[ub]|lshr_b": lambda a, b: a >> (b & 31),
    r"shr\.s": lambda a, b: _signed(a) >> (b & 31),
    r"lshlrev_": lambda a, b: b << (a & 31),
    r"lshrrev_": lambda a, b: b >> (a & 31),
    r"bfe[._]u": _field,
    r"bfe[._][si]": _signed_field,
    r"selp": lambda a, b, chosen: a if chosen else b,
    r"cndmask": lambda a, b, chosen: b if chosen else a,
}
_MNEMONIC = re.compile(rf"(?:[vs]_)?(?:{'|'.join(f'({start})' for start in _OPERATIONS)})")
_MEANINGS = list(_OPERATIONS.values())


class Warp:
    def __init__(self, text: str, size: int) -> None:
        self._zero = (0,) * size
        self._definitions: dict[str, list[re.Match[str]]] = defaultdict(list)
        self._results: dict[int, Lanes | None] = {}
        for found in _INSTRUCTION.finditer(text):
            if not _READS_FIRST_OPERAND.search(found[1]):
                span = re.fullmatch(r"v\[(\d+):(\d+)\]", found[2])
                for name in [f"v{at}" for at in range(int(span[1]), int(span[2]) + 1)[:32]] if span else [found[2]]:
                    self._definitions[name].append(found)

    def value(self, operand: str, position: int) -> Lanes | None:
        """As the last instruction before that position in the text left it. None if it is unknown."""
        if re.fullmatch(r"-?(?:0x[0-9a-fA-F]{1,16}|0|[1-9]\d{0,19})", operand):
            return (int(operand, 0) & _WORD,) * len(self._zero)
        definitions = self._definitions.get(operand, [])
        if not (count := bisect_left(definitions, position, key=re.Match.start)):
            if operand in ("%tid.x", "%laneid", "v0"):
                return tuple(range(len(self._zero)))
            return None if definitions and operand[0] != "s" else self._zero
        found = definitions[count - 1]
        if found.start() not in self._results:
            self._results[found.start()] = self._result(found[1], found[3], found.start())
        return self._results[found.start()]

    def _result(self, mnemonic: str, operands: str, position: int) -> Lanes | None:
        words = re.findall(r"(?<![\w.])(?:[vs]\[[\d:]+\]|-?[%\w.]+)", operands.replace("bitop3:", ""))
        values = [value for word in words if (value := self.value(word, position))]
        if len(values) < len(words) or mnemonic.endswith(("_sdwa", "_dpp")):
            return self._zero if mnemonic.startswith("s_") else None
        operation = _MEANINGS[found.lastindex - 1] if (found := _MNEMONIC.match(mnemonic)) and found.lastindex else None
        if test := re.match(r"(?:setp\.|v_cmp_)(eq|ne|lt|le|gt|ge)[._][bsiu]", mnemonic):
            operation, values = _COMPARISONS[test[1]], [tuple(map(_signed, value)) for value in values]
        if mnemonic.startswith(("shfl.sync.idx", "v_readfirstlane")):
            lanes = values[1] if values[1:] else self._zero
            return tuple(values[0][lane % len(lanes)] for lane in lanes)
        try:
            if operation:
                return tuple(operation(*lane) & _WORD for lane in zip(*values, strict=True))
        except TypeError:  # a form with other operands, such as a move that packs two halves
            pass
        return self._zero if all(len(set(value)) == 1 for value in values) else None
