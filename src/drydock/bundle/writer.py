"""Writes a bundle. The same contents give the same bytes."""

import contextlib
import itertools
import json
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from drydock import _native
from drydock.bundle import limits, records
from drydock.bundle.bases import bases_note
from drydock.bundle.blocks import Strings, within_limit
from drydock.bundle.cards import card_sections
from drydock.bundle.encode import encode_kernel
from drydock.bundle.encode_function import encode_function
from drydock.bundle.models import encode_model, models_of
from drydock.bundle.plan_notes import plan_note
from drydock.bundle.records import Piece
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function
from drydock.schema.kernel import Contents, Variant
from drydock.schema.model import Model

_BATCH = 16


class _Section:
    """A section of the file as it is built. `add` stores equal contents once."""

    def __init__(self, alignment: int, pack: Callable[[bytes], bytes] = bytes) -> None:
        self.data = bytearray()
        self._alignment = alignment
        self._pack = pack
        self._pieces: dict[bytes, Piece] = {}

    def append(self, content: bytes) -> Piece:
        packed = self._pack(content)  # this may be larger than the content
        within_limit("one part of the bundle", max(len(content), len(packed)), _native.MAX_PIECE_BYTES, "bytes")
        self.data += bytes(-len(self.data) % self._alignment)
        piece = Piece(len(self.data), len(packed), zlib.crc32(packed))
        self.data += packed
        return piece

    def add(self, content: bytes) -> Piece:
        if content not in self._pieces:
            self._pieces[content] = self.append(content)
        return self._pieces[content]


def _compressed(contents: Iterable[bytes]) -> dict[bytes, bytes]:
    """Compression takes most of the time of a write. zlib releases the GIL, so threads use every core."""
    distinct = list(dict.fromkeys(contents))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        batches = [distinct[start : start + _BATCH] for start in range(0, len(distinct), _BATCH)]
        packed = threads.map(lambda batch: list(map(zlib.compress, batch)), batches)
        return dict(zip(distinct, itertools.chain.from_iterable(packed), strict=True))


def _json(value: object) -> bytes:
    text = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
    within_limit("the build", len(text), limits.MAX_JSON_BYTES, "bytes of docstrings or of a variant's file names")
    return text


def _index(entries: Sequence[tuple[str, str, str, Piece]]) -> bytes:
    names = sum(len(text.encode(errors="backslashreplace")) for entry in entries for text in entry[:3])
    within_limit("the build", names, limits.MAX_NAME_BYTES, "bytes of names and paths")
    strings = Strings()
    rows = [records.INDEX_ENTRY.pack(*map(strings.add, entry[:3]), 0, *entry[3]) for entry in entries]
    return b"".join([records.COUNT.pack(len(rows)), *rows, strings.data])


def _model_sections(models: Sequence[Model]) -> list[tuple[bytes, bytes | bytearray, int, int]]:
    blocks, patterns = _Section(8), _Section(records.ALIGNMENT)
    index = _index([(one.name, "", "", blocks.append(encode_model(one, patterns.add))) for one in models])
    return [
        (b"model index", index, records.REQUIRED, zlib.crc32(index)),
        (b"models", blocks.data, records.REQUIRED, 0),
        (b"patterns", patterns.data, records.REQUIRED, 0),
    ]


def _function_sections(functions: Sequence[Function]) -> list[tuple[bytes, bytes | bytearray, int, int]]:
    if not functions:
        return []
    within_limit("the build", len(functions), _native.MAX_FUNCTIONS, "functions")
    models = models_of(functions)
    model_sections = _model_sections(models) if models else []  # first, since it checks the count of tensors
    positions = {model.name: position for position, model in enumerate(models)}
    blocks, entries = _Section(8), []
    for one in sorted(functions, key=lambda function: function.name):
        block = encode_function(one, positions[one.model.name] if one.model else 0)
        entries.append((one.name, "", one.origin, blocks.append(block)))
    index = _index(entries)
    return [(b"function index", index, 0, zlib.crc32(index)), (b"functions", blocks.data, 0, 0), *model_sections]


