"""An open bundle, from a path, a package's resource or bytes."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Protocol

from drydock import _native
from drydock.schema.errors import DrydockError


class Resource(Protocol):
    """What `importlib.resources.files` gives, also in a zip file."""

    def read_bytes(self) -> bytes: ...


class Readable(Protocol):
    def read(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Resource | Readable


def _path_or_bytes(source: Any) -> str | bytes:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    try:
        if hasattr(source, "read_bytes"):
            source = source.read_bytes()
        elif hasattr(source, "read"):
            source = source.read()
        # Any other buffer could change after it has been checked.
        return source if type(source) is bytes else memoryview(source).tobytes()
    except OSError as error:
        raise DrydockError(f"cannot read {source}: {error.strerror or type(error).__name__}") from error
    except (TypeError, UnicodeDecodeError):
        raise DrydockError(
            f"a {type(source).__name__} gives no bundle. Pass a path, a package's resource, bytes, or a file that was "
            'opened with "rb".'
        ) from None


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_size, found.st_mtime_ns


class BundleFile:
    """Its copy or pickle has the bytes themselves, since a path may later lead to another bundle or to none."""

    def __init__(self, source: Source) -> None:
        self._source = _path_or_bytes(source)
        self.native = self._open()
        self.label = self._source if isinstance(self._source, str) else "the bundle in memory"
        self.load_call = f"drydock.load({self._source!r}, " if isinstance(self._source, str) else "drydock.load(..., "
        if isinstance(self._source, str):
            self._stamp = _stamp(os.fstat(self.native.fileno()))

    def _open(self) -> _native.Bundle:
        return _native.Bundle(self._source)

    @functools.cached_property
    def _bytes(self) -> bytes:
        if isinstance(self._source, bytes):
            return self._source
        descriptor, size, step = self.native.fileno(), self._stamp[0], 2**30  # Linux reads under 2 GiB at a time
        found = b"".join(os.pread(descriptor, min(step, size - at), at) for at in range(0, size, step))
        if _stamp(os.fstat(descriptor)) != self._stamp:
            raise DrydockError(
                f"{self.label} was written over after it was loaded, so it cannot be copied. Load it again."
            )
        return found

    def close(self) -> None:
        self.native.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self.native.fileno()  # this refuses a closed bundle
        return CopiedFile, (self._bytes,)


class _Lender:
    def __init__(self, source: str | bytes) -> None:
        self.native = _native.Bundle(source)
        self.borrowers = 0  # those that were dropped and never closed count too


_lenders: dict[str | bytes, _Lender] = {}


class CopiedFile(BundleFile):
    """Copies share their loaded kernels. A collection unloads none, so each unpickled task would leave a set behind."""

    def _open(self) -> _native.Bundle:
        if lender := _lenders.get(self._source):
            with contextlib.suppress(DrydockError):  # another thread has just closed its last copy
                return self._borrow(lender)
        native = self._borrow(lender := _Lender(self._source))
        _lenders[self._source] = lender
        return native

    def _borrow(self, lender: _Lender) -> _native.Bundle:
        native, self._lender = _native.Bundle(lender.native), lender
        lender.borrowers += 1
        return native

    def close(self) -> None:
        super().close()
        if lender := vars(self).pop("_lender", None):
            lender.borrowers -= 1
            if not lender.borrowers:
                _lenders.pop(self._source, None)
                lender.native.close()
