"""The input is a cache with one entry damaged, beside a sound one."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from random import Random

from drydock.builder.importing import Request, import_cache, list_cache
from drydock.bundle import read_bundle, write_bundle
from drydock.model.errors import DrydockError
from fuzz.mutating import changed_file

Files = dict[str, bytes]


class _Silent:
    def note(self, message: str) -> None:
        message.encode()

    def progress(self, target: str, progress: object) -> None:
        raise AssertionError("nothing is to be compiled")


def entries_in(cache: Path) -> list[Files]:
    folders = sorted({path.parent for path in cache.rglob("*.ttgir")})
    return [{path.name: path.read_bytes() for path in sorted(folder.glob("[!_]*"))} for folder in folders]


def damaged(chance: Random, entry: Files) -> Files:
    """A change of the IR is often made in every stage, or they would only disagree."""
    stages = [name for name in entry if name.endswith((".source", ".ttir", ".ttgir"))]
    name, seed = chance.choice(list(entry)), chance.random()
    names = stages if name in stages and chance.random() < 0.5 else [name]
    return entry | {name: changed_file(Random(seed), entry[name]) for name in names}


def _write(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def try_cache(folder: Path, *entries: Files) -> bool:
    """Whether it was imported. What is imported must open."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    for number, entry in enumerate(entries):
        _write(folder / "cache" / str(number), entry)
    request = Request(folder / "cache", exact_only=True)
    try:
        list_cache(request, _Silent()).encode()
        write_bundle(folder / "imported.dock", import_cache(request, _Silent()).contents)
    except DrydockError:
        return False
    assert read_bundle(folder / "imported.dock").kernels
    return True


def case(seed: int, entries: list[Files]) -> Iterator[Files]:
    chance = Random(seed)
    entry = chance.choice(entries)
    yield damaged(chance, entry)
    if chance.random() < 0.3:
        yield entry
