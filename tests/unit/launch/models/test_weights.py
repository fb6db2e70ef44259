"""What reaches the device, whatever the source's dtype and layout, and what is said of weights that do not fit."""

import itertools
import math
import struct
from random import Random

import numpy as np
import pytest
import safetensors.torch
import torch
from recording.arrays import ExchangeArray
from recording.control import Driver
from safetensors.numpy import save_file
from support.checkpoints import addresses, bundle_of, on_device, weight

import drydock
from drydock.schema.dtypes import FRAMEWORK_NAMES
from drydock.schema.model import Role

FLOATS = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32, "fp64": torch.float64}


@pytest.fixture
def load(tmp_path):
    """`load(tensors, weights)` loads a model of those tensors."""
    return lambda tensors, weights, **options: drydock.load(
        bundle_of(tmp_path / "model.dock", *tensors), weights=weights, **options
    )


@pytest.fixture
def saved(tmp_path):
    def save(arrays):
        save_file({name: array.copy() for name, array in arrays.items()}, tmp_path / "saved.safetensors")
        return tmp_path / "saved.safetensors"

    return save


def to_device(array, shift=0, device=0):
    """The same view of a copy of its memory."""
    memory = array if array.base is None else array.base
    address = Driver().allocate(memory.nbytes + shift + 1, device) + shift
    Driver().memory(address, memory.nbytes)[:] = memory.tobytes()
    strides = [stride // array.itemsize for stride in array.strides]
    address += array.ctypes.data - memory.ctypes.data
    return ExchangeArray(array.shape, array.dtype.name, strides=strides, address=address, device=device)


def random_view(chance, shape, steps):
    """Of distinct values, with its axes in any order and perhaps with gaps."""
    order = chance.sample(range(len(shape)), len(shape))
    chosen = [chance.choice(steps) for _ in shape]
    whole = [shape[axis] * abs(step) + chance.choice([0, 0, 3]) for axis, step in zip(order, chosen, strict=True)]
    view = np.arange(math.prod(whole), dtype="f4").reshape(whole)[(*(slice(None, None, step) for step in chosen), ...)]
    return view[(*(slice(shape[axis]) for axis in order), ...)].transpose(np.argsort(order))


def strides_of(array):
    return [stride // array.itemsize for stride in array.strides]


def test_any_layout_reaches_any_other(load, saved):
    chance = Random(0)
    shapes = [[chance.choice([1, 2, 3, 7, 20]) for _ in range(chance.randrange(5))] for _ in range(100)]
    shapes = [shape for shape in shapes if math.prod(shape) < 3000]
    values = {f"w{at}": random_view(chance, shape, [1, 1, 2, -1]) for at, shape in enumerate(shapes)}
    tensors = [
        weight(
            name, one.shape, strides_of(random_view(chance, one.shape, [1, 1, 1, 2])), chance.choice(["fp32", "fp64"])
        )
        for name, one in values.items()
    ]
    for source in (values, saved(values), {name: to_device(one, 4) for name, one in values.items()}):
        model = load(tensors, source, convert=True)
        for tensor in tensors:
            found = on_device(model, tensor.name, FRAMEWORK_NAMES[tensor.dtype])
            assert np.array_equal(found, values[tensor.name]), tensor
            assert addresses(model)[tensor.name] % 256 == 0


def test_large_tensors_go_in_tiles(load, saved):
    layouts = {
        "flat": ((3_000_001,), None, "fp32"),
        "transposed": ((1531, 1025), (1, 1531), "fp32"),
        "narrow": ((400_003, 3), (1, 400_003), "fp64"),
        "channels_last": ((301, 500, 3, 3), (4500, 1, 1500, 500), "fp32"),
        "padded": ((700, 1001), (1024, 1), "fp32"),
    }
    values = {name: np.arange(math.prod(shape), dtype="f4").reshape(shape) for name, (shape, *_) in layouts.items()}
    tensors = [weight(name, *layout) for name, layout in layouts.items()]
    for source in (values, saved(values), {name: to_device(one, 4) for name, one in values.items()}):
        copies = Driver().calls("cuMemcpyHtoDAsync")
        model = load(tensors, source, convert=True)
        assert Driver().calls("cuMemcpyHtoDAsync") - copies < 10_000
        for tensor in tensors:
            assert np.array_equal(on_device(model, tensor.name, FRAMEWORK_NAMES[tensor.dtype]), values[tensor.name])


def hard_values(dtype):
    """Every 16-bit value. For wider dtypes, those and the points halfway between them, with their neighbours."""
    every = torch.arange(-(2**15), 2**15).short()
    if dtype.itemsize == 2:
        return every.view(dtype)
    exact = [every.view(half).double() for half in (torch.float16, torch.bfloat16)]
    points = torch.cat([*exact, *((one[1:] + one[:-1]) / 2 for one in exact), torch.tensor([65520.0, 3.4e38])]).to(
        dtype
    )
    return torch.cat([points, *(points.nextafter(torch.tensor(end, dtype=dtype)) for end in (math.inf, -math.inf))])


def test_conversion_rounds_as_torch_does(load, tmp_path):
    torch.set_num_threads(1)
    pairs = list(itertools.permutations(FLOATS, 2))
    hard = {name: hard_values(dtype) for name, dtype in FLOATS.items()}
    values = {f"{given} to {built}": hard[given].clone() for given, built in pairs}
    safetensors.torch.save_file(values, path := tmp_path / "floats.safetensors")
    tensors = [weight(f"{given} to {built}", hard[given].shape, dtype=built) for given, built in pairs]
    model = load(tensors, path, convert=True)
    for tensor in tensors:
        expected = values[tensor.name].to(FLOATS[tensor.dtype])
        found = torch.tensor(on_device(model, tensor.name, f"i{expected.itemsize}")).view(expected.dtype)
        assert ((found == expected) & (found.signbit() == expected.signbit()) | found.isnan() & expected.isnan()).all()


def test_every_dtype_that_torch_saves(load, tmp_path):
    dtypes = {name: getattr(torch, theirs) for name, theirs in FRAMEWORK_NAMES.items()}
    values = {name: torch.tensor([1, 0] * 8, dtype=torch.uint8).view(dtype) for name, dtype in dtypes.items()}
    safetensors.torch.save_file(values, path := tmp_path / "all.safetensors")
    for source in (path, values):
        model = load([weight(name, one.shape, dtype=name) for name, one in values.items()], source)
        assert {bytes(Driver().memory(addresses(model)[name], 16)) for name in values} == {b"\1\0" * 8}


def test_all_that_does_not_fit_is_named_before_the_driver_starts(load, saved, refusal):
    tensors = [weight(name, (2,)) for name in ("wide", "half", "whole", "fits", *"abcdef")]
    arrays = {
        "wide": np.ones((2, 1), "f4"),
        "half": np.ones(2, "f2"),
        "whole": np.ones(2, "i4"),
        "fits": np.ones(2, "f4"),
    }
    for source in (arrays, saved(arrays)):
        lines = refusal(lambda source=source: load(tensors, source)).splitlines()
        assert [line.partition(". ")[0] for line in lines[1:]] == [
            "Missing: a, b, c, d, and 2 more",
            "Of another shape: wide is [2, 1] and was built as [2]",
            "Of another dtype: half is fp16 and was built as fp32",
            "Of another type: whole is i32 and was built as fp32",
        ]
        assert "DRYDOCK_CONVERT_WEIGHTS" in lines[3] and "convert=True" in lines[3]
        assert "half is" not in refusal(lambda source=source: load(tensors, source, convert=True))
    assert Driver().calls() == 0


def test_a_prefix_is_hinted_at(load, refusal):
    def message(built, given):
        return refusal(lambda: load([weight(name, ()) for name in built], dict.fromkeys(given, np.float32(1))))

    def prefixed(prefix):
        return [prefix + name for name in ("0.weight", "0.bias", "1.0.weight")]

    for built, given in [("", "module."), ("model.", ""), ("_orig_mod.", "bert.encoder.")]:
        assert f'For 3 of them it has "{given}" in place of the prefix "{built}"' in message(
            prefixed(built), prefixed(given)
        )
    assert "prefix" not in message(["embed.weight", "lm_head.weight"], ["embed.weight"])
    assert "lacks, such as state_dict." in message(["fc.weight"], ["state_dict"])


def test_a_missing_weight_gets_the_remedy_of_its_cause(load, tmp_path, refusal):
    def message(given, file="model.safetensors"):
        safetensors.torch.save_file({name: torch.ones(()) for name in given}, tmp_path / file)
        return refusal(lambda: load([weight(name, ()) for name in built], tmp_path / file))

    built = ["a.dense.weight", "a.norm.weight", "b.dense.weight"]
    renamed = message(["a.dense.weight", "a.norm.beta", "b.dense.weight", "head.bias"])
    assert "lacks, such as a.norm.beta. If a loader such as from_pretrained" in renamed
    both = message(["base.a.dense.weight", "base.a.norm.gamma", "base.b.dense.weight"])
    assert 'For 2 of them it has "base." in place of the prefix "". If a loader' in both
    assert "build them tied" in message(built[:2])
    assert "one shard of several. Pass its folder" in message(built[:2], "model-00001-of-00002.safetensors")


def test_tied_weights(load, saved, refusal):
    values = np.arange(600_000, dtype="f4").reshape(600, 1000)
    tensors = [weight("", values.shape, names=("embed", "head"))]
    other = values.copy()
    other[-1, -1] = 0
    for arrays in ({"embed": values}, {"head": values}, {"embed": values, "head": np.asfortranarray(values, "f8")}):
        for source in (arrays, saved(arrays)):
            assert np.array_equal(on_device(load(tensors, source, convert=True), "head"), values)
    arrays = {"embed": values, "head": other}
    for source in (arrays, saved(arrays), {name: to_device(one) for name, one in arrays.items()}):
        copies = Driver().calls("cuMemcpyHtoDAsync")
        assert "embed and head were one tied tensor" in refusal(lambda source=source: load(tensors, source))
        assert Driver().calls("cuMemcpyHtoDAsync") == copies
    assert "head is [1]" in refusal(lambda: load(tensors, {"embed": values, "head": np.ones(1, "f4")}))


def test_expanded_overlapping_and_empty_weights(load, saved, refusal):
    rows = np.broadcast_to(np.arange(4, dtype="f4"), (3, 4))
    expanded = [weight("w", (3, 4), (0, 1))]
    for tensors, source in itertools.product((expanded, [weight("w", (3, 4))]), ({"w": rows}, saved({"w": rows}))):
        assert np.array_equal(on_device(load(tensors, source), "w"), rows)
    differing = {"w": np.arange(12, dtype="f4").reshape(3, 4)}
    assert "differ along its expanded axis" in refusal(lambda: load(expanded, differing))
    assert "elements overlap" in refusal(lambda: load([weight("w", (3, 4), (1, 1))], differing))
    empty = [weight("w", (0, 4))]
    assert load(empty, load(empty, saved({"w": np.ones((0, 4), "f4")})))


@pytest.mark.devices("sm_90,sm_90")
def test_what_is_borrowed(load):
    values = np.arange(8, dtype="f4").reshape(2, 1, 4)
    arrays = {
        "same": to_device(values),
        "odd_unit_stride": to_device(values.reshape(2, 4)[:, None], 16),
        "misaligned": to_device(values, 8),
        "transposed": to_device(values.T.copy().T),
        "elsewhere": to_device(values, device=1),
        "state": to_device(values),
    }
    tensors = [weight(name, values.shape, role=Role.STATE if name == "state" else Role.WEIGHT) for name in arrays]
    model = load(tensors, arrays, device=0)
    assert [name for name, one in arrays.items() if addresses(model)[name] == one.address] == [
        "same",
        "odd_unit_stride",
    ]
    assert all(np.array_equal(on_device(model, name), values) for name in arrays)


def test_state_comes_from_the_checkpoint_if_that_has_it(load, refusal):
    def state(name, pattern, is_in_state_dict=True):
        return weight(name, (2,), role=Role.STATE, pattern=pattern, is_in_state_dict=is_in_state_dict)

    one, given = struct.pack("<f", 1), np.full(2, 5, "f4")
    tensors = [state("required", b""), state("given", one), state("left", one), state("private", one, False)]
    model = load(tensors, {"required": given, "given": given, "private": given})
    assert [tensor.name for tensor in tensors if addresses(model)[tensor.name]] == ["required", "given"]
    assert "Missing: required." in refusal(lambda: load(tensors, {"given": given}))
    assert "given is [1]" in refusal(lambda: load(tensors, {"required": given, "given": given[:1]}))
