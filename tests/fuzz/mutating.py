"""Seeded changes of bytes, of text and of JSON."""

import json
import re
from random import Random
from typing import Any

_ODD_VALUES = [
    *(None, True, -1, 0, 1, 3, 2**31, 2**70, 1.5, float("nan"), "", "1", "é", "\x00\ud800", "a" * 5000),
    *(
        [],
        [[1]],
        [{}],
        [0, 0, 0],
        ["cuda", 90],
        [None],
        {},
        {"0": []},
        {"0": {}},
        {"capability": 90},
        {"arch": "gfx942"},
    ),
]
_ODD_WORDS = [
    *(b"", b"0", b"-1", b"9" * 9, b"9" * 5000, "٣²".encode(), b"\xff", b"\0", b"\r", b"\n", b"\x0c", b"\\", b"@", b"%"),
    *(b"(", b")", b"<", b">", b"{", b"}", b"[", b'"', b",", b" loc(", b"#loc", b"#loc1", b"i1", b"f8E5M2", b"ui64"),
    *(b"!tt.tensordesc<tensor<8x8xf32>>", b"!tt.tensordesc<999999999xi1>", b" {tt.divisibility = 536870912 : i32}"),
]


def changed_bytes(chance: Random, content: bytes) -> bytes:
    """Of the same length. Small numbers are what most fields hold."""
    changed = bytearray(content)
    for _ in range(chance.choice([1, 1, 1, 2, 4]) if content else 0):
        at = chance.randrange(len(content))
        near = (changed[at] + chance.choice([-1, 1])) % 256
        changed[at] = chance.choice([0, 255, near, near, chance.randrange(13), chance.randrange(256)])
    return bytes(changed)


def changed_text(chance: Random, content: bytes) -> bytes:
    words = re.findall(rb"\w+|\W", content) or [b""]
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(min(len(words), chance.choice([300, len(words)])))  # a signature comes early
        run = b"".join(words[at : at + chance.choice([1, 2, 5, 20])])
        words[at] = chance.choice(
            [*chance.choices(_ODD_WORDS, k=4), chance.choice(words), run, run * 3000][: 6 + (len(run) < 200)]
        )
    return b"".join(words[: chance.randrange(len(words))] if chance.random() < 0.05 else words)


def _changed_value(chance: Random, value: Any) -> Any:
    if not isinstance(value, dict | list) or not value or chance.random() < 0.05:
        return chance.choice(_ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del value[key]
    elif isinstance(value, dict) and chance.random() < 0.2:
        names = ["constants", "tensordesc_meta", "cluster_dims", "num_ctas", "TRITON_X", "options", "after_stage", "é"]
        value[chance.choice(names)] = chance.choice(_ODD_VALUES)
    else:
        value[key] = _changed_value(chance, value[key])
    return value


def changed_file(chance: Random, content: bytes) -> bytes:
    """In the way that suits what it holds."""
    if content.startswith(b"\x7fELF"):
        return changed_bytes(chance, content)
    if content.startswith(b"{") and chance.random() < 0.9:
        return json.dumps(_changed_value(chance, json.loads(content))).encode()
    return changed_text(chance, content)
