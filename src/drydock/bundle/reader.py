"""Reads a bundle through the runtime, and unpacks the compressed parts that only Python uses."""

import functools
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from drydock import _native
from drydock.bundle.decode import KernelDecoder
from drydock.bundle.decode_function import FunctionDecoder
from drydock.bundle.records import Piece
from drydock.model.errors import DrydockError
from drydock.model.function import Function
from drydock.model.kernel import Blob, Contents, Kernel


class BundleReader:
    def __init__(self, native: _native.Bundle, label: str) -> None:
        self.native = native
        self.label = label

    def damaged(self, what: str) -> DrydockError:
        return DrydockError(f"{self.label} is damaged: {what}. Copy or build it again.")

    def unpack(self, packed: bytes) -> bytes:
        inflater = zlib.decompressobj()
        try:
            data = inflater.decompress(packed, _native.MAX_PIECE_BYTES + 1)
        except zlib.error:
            raise self.damaged("a compressed part cannot be unpacked") from None
        if len(data) > _native.MAX_PIECE_BYTES:
            raise self.damaged("a compressed part unpacks to over the size limit")
        if not inflater.eof:
            raise self.damaged("a compressed part is cut short")
        return data

    def unpack_object(self, packed: bytes) -> dict[str, Any]:
        try:
            found = json.loads(self.unpack(packed))
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise self.damaged("a compressed part is no JSON object")
        return found

    @functools.cached_property
    def _notes(self) -> dict[str, Any]:
        packed = self.native.notes()
        return self.unpack_object(packed) if packed else {}

    def _note(self, name: str, item_type: type) -> dict[str, Any]:
        note = self._notes.get(name, {})
        if not isinstance(note, dict) or not all(isinstance(item, item_type) for item in note.values()):
            raise self.damaged(f"its note on {name} is malformed")
        return note

    @functools.cached_property
    def _docs(self) -> dict[str, str]:
        return self._note("docs", str)

    @functools.cached_property
    def other_ids(self) -> dict[str, dict[str, str]]:
        return self._note("other_ids", dict)

    @functools.cached_property
    def _entries(self) -> list[tuple[str, str, str]]:
        return self.native.entries()

    def kernel(self, position: int) -> Kernel:
        name, identity, origin = self._entries[position]
        decoder = KernelDecoder(
            self.native.tables(position),
            blob=lambda piece: Blob(piece.size, lambda: self.native.binary(*piece)),
            stages=lambda piece: _Stages(self, piece),
        )
        notes = (self._docs.get(identity, ""), self.other_ids.get(identity, {}))
        return Kernel(name, identity, origin, decoder.arguments(), decoder.variants(), *notes)

    @functools.cached_property
    def _function_entries(self) -> list[tuple[str, str, str]]:
        return self.native.function_entries()

    def function(self, position: int, *, with_regions: bool = True) -> Function:
        """A caller that only launches it needs no regions, and they are most of the work."""
        name, _, origin = self._function_entries[position]
        decoder = FunctionDecoder(self.native.function_tables(position), with_regions)
        try:
            return decoder.function(name, origin)
        except ValueError:
            raise self.damaged(f"the Python signature of {name} is malformed") from None

    def contents(self) -> Contents:
        functions = tuple(map(self.function, range(len(self._function_entries))))
        return Contents(tuple(map(self.kernel, range(len(self._entries)))), self._note("profiles", dict), functions)


class _Stages(Mapping[str, bytes]):
    def __init__(self, reader: BundleReader, listing: Piece) -> None:
        self._reader = reader
        self._listing = listing

    @functools.cached_property
    def _pieces(self) -> dict[str, list[int]]:
        pieces = self._reader.unpack_object(self._reader.native.stage(*self._listing))
        for piece in pieces.values():
            if not (isinstance(piece, list) and len(piece) == 3 and all(type(number) is int for number in piece)):
                raise self._reader.damaged("a list of stages is malformed")
        return pieces

    def __getitem__(self, name: str) -> bytes:
        return self._reader.unpack(self._reader.native.stage(*self._pieces[name]))

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


def read_bundle(path: str | os.PathLike[str]) -> Contents:
    """Every kernel's tables. Binaries and stages are read when asked for, from the file as it was opened."""
    return BundleReader(_native.Bundle(path), os.fspath(path)).contents()