def file_parts(sections: list[tuple[bytes, bytes | bytearray, int, int]]) -> list[bytes | bytearray]:
    table, body = b"", list[bytes | bytearray]()
    offset = records.HEADER.size + records.CHECKSUM.size + len(sections) * records.SECTION.size
    for name, data, flags, checksum in sections:
        padding = bytes(-offset % records.ALIGNMENT)
        table += records.SECTION.pack(name, offset + len(padding), len(data), flags, checksum)
        body += [padding, data]
        offset += len(padding) + len(data)
    header = records.HEADER.pack(records.MAGIC, _native.FORMAT, len(sections), offset, zlib.crc32(table))
    return [header, records.CHECKSUM.pack(zlib.crc32(header)), table, *body]


def encode_bundle(contents: Contents, *, strip: bool = False) -> list[bytes | bytearray]:
    """Return the file's bytes as a list of parts."""
    within_limit("the build", len(contents.kernels), _native.MAX_KERNELS, "kernels")
    variants = [] if strip else [variant for kernel in contents.kernels for variant in kernel.variants]
    packed = _compressed(text for variant in variants for text in variant.stages.values())
    blocks, binaries = _Section(8), _Section(records.ALIGNMENT)
    stages = _Section(1, lambda content: packed.pop(content, None) or zlib.compress(content))

    def store(variant: Variant) -> tuple[Piece, Piece, Piece]:
        stage_list = {} if strip else {name: stages.add(variant.stages[name]) for name in sorted(variant.stages)}
        return (
            binaries.add(variant.binary.read()),
            binaries.add(variant.ptx.read()) if variant.ptx else Piece(),
            stages.add(_json(stage_list)) if stage_list else Piece(),
        )

    ordered = sorted(contents.kernels, key=lambda kernel: (kernel.name, kernel.id))
    index = _index([(one.name, one.id, one.origin, blocks.append(encode_kernel(one, store))) for one in ordered])
    docs = {kernel.id: kernel.doc for kernel in contents.kernels if kernel.doc}
    other_ids = {kernel.id: dict(kernel.other_ids) for kernel in contents.kernels if kernel.other_ids}
    literals = {kernel.id: dict(kernel.literals) for kernel in contents.kernels if kernel.literals}
    always = {"docs": docs, "other_ids": other_ids, "profiles": dict(contents.profiles)}
    always |= bases_note(contents.kernels, strip) | ({"outcomes": dict(contents.outcomes)} if contents.outcomes else {})
    # These lie among the stages, so that loading a bundle to launch it does not read them.
    noted = () if strip else sorted(contents.functions, key=lambda function: function.name)
    plans = {one.name: stages.add(_json(note)) for one in noted if (note := plan_note(one))}
    always |= {"plans": plans} if plans else {}
    always |= {"partial": dict.fromkeys(contents.partial, True)} if contents.partial else {}
    notes = zlib.compress(_json({**always, "literals": literals} if literals else always))
    sections: list[tuple[bytes, bytes | bytearray, int, int]] = [
        (b"index", index, records.REQUIRED, zlib.crc32(index)),
        (b"kernels", blocks.data, records.REQUIRED, 0),
        (b"binaries", binaries.data, records.REQUIRED, 0),
        (b"notes", notes, 0, zlib.crc32(notes)),
        *_function_sections(contents.functions),
        *card_sections(contents),
    ]
    return file_parts([*sections, (b"stages", stages.data, 0, 0)] if stages.data else sections)


def replace_file(path: Path, parts: Iterable[bytes | bytearray]) -> None:
    """Replace the file atomically, and keep its permissions. A failure leaves the old file as it was."""
    destination = Path(os.path.realpath(path))  # through a link, as an ordinary write would go
    if destination.exists() and not destination.is_file():
        raise DrydockError(f"cannot write {path}: it is not a regular file. Name a file.")
    draft = destination.with_name(f".drydock-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(OSError):  # there is no earlier file, or the file system has no modes
                os.fchmod(file.fileno(), destination.stat().st_mode & 0o777)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        raise DrydockError(f"cannot write {path}: {error.strerror}. Any earlier file there is unchanged.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def write_bundle(path: Path, contents: Contents, *, strip: bool = False) -> None:
    replace_file(path, encode_bundle(contents, strip=strip))
