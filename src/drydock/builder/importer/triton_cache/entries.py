"""Finds a cache's compiled kernels. The paths in `__grp__` files are never followed, so a cache can be moved."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from drydock.builder.importer.triton_cache.metadata import Metadata, read_metadata
from drydock.builder.importer.triton_cache.parameters import Parameter, read_parameters
from drydock.compiler.job import Compiled
from drydock.compiler.mlir import Module
from drydock.schema.errors import DrydockError, UsageError

_Read = TypeVar("_Read")

_TEXT_STAGES = ("source", "ttir", "glir", "ttgir", "llir", "ptx", "amdgcn")
_SUFFIXES = (*_TEXT_STAGES, "cubin", "hsaco", "json")
_GROUP = "__grp__"
_LONGEST_STEM = 150  # Triton cuts a file's name there
_LARGEST_FILE = 2**28
_LARGEST_JSON = 2**25  # smaller, since parsed JSON takes many times the memory of its text
_DEEPEST = 2  # Inductor keeps a cache for each device


@dataclass(frozen=True)
class Skipped:
    name: str
    folder: Path
    reason: str


@dataclass(frozen=True, eq=False)
class Entry:
    """One compilation of one kernel."""

    id: str  # a digest of the contents
    name: str
    folder: Path
    written: float
    files: Mapping[str, Path]  # by suffix
    metadata: Metadata
    parameters: tuple[Parameter, ...]
    warps: int
    first_ir: Module  # the earliest stage
    restart_ir: Module  # the last stage in which hints can be changed
    binary: bytes

    @property
    def is_gluon(self) -> bool:
        return self.first_ir.count("warps") is not None

    @property
    def restart_stage(self) -> str:
        return "source" if self.is_gluon else "ttir"

    @cached_property
    def compiled(self) -> Compiled:
        held = {_first_stage(self.metadata): self.first_ir.text, self.restart_stage: self.restart_ir.text}
        stages = {
            stage: held.get(stage) or _parsed(self.files[stage], str) for stage in _TEXT_STAGES if stage in self.files
        }
        return Compiled(self.metadata.fields, stages, self.binary)


def _first_stage(metadata: Metadata) -> str:
    return "source" if metadata.release.number >= (3, 4) else "ttir"


def default_folder() -> Path:
    if chosen := os.environ.get("TRITON_CACHE_DIR", "").strip():
        return Path(chosen)
    return Path(os.environ.get("TRITON_HOME") or Path.home()) / ".triton" / "cache"


def _content(path: Path) -> bytes:
    largest = _LARGEST_JSON if path.suffix == ".json" else _LARGEST_FILE
    try:
        if path.stat().st_size > largest:
            raise DrydockError(f"{path.name} is larger than {largest >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise DrydockError(f"{path.name} cannot be read: {error.strerror}") from None


def _parsed(path: Path, parse: Callable[[str], _Read]) -> _Read:
    content = _content(path)
    try:
        return parse(content.decode())
    except UnicodeDecodeError:
        raise DrydockError(f"{path.name} is damaged: it is not text") from None
    except DrydockError as error:
        raise DrydockError(f"{path.name} is damaged: {error}") from None


def _divisors(module: Module) -> list[int | None]:
    return [argument.hints.get("tt.divisibility") for argument in module.formals]


def _read_entry(folder: Path, stem: str, files: Mapping[str, Path]) -> Entry:
    def file(suffix: str) -> Path:
        if suffix not in files:
            raise DrydockError(f"it is partial, with no {stem}.{suffix}")
        return files[suffix]

    metadata = _parsed(file("json"), read_metadata)
    is_cuda, symbol = metadata.target.startswith("sm_"), metadata.fields["name"]
    binary = _content(file("cubin" if is_cuda else "hsaco"))
    if files.keys().isdisjoint(_TEXT_STAGES[1:]):
        raise DrydockError(
            "it was stored with TRITON_STORE_BINARY_ONLY, and so lacks the IR that tells what it assumes. "
            "Unset that, and fill an empty cache"
        )
    first = _first_stage(metadata)
    first_ir = _parsed(file(first), Module)
    restart_ir = _parsed(file("ttir"), Module) if first == "source" and first_ir.count("warps") is None else first_ir
    ttgir = _parsed(file("ttgir"), Module)
    parameters = read_parameters(first_ir, restart_ir, metadata.release, is_cuda)
    # A lost hint would be a lost guard, and the binary cannot show it.
    if _divisors(ttgir) != _divisors(restart_ir) or {first_ir.symbol, restart_ir.symbol, ttgir.symbol} != {symbol}:
        raise DrydockError("its files disagree on its signature")
    if ttgir.count("ctas") not in (None, metadata.fields["num_ctas"]):
        raise DrydockError("its files disagree on num_ctas")
    name = symbol if len(stem) == _LONGEST_STEM and symbol.startswith(stem) else stem
    if not name.isprintable() or "@" in name:
        raise DrydockError("its name is not that of a function")
    digest = hashlib.sha256(binary)
    digest.update(_content(files["json"]))
    digest.update(first_ir.text.encode())
    identity = digest.hexdigest()[:8]
    warps = ttgir.count("warps") or metadata.fields["num_warps"]
    written = files["json"].stat().st_mtime
    return Entry(identity, name, folder, written, files, metadata, parameters, warps, first_ir, restart_ir, binary)


def _groups(folder: Path, depth: int) -> Iterator[tuple[Path, str, dict[str, Path]] | Skipped]:
    """The files of each stem. Launchers and autotuning results have no stage file, and are passed over."""
    stems: dict[str, dict[str, Path]] = defaultdict(dict)
    try:
        with os.scandir(folder) as scan:
            children = sorted((child.name, child.is_dir(), child.is_file()) for child in scan)
    except OSError as error:
        yield Skipped("", folder, f"it cannot be read: {error.strerror}")
        return
    for name, is_folder, is_file in children:
        stem, _, suffix = name.rpartition(".")
        if is_folder and depth < _DEEPEST and not name.startswith("tmp.pid_"):
            yield from _groups(folder / name, depth + 1)
        elif is_file and stem and suffix in _SUFFIXES:
            stems[stem.removeprefix(_GROUP)][_GROUP if stem.startswith(_GROUP) else suffix] = folder / name
    yield from ((folder, stem, files) for stem, files in stems.items() if set(files) != {"json"})


def read_cache(folder: Path, names: tuple[str, ...] = ()) -> tuple[list[Entry], list[Skipped], set[str]]:
    """Return the entries with these names (or all entries), those that cannot be used, and every name in the cache."""
    if not os.path.isdir(folder):
        raise UsageError(f"there is no folder {folder}. Name the cache, or set TRITON_CACHE_DIR as when it was filled.")
    entries: dict[str, Entry] = {}
    skipped, present, wanted = [], set(), {name[:_LONGEST_STEM] for name in names} | set(names)
    for group in _groups(folder, 0):
        if isinstance(group, Skipped):
            skipped.append(group)
            continue
        entry_folder, stem, files = group
        present.add(stem)
        if wanted and stem not in wanted:
            continue
        try:
            entry = _read_entry(entry_folder, stem, files)
        except (DrydockError, OSError) as error:
            skipped.append(Skipped(stem, entry_folder, str(error)))
            continue
        present.add(entry.name)
        if not names or entry.name in names:
            entries.setdefault(entry.id, entry)
    return sorted(entries.values(), key=lambda entry: (entry.name, entry.id)), skipped, present
