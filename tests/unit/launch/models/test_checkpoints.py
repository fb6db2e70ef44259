"""Checkpoints as people have them on disk. Each gives the right weights, or a message with the cause."""

import json
import os
import struct
from random import Random

import numpy as np
import pytest
import safetensors
import torch
from recording.control import Driver
from safetensors.numpy import save
from support.checkpoints import bundle_of, on_device, weight
from support.fuzz.checkpoints import DATA, HEADER, entry, raw_file
from support.fuzz.mutating import changed_bytes, changed_file, changed_text

import drydock

VALUES = {"w": np.arange(6, dtype="f4").reshape(2, 3), "layer.é": np.arange(4, dtype="f4")}
RIGHT, WRONG = save(VALUES), save({name: values + 1 for name, values in VALUES.items()})
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
SHARDS = {FIRST: save({"w": VALUES["w"]}), SECOND: save({"layer.é": VALUES["layer.é"]})}
SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def index(first=FIRST, second=SECOND, encoding="utf-8"):
    return json.dumps({"metadata": {"total_size": 1}, "weight_map": {"w": first, "layer.é": second}}, indent=2).encode(
        encoding
    )


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return bundle_of(tmp_path_factory.mktemp("two") / "two.dock", weight("w", (2, 3)), weight("layer.é", (4,)))


