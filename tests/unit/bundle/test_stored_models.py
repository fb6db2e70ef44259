"""Models in the format: what is written comes back, and what is wrong is refused."""

import random
from dataclasses import replace

import pytest
from support import models
from support.fuzz import seeds

from drydock import _native
from drydock.bundle import read_bundle, records, write_bundle
from drydock.schema.dtypes import DTYPES
from drydock.schema.errors import DrydockError
from drydock.schema.model import ModelTensor, Role


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dock"


def test_a_model_comes_back_as_it_was_written(built, path):
    contents = models.tiny_contents(built)
    write_bundle(path, contents)
    assert read_bundle(path).functions == contents.functions


def test_a_dry_run_points_into_the_models_tensors(built, path):
    bundle, ids = _native.Bundle(models.tiny_bundle(built, path)), (DTYPES.index("i64"), 24, (3,), (1,))

    def addresses(given):
        (_, _, arguments), grid, variant = bundle.dry_run(1, "sm_90", [ids], given)[-1][0]
        assert grid == (3, 1, 1) and isinstance(variant, int)
        return [address for _, _, address in arguments]

    given = [4096 * number for number in range(1, 10)]
    assert addresses(given) == [given[memory] for memory in (0, 3, 4, 5, 6, 8, 2)]
    assert len(set(addresses(given[:3]))) == 7


def sections_of(data):
    rows = (records.SECTION.unpack_from(data, 32 + 40 * at) for at in range(records.HEADER.unpack_from(data)[2]))
    return {name.rstrip(b"\0").decode(): (offset, size, flags) for name, offset, size, flags, _ in rows}


def with_tensors(*tensors):
    """The seed's function, whose launch points at tensor 3."""
    contents = seeds.model_contents()
    (function,) = contents.functions
    return replace(contents, functions=(replace(function, model=replace(function.model, tensors=tensors)),))


def test_the_sections_are_required_and_are_there_only_with_a_model():
    before, after = sections_of(seeds.small_bundle()), sections_of(seeds.model_bundle())
    assert {name: after[name][2] for name in after.keys() - before.keys()} == dict.fromkeys(
        ("model index", "models", "patterns"), records.REQUIRED
    )


@pytest.mark.parametrize("strip", [False, True])
def test_a_record_and_a_model_survive_a_rewrite(path, strip):
    write_bundle(path, seeds.model_contents())
    write_bundle(path, read_bundle(path), strip=strip)
    assert read_bundle(path).functions == seeds.model_contents().functions


def test_equal_constants_are_stored_once_and_checked(path):
    table = ModelTensor(("cos",), Role.CONSTANT, "u8", (4096,), (1,), random.Random(0).randbytes(4096))
    write_bundle(path, with_tensors(*[table] * 4))
    data = bytearray(path.read_bytes())
    offset, size, _ = sections_of(data)["patterns"]
    assert size == 4096
    data[offset + 100] ^= 1
    path.write_bytes(data)
    with pytest.raises(DrydockError, match="a model's constant fails its checksum"):
        read_bundle(path)


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("table", {"pattern": b"\0"}, "a weight does not come from the state dict"),
        ("table", {"names": ()}, "has no name"),
        ("table", {"strides": (-16, 1)}, "is negative"),
        ("table", {"role": 9}, "role is unknown"),
        ("scale", {"pattern": b""}, "a constant has no value"),
        ("scale", {"pattern": b"abc"}, "does not fill its tensor"),
        ("total", {"pattern": b""}, "state has no initial value"),
        ("fault", {"dtype": "i64"}, "not in one i32"),
        ("fault", {"shape": (2,)}, "not in one i32"),
    ],
)
def test_a_tensor_that_breaks_a_rule_is_refused(path, name, change, fault):
    write_bundle(path, with_tensors(*(models.TENSORS | {name: replace(models.TENSORS[name], **change)}).values()))
    with pytest.raises(DrydockError, match=fault):
        read_bundle(path)


def test_a_third_fault_word_is_refused(path):
    write_bundle(path, with_tensors(*models.TENSORS.values(), *[models.TENSORS["fault"]] * 2))
    with pytest.raises(DrydockError, match="not in one i32 or two"):
        read_bundle(path)


def test_a_pointer_past_the_last_tensor_is_refused(path):
    tensors = tuple(models.TENSORS.values())
    write_bundle(path, with_tensors(*tensors[:4]))
    read_bundle(path)
    write_bundle(path, with_tensors(*tensors[:3]))
    with pytest.raises(DrydockError, match="a pointer's memory is unknown"):
        read_bundle(path)
