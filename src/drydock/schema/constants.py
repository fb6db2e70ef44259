"""Python objects as constants. Building and launching share this, so that they always agree."""

import enum
import functools
import hashlib
import numbers
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from stat import S_ISREG
from time import time
from typing import Any

from drydock.schema.identity import fingerprint
from drydock.schema.identity.kinds import is_constexpr, is_jit_function
from drydock.schema.identity.watch import digest_of_constant, watched
from drydock.schema.values import NONE, Kind, Value

_SETTLED_SECONDS = 2  # a file system's clock may be this coarse


@dataclass(frozen=True)
class Symbol:
    """Stands for the constant that has this text."""

    text: str


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@functools.lru_cache(maxsize=256)
def _content_digest(path: str, _stamp: object) -> str:
    with open(path, "rb") as file:
        return digest_of(file.read())


def file_digest(path: str | os.PathLike[str]) -> str | None:
    """None if there is no such file to read. The file is read again only once it may have changed."""
    with suppress(OSError, ValueError):
        if S_ISREG((found := os.stat(path)).st_mode):
            stamp = (found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
            is_settled = abs(time() - found.st_ctime) > _SETTLED_SECONDS
            return (_content_digest if is_settled else _content_digest.__wrapped__)(os.fspath(path), stamp)
    return None


def named_file(path: str | os.PathLike[str]) -> object:
    """A file that an option names, as the symbol `name@digest`. Folders differ between machines, and do not count."""
    name, digest = os.path.basename(path), file_digest(path)
    return Symbol(f"{name}@{digest}") if digest else name


def fields_checksum(items: object) -> int:
    fields = getattr(items, "_fields", None)
    return zlib.crc32(",".join(fields).encode()) if fields else 0


def simplified(value: Any) -> Any:
    """Convert the value to the bool, int, float, str or tuple that it acts as. Any other value is returned as it is."""
    while is_constexpr(value):
        value = value.value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if type(value).__name__ in ("bool", "bool_"):  # NumPy's
        return bool(value)
    if isinstance(value, Mapping) and all(isinstance(path, str | os.PathLike) for path in value.values()):
        return tuple((str(name), named_file(path)) for name, path in value.items())  # `extern_libs`
    return tuple(value) if isinstance(value, list) else value


def symbol_text(value: Any) -> str:
    """A dtype or a large integer is its own text. Any other object is `name@fingerprint`."""
    if isinstance(value, int):
        return hex(value) if value.bit_length() > 1000 else str(value)
    if isinstance(value, Symbol):
        return value.text
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}@{fingerprint(value)[:16]}"
    if type(value).__name__ == "dtype":
        return str(value)
    name, known = getattr(value, "__name__", None), watched(value) if is_jit_function(value) else None
    digest = known.digest if known and known.is_proven else digest_of_constant(value)
    return f"{name if isinstance(name, str) else type(value).__name__}@{digest[:16]}"


def to_value(given: object) -> Value:
    value = simplified(given)
    if value is None:
        return NONE
    if isinstance(value, bool):
        return Value(Kind.BOOL, int(value))
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return Value(Kind.INT if value < 2**63 else Kind.UINT, value)
    if isinstance(value, float):
        return Value.of_float(value)
    if isinstance(value, str):
        return Value(Kind.STRING, text=value)
    if isinstance(value, tuple):
        return Value(Kind.TUPLE, fields_checksum(value), items=tuple(map(to_value, value)))
    return Value(Kind.SYMBOL, text=symbol_text(value))