def folder_of(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def loads_right(bundle, path):
    model = drydock.load(bundle, weights=path)
    return all(np.array_equal(on_device(model, name), values) for name, values in VALUES.items())


def test_folders_that_have_one_meaning(bundle, tmp_path):
    others = {"consolidated.safetensors": WRONG, "adapter_model.safetensors": WRONG, "pytorch_model.bin": b"PK"}
    folders = [
        {SINGLE: RIGHT, **others},
        {INDEX: index(), **SHARDS, **others},
        {INDEX: index(encoding="utf-8-sig").replace(b"\n", b"\r\n"), **SHARDS},
        {INDEX: index("a/1", "a/..2"), "a/1": SHARDS[FIRST], "a/..2": SHARDS[SECOND]},
        {INDEX: index(SECOND, FIRST), **SHARDS},
        {INDEX: index(SECOND, FIRST), FIRST: save(VALUES | {"w": VALUES["w"] + 1}), SECOND: SHARDS[FIRST]},
        {INDEX: index(), SINGLE: RIGHT},
        {INDEX: index(SINGLE, SECOND), SINGLE: SHARDS[FIRST], SECOND: SHARDS[SECOND]},
        {"diffusion_pytorch_model.safetensors": RIGHT, "diffusion_pytorch_model.fp16.safetensors": WRONG},
        {"diffusion_pytorch_model.safetensors.index.fp16.json": index(), **SHARDS},
        {"my net [2].safetensors": RIGHT, "._my net [2].safetensors": b"\0\5\26\7", "x.safetensors.part": b""},
    ]
    for number, files in enumerate(folders):
        assert loads_right(bundle, folder_of(tmp_path / f"é {number}", files)), files.keys()


def test_a_file_an_index_and_the_hubs_links(bundle, tmp_path):
    files = {INDEX: index(), **SHARDS}
    blobs = folder_of(tmp_path / "blobs", {"whole": RIGHT, **{str(at): one for at, one in enumerate(files.values())}})
    (snapshot := tmp_path / "snapshots/abc").mkdir(parents=True)
    for at, name in enumerate(files):
        (snapshot / name).symlink_to(f"../../blobs/{at}")
    os.chdir(snapshot)
    before = os.listdir("/proc/self/fd")
    for path in (blobs / "whole", snapshot, f"{snapshot}/", snapshot / INDEX, INDEX, "."):
        assert loads_right(bundle, path)
    assert len(os.listdir("/proc/self/fd")) <= len(before) + 1  # the driver's log
    (blobs / "1").unlink()
    with pytest.raises(drydock.DrydockError, match=f"{FIRST}.* a link to a file that is gone"):
        drydock.load(bundle, weights=snapshot)


def test_folders_that_are_refused(bundle, tmp_path, refusal):
    torch.save({}, pickled := tmp_path / "saved.pt")
    twice = b'{"weight_map": {"w": "%s", "\\u0077": "%s"}}' % (FIRST.encode(), SECOND.encode())
    folders = [
        ({SINGLE: POINTER}, "Git LFS pointer"),
        ({INDEX: POINTER}, "Git LFS pointer"),
        ({INDEX: index(), **SHARDS, SECOND: POINTER}, f"{SECOND} is a Git LFS pointer"),
        ({SINGLE: RIGHT[:-1]}, f"cut short, and has {len(RIGHT) - 1} bytes where its header needs {len(RIGHT)}"),
        ({SINGLE: RIGHT[:20]}, "cut short"),
        ({SINGLE: RIGHT + b"\n"}, f"it has {len(RIGHT) + 1} bytes"),
        ({SINGLE: b""}, "it is empty"),
        ({SINGLE: bytes(len(RIGHT))}, "its header should have an object"),
        ({SINGLE: b"<!doctype html><html>"}, "a web page"),
        ({SINGLE: b"GGUF\3\0\0\0" + bytes(16)}, "a GGUF file"),
        ({SINGLE: b"Entry not found"}, "is not a safetensors file"),
        ({SINGLE: pickled.read_bytes()}, "as torch.save writes"),
        ({"pytorch_model.bin": pickled.read_bytes()}, "has pytorch_model.bin, but no .safetensors file"),
        ({"unet/model.safetensors": RIGHT}, "a folder below it"),
        ({"a.safetensors": RIGHT, "b.safetensors": WRONG}, "several checkpoints"),
        ({**SHARDS, "adapter_model.safetensors": WRONG}, "has shards, but no index"),
        ({INDEX: index(), **SHARDS, SINGLE: WRONG}, "left from an earlier save"),
        ({INDEX: index(), FIRST: SHARDS[FIRST]}, f"lacks 1 of them, such as {SECOND}"),
        ({INDEX: index(encoding="utf-16"), **SHARDS}, "Save it as UTF-8"),
        ({INDEX: index()[:-3], **SHARDS}, "should have a comma or a closing bracket"),
        ({INDEX: b'{"hidden_size": 8}'}, "has no weight_map"),
        ({INDEX: twice, **SHARDS}, "has w twice"),
        ({INDEX: index().replace(b'"w"', b'"v"'), FIRST: WRONG, SECOND: RIGHT}, "several shards have w"),
        *(({INDEX: index(name)}, "no file within its folder") for name in ("../0/x", "a/../../x", str(pickled), "")),
        ({INDEX: json.dumps({"weight_map": {at: str(at) for at in range(1001)}}).encode()}, "over 1000 shards"),
    ]
    for number, (files, words) in enumerate(folders):
        path = folder_of(tmp_path / str(number), files)
        assert words in refusal(lambda path=path: drydock.load(bundle, weights=path))
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(lambda: drydock.load(bundle, weights=tmp_path / "pipe"))
    assert "download them first" in refusal(lambda: drydock.load(bundle, weights="someone/some-model"))
    assert Driver().calls() == 0


def test_headers_that_are_refused(bundle, tmp_path, refusal):
    one = json.dumps(entry("U8", [1], 0, 1)).encode()
    empty = json.dumps(entry("U8", [0], 0, 0)).encode()
    headers = [
        (b'{"a": %s, "\\u0061": %s}' % (empty, one), "has a twice"),
        (b'{"a": {"shape": [], %s}' % one[1:], "each field once"),
        (b'{"a": {"x": %s%s, %s}' % (b"[" * 63, b"]" * 63, one[1:]), "less nesting"),
        (b'{"a": {"x": %s%s, %s}' % (b"[" * 62, b"]" * 62, one[1:]), "Missing: w"),
        (b'{"\\ud800": %s}' % one, "UTF-8"),
        (b'{"\xc0\x80": %s}' % one, "UTF-8"),
        (b'{"a": %s}\0' % one, "the end"),
        ({"a": entry("U8", [2**32, 2**32], 0, 0)}, "does not overflow"),
        ({"a": entry("U8", [1], 0, 2**64 + 1)}, "below 2^64"),
        ({"a": entry("F64", [2**61], 0, 0)}, "do not fit its shape and dtype"),
        ({"a": entry("F4", [3], 0, 1)}, "do not fit its shape and dtype"),
        ({"a": entry("U8", [1], 2**64 - 1, 0)}, "do not fit its shape and dtype"),
        ({"a": entry("U8", [1], 0, 1), "b": entry("U8", [1], 0, 1)}, "does not start where"),
        ({"a": entry("F3", [1], 0, 1)}, "F3, which is no dtype"),
    ]
    path = tmp_path / SINGLE
    for header, words in headers:
        path.write_bytes(raw_file(header, b"x"))
        assert words in refusal(lambda: drydock.load(bundle, weights=path)), header
    path.write_bytes(struct.pack("<Q", 100_000_001))
    os.truncate(path, 2**30)
    assert "over 100000000 bytes" in refusal(lambda: drydock.load(bundle, weights=path))
    os.truncate(path := folder_of(tmp_path / "large", {INDEX: b"{"}) / INDEX, 100_000_001)
    assert "past 100000000 bytes" in refusal(lambda: drydock.load(bundle, weights=path))


def test_the_reader_agrees_with_the_safetensors_package(tmp_path):
    count = 500
    bundle, path = bundle_of(tmp_path / "w.dock", weight("w", (2, 3))), tmp_path / SINGLE
    make_weights = drydock.load(bundle)._instance("forward").make_weights
    texts = [json.dumps(HEADER, ensure_ascii=is_ascii).encode() for is_ascii in (True, False)]
    accepted = 0
    for seed in range(count):
        chance = Random(seed)
        content = raw_file(
            chance.choice([changed_bytes, changed_file, changed_text])(chance, chance.choice(texts)), DATA
        )
        path.unlink(missing_ok=True)  # a file system may flush a file that is written over
        path.write_bytes(content)
        try:
            theirs = dict(safetensors.deserialize(content)).get("w")
            theirs = theirs["data"] if theirs and (theirs["dtype"], theirs["shape"]) == ("F32", [2, 3]) else "misfit"
        except safetensors.SafetensorError as error:
            if "number out of range" in str(error):  # it refuses one past a double even in a field that it ignores
                continue
            theirs = "damaged"
        try:
            weights = make_weights(bytes(path), 0, False)
            ours = bytes(Driver().memory(weights.addresses()[-1], 24))
        except drydock.DrydockError as error:
            ours = "misfit" if "cannot take its weights" in str(error) else "damaged"
        assert ours == theirs, (seed, content[:600])
        accepted += ours != "damaged"
    assert count / 20 < accepted < count / 2
