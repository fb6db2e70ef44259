"""Safetensors files made by hand, for the fuzzer to start from and for tests to damage."""

import json
import struct

_NEXT_FILE = b"\0the next file\0"


def raw_file(header: object, data: bytes = b"") -> bytes:
    """`header` is JSON as bytes, or what that would be parsed to."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype: str, shape: list[int], start: int, end: int) -> dict[str, object]:
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


HEADER = {
    "__metadata__": {"format": "pt", "\n": "é😀"},
    "w": entry("F32", [2, 3], 0, 24),
    "empty": entry("I64", [0, 5], 24, 24),
    'b\0/"\\é😀': entry("BF16", [], 24, 26) | {"more": [None, True, False, -1.5e-7, {"a": []}]},
    "packed": entry("F4", [2, 1, 1, 1, 1, 1, 1, 1, 2], 26, 28),
}
DATA = bytes(range(28))
_INDEX = {"metadata": {"total_size": 56}, "weight_map": {"w": "a", "empty": "b"}}
_SHARD = raw_file({"w": entry("U8", [4], 0, 4), "v": entry("BOOL", [1], 4, 5)}, bytes(5))
SEEDS = [
    raw_file(HEADER, DATA),
    raw_file(json.dumps(HEADER, ensure_ascii=False, indent=1).encode() + b"  ", DATA),
    _NEXT_FILE.join([b"\xef\xbb\xbf" + json.dumps(_INDEX).encode(), raw_file(HEADER, DATA), _SHARD]),
]
