"""Reads a bundle through the runtime, and unpacks the compressed parts that only Python uses."""

import functools
import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from drydock import _native
from drydock.bundle import limits
from drydock.bundle.bases import with_bases
from drydock.bundle.decode import KernelDecoder
from drydock.bundle.decode_function import FunctionDecoder
from drydock.bundle.models import ModelDecoder
from drydock.bundle.plan_notes import with_plan_note
from drydock.bundle.records import Piece
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function
from drydock.schema.kernel import Blob, Contents, Kernel, qualified_name
from drydock.schema.model import Model

_JSON_GROWTH = 16  # parsed JSON takes about this many times the size of its text


class BundleReader:
    def __init__(self, native: _native.Bundle, label: str, file_size: float = math.inf) -> None:
        self.native = native
        self.label = label
        self.budget = limits.read_budget(label, file_size)
        self._models: dict[tuple[int, bool], Model] = {}
        self._patterns: dict[Piece, bytes] = {}

    def damaged(self, what: str) -> DrydockError:
        return DrydockError(f"{self.label} is damaged: {what}. Copy or build it again.")

    def unpack(self, packed: bytes, limit: int = _native.MAX_PIECE_BYTES) -> bytes:
        inflater = zlib.decompressobj()
        try:
            data = inflater.decompress(packed, limit + 1)
        except zlib.error:
            raise self.damaged("a compressed part cannot be unpacked") from None
        if len(data) > limit:
            raise self.damaged(f"a compressed part unpacks to over the limit of {limit} bytes")
        if not inflater.eof:
            raise self.damaged("a compressed part is cut short")
        return data

    def unpack_object(self, packed: bytes) -> dict[str, Any]:
        text = self.unpack(packed, limits.MAX_JSON_BYTES)
        self.budget.spend(len(packed) + _JSON_GROWTH * len(text))
        try:
            found = json.loads(text)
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

    def _nested_note(self, name: str, item_type: type) -> dict[str, Any]:
        note = self._note(name, dict)
        if not all(isinstance(item, item_type) for inner in note.values() for item in inner.values()):
            raise self.damaged(f"its note on {name} is malformed")
        return note

    @functools.cached_property
    def other_ids(self) -> dict[str, dict[str, str]]:
        return self._nested_note("other_ids", str)

    @functools.cached_property
    def outcomes(self) -> dict[str, dict[str, Any]]:
        return self._note("outcomes", dict)

    @functools.cached_property
    def _literals(self) -> dict[str, dict[str, bool]]:
        return self._nested_note("literals", bool)

    @functools.cached_property
    def _bases(self) -> dict[str, list[object]]:
        return self._note("bases", list)

    @functools.cached_property
    def _entries(self) -> list[tuple[str, str, str]]:
        return self.native.entries()

    def _blob(self, piece: Piece) -> Blob:
        unpaid = [piece.size]

        def read() -> bytes:
            data = self.native.binary(*piece)
            self.budget.spend(unpaid.pop() if unpaid else 0)
            return data

        return Blob(piece.size, read)

    def kernel(self, index: int, budget: limits.Budget | None = None) -> Kernel:
        name, identity, origin = self._entries[index]
        budget = budget or limits.table_budget(self.label)
        decoder = KernelDecoder(
            self.native.tables(index),
            budget,
            blob=self._blob,
            stages=lambda piece: _Stages(self, piece),
        )
        doc, other_ids = self._docs.get(identity, ""), self.other_ids.get(identity, {})
        literals = self._literals.get(identity, {})
        budget.spend(len(doc) + len(other_ids) + len(literals))
        arguments, variants = decoder.arguments(), decoder.variants(name)
        budget.spend(len(str(rows)) if (rows := self._bases.get(qualified_name(name, identity))) else 0)
        try:
            variants = with_bases(variants, rows)
        except ValueError:
            raise self.damaged("its note on bases is malformed") from None
        return Kernel(name, identity, origin, arguments, variants, doc, other_ids, literals)

    @functools.cached_property
    def _function_entries(self) -> list[tuple[str, str, str]]:
        return self.native.function_entries()

    @functools.cached_property
    def _model_entries(self) -> list[tuple[str, str, str]]:
        return self.native.model_entries()

    def _pattern(self, piece: Piece) -> bytes:
        if piece not in self._patterns:
            self.budget.spend(piece.size)
            self._patterns[piece] = self.native.pattern(*piece)
        return self._patterns[piece]

    def model(self, index: int, budget: limits.Budget | None = None, *, with_patterns: bool = True) -> Model:
        if (index, with_patterns) not in self._models:
            decoder = ModelDecoder(self.native.model_tables(index), budget or limits.table_budget(self.label))
            pattern_at = self._pattern if with_patterns else lambda piece: b""
            self._models[index, with_patterns] = decoder.model(self._model_entries[index][0], pattern_at)
        return self._models[index, with_patterns]

    def function(self, index: int, budget: limits.Budget | None = None, *, with_regions: bool = True) -> Function:
        """Regions and a model's patterns take most of the time, and a caller that only launches needs neither."""
        name, _, origin = self._function_entries[index]
        budget = budget or limits.table_budget(self.label)
        decoder = FunctionDecoder(self.native.function_tables(index), budget, with_regions)
        try:
            function = decoder.function(name, origin)
        except ValueError:
            raise self.damaged(f"the Python signature of {name} is malformed") from None
        if (position := decoder.model_position) is None:
            return function
        return replace(function, model=self.model(position, budget, with_patterns=with_regions))

    def _noted(self, function: Function, budget: limits.Budget) -> Function:
        if (piece := self._note("plans", list).get(function.name)) is None:
            return function
        try:
            return with_plan_note(function, self.unpack_object(self.native.stage(*piece)), budget.spend)
        except (KeyError, OverflowError, TypeError, ValueError):
            raise self.damaged(f"its note on the plans of {function.name} is malformed") from None

    def contents(self) -> Contents:
        budget = limits.table_budget(self.label)
        kernels = tuple(self.kernel(index, budget) for index in range(len(self._entries)))
        indices = range(len(self._function_entries))
        functions = tuple(self._noted(self.function(index, budget), budget) for index in indices)
        if len({name for name, _, _ in self._model_entries}) < len(self._model_entries):
            raise self.damaged("two of its models have one name")
        return Contents(
            kernels, self._note("profiles", dict), functions, self.outcomes, tuple(self._note("partial", bool))
        )


class _Stages(Mapping[str, bytes]):
    def __init__(self, reader: BundleReader, stage_list: Piece) -> None:
        self._reader = reader
        self._stage_list = stage_list
        self._paid_for: set[str] = set()

    @functools.cached_property
    def _pieces(self) -> dict[str, list[int]]:
        pieces = self._reader.unpack_object(self._reader.native.stage(*self._stage_list))
        for piece in pieces.values():
            if not (isinstance(piece, list) and len(piece) == 3 and all(type(number) is int for number in piece)):
                raise self._reader.damaged("a list of stages is malformed")
        return pieces

    def __getitem__(self, name: str) -> bytes:
        packed = self._reader.native.stage(*self._pieces[name])
        content = self._reader.unpack(packed)
        if name not in self._paid_for:
            self._paid_for.add(name)
            self._reader.budget.spend(len(packed) + len(content))
        return content

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


def read_bundle(path: str | os.PathLike[str]) -> Contents:
    """Decode every kernel and function. Binaries and stages are read on demand, from the file as it was opened."""
    native = _native.Bundle(path)
    try:
        size = os.path.getsize(path)
    except OSError as error:
        raise DrydockError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    return BundleReader(native, os.fspath(path), size).contents()
