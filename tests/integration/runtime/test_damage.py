"""Damaged bundles and the fuzzers' corpora, under the sanitizers."""

import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from support import harness
from support.fuzz import native, seeds, verdicts
from support.samples import small_kernel

from drydock.bundle import records, write_bundle, writer
from drydock.schema.kernel import Blob, Contents

pytestmark = pytest.mark.sanitizer

HERE = Path(__file__).parent


@pytest.fixture
def replay(program):
    def run(target, *arguments):
        first, *others = native.sources_of(target)
        executable, drivers = program(first, native.SANITIZERS, *others, native.HERE / "replay.c")
        return harness.run(["setarch", "-R", executable, *arguments], env=native.environment(drivers)).stdout

    return run


@pytest.mark.parametrize("target", ["reader", "plan"])
def test_what_the_fuzzer_kept(replay, tmp_path, target):
    sound, kept = seeds.seeds_of(target), seeds.kept_inputs(target)
    found = replay(target, "repaired", *seeds.as_files([*sound, *kept], tmp_path)).split()
    assert set(found[: len(sound)]) == {"0"} and set(found[len(sound) :]) == {"0", "3", "4"}


@pytest.mark.parametrize(
    ("bundle", "checked"),
    [
        (seeds.small_bundle, ("index", "kernels", "function index", "functions")),
        (seeds.model_bundle, ("model index", "models")),
    ],
    ids=["function", "model"],
)
def test_every_truncation_and_changed_byte_of_a_bundle(replay, tmp_path, bundle, checked):
    content = bundle()
    letters = replay("reader", "sweep", *seeds.as_files([content], tmp_path))
    rows = [records.SECTION.unpack_from(content, 32 + 40 * at) for at in range(records.HEADER.unpack_from(content)[2])]
    sections = {name.rstrip(b"\0").decode(): letters[offset : offset + size] for name, offset, size, *_ in rows}
    assert len(letters) == len(content) and "." not in letters[: 32 + 40 * len(rows)]
    for name in checked:
        assert set(sections[name]) == {"r", "c"}
    assert sections["binaries"].startswith("c" * 40)


def test_python_gives_the_verdicts_of_c(replay, tmp_path):
    paths = verdicts.damaged_files(tmp_path)
    assert replay("reader", "as-is", *paths).split() == [str(verdicts.of_python(path)[0]) for path in paths]


@pytest.mark.parametrize(("device", "image"), [("sm_90", "binary"), ("sm_120", "ptx"), ("gfx942", "binary")])
def test_a_damaged_binary_never_reaches_the_driver(run_c, device, image):
    run_c("damaged_binary", seeds.STORED / "add.dock", image, devices=device, logs=False)


def test_a_binary_is_kept_once_and_overlapping_ones_cannot_fill_memory(program, monkeypatch, tmp_path):
    executable, _ = program(HERE / "programs/shared_binaries.c", native.SANITIZERS, with_driver=False)
    kernel, path, size = small_kernel(), tmp_path / "shared.dock", 2**20
    variant = replace(kernel.variants[0], binary=Blob.of(bytes(size)))
    contents = Contents((replace(kernel, variants=(variant,) * 300),))
    write_bundle(path, contents)
    assert harness.run(["setarch", "-R", executable, path]).stdout == "1\n"

    def shifted(section, content):
        section.data += bytes(1 if section.data else size)
        return records.Piece(len(section.data) - size, size, checksum)

    checksum = zlib.crc32(bytes(size))
    monkeypatch.setattr(writer._Section, "add", shifted)
    write_bundle(path, contents)
    error, copies = harness.run(["setarch", "-R", executable, path]).stdout.splitlines()
    assert "binaries overlap" in error and copies == "258"
