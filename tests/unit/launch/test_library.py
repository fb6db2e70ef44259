"""What a Python library's users expect: a version, other sources than a path, signatures, copies and pickles."""

import copy
import functools
import gc
import importlib.metadata
import inspect
import io
import os
import pickle
import shutil
import struct
import sys
import zipfile
from dataclasses import replace
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from recording.arrays import ExchangeArray
from recording.control import Driver
from support import function_calls, models
from support.checkpoints import TINY, addresses, bundle_of, on_device, weight
from support.harness import SCRIPTS

import drydock
from drydock.bundle import read_bundle, write_bundle
from drydock.launch.exported import Package
from drydock.schema.function import TreeSpec
from drydock.schema.kernel import Contents
from drydock.schema.model import Role

COPIES = pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])


@pytest.fixture(scope="session")
def add(built):
    return built(SCRIPTS / "vector_add.py")


@pytest.fixture(scope="session")
def tiny(built, tmp_path_factory):
    return models.tiny_bundle(built, tmp_path_factory.mktemp("tiny") / "tiny.dock")


def launch(kernel):
    x = ExchangeArray(1024)
    kernel[(8,)](x, x, x, 1024, BLOCK=128)


def test_the_version_is_the_distributions():
    assert drydock.__version__ == importlib.metadata.version("triton-drydock")


def test_loads_from_bytes_buffers_files_and_zipped_resources(add, tmp_path, log):
    with zipfile.ZipFile(tmp_path / "package.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(add, "add.dock")
    buffer = bytearray(add.read_bytes())
    sources = [add, add.read_bytes(), buffer, memoryview(buffer), io.BytesIO(buffer)]
    bundles = [*map(drydock.load, sources), drydock.load(zipfile.Path(tmp_path / "package.zip", "add.dock"))]
    buffer[:] = bytes(len(buffer))
    del sources
    for bundle in bundles:
        launch(bundle.add)
    assert len(log.launches) == 6 and len({one.text_hash for one in log.launches}) == 1
    assert "add" in dir(bundles[1])


def test_other_sources_are_refused(add, tmp_path, refusal):
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    assert "cannot read" in refusal(lambda: drydock.load(zipfile.Path(tmp_path / "empty.zip", "add.dock")))
    assert "the bundle in memory" in refusal(lambda: drydock.load(add.read_bytes()[:100]))
    assert "the bundle in memory" in refusal(lambda: drydock.load(b""))
    with open(add) as text:
        for source in (None, 3, text):
            assert 'opened with "rb"' in refusal(functools.partial(drydock.load, source))


def test_a_signature_is_the_wrappers(tiny, tmp_path):
    assert str(inspect.signature(double := drydock.load(tiny).double)) == "(x, *, stream=None)"
    assert functools.wraps(double)(lambda: None).__name__ == "double"

    echo, _, attend = function_calls.odd_functions()
    fixed = {"a": "0.5", "b": "'x'", "window": "(4, None)", "dtype": "torch.float16", "lambda": "inf", "stream": "1"}
    parameters = TreeSpec("dict", items=tuple(TreeSpec("fixed", text) for text in fixed.values()), keys=tuple(fixed))
    functions = (
        replace(attend, parameters=parameters, positional=3, required=("b",)),
        replace(echo, parameters=replace(echo.parameters, keys=("int", "class", "größe"))),
    )
    write_bundle(tmp_path / "odd.dock", Contents((), functions=functions))
    odd = drydock.load(tmp_path / "odd.dock")
    assert str(inspect.signature(odd.echo)) == "(int, class_, /, größe, *, stream=None)"
    signature = inspect.signature(odd.attend)
    assert str(signature) == "(a=0.5, b=<required>, window=(4, None), *, dtype=torch.float16, stream=1, **keywords)"
    (bound := signature.bind(b="x", **{"lambda": float("inf")})).apply_defaults()
    assert odd.attend(*bound.args, **bound.kwargs) is odd.attend(b="x", dtype=torch.float16) is None


@COPIES
def test_a_copy_needs_neither_the_file_nor_the_original(copied, add, tiny, tmp_path, log, refusal):
    kernels, functions = (drydock.load(shutil.copy(path, tmp_path)) for path in (add, tiny))
    os.remove(tmp_path / add.name)
    os.replace(shutil.copy(add, tmp_path / "other"), tmp_path / tiny.name)
    holder = copied(SimpleNamespace(kernels=kernels, add=kernels.add, double=functions.double))
    kernels.close()
    functions.close()
    launch(holder.add)
    launch(copied(holder).kernels.add)
    assert holder.double(ExchangeArray((3, 16))).shape == (3, 16)
    assert [one.symbol for one in log.launches] == ["add", "add", "combine"]
    holder.kernels.close()
    assert "closed" in refusal(lambda: launch(holder.add)) and "closed" in refusal(lambda: copied(kernels))


@COPIES
def test_copies_load_a_kernel_once_and_the_last_close_unloads_it(copied, add, tmp_path, refusal):
    def loaded_by_no_other_test(name):
        write_bundle(tmp_path / name, Contents(tuple(replace(one, doc=str(tmp_path / name)) for one in originals)))
        return drydock.load(tmp_path / name)

    originals, before = read_bundle(add).kernels, Driver().live("modules")
    kernels = loaded_by_no_other_test("closed")
    for _ in range(2):
        first, second = copied(kernels), copied(kernels)
        launch(first.add)
        first.close()
        first.close()
        launch(second.add)
        assert "closed" in refusal(functools.partial(launch, first.add)) and Driver().live("modules") == before + 1
        second.close()
        assert Driver().live("modules") == before

    kernels = loaded_by_no_other_test("dropped")
    for _ in range(5):
        launch(copied(kernels.add))
        copied(kernels).close()  # a graph may still hold the kernel of the dropped copy
        assert Driver().live("modules") == before + 1


def test_a_file_that_was_written_over_is_not_pickled(add, tiny, tmp_path, refusal):
    kernels = drydock.load(path := shutil.copy(add, tmp_path))
    shutil.copy(tiny, path)
    assert "written over" in refusal(lambda: pickle.dumps(kernels))


def test_closing_or_dropping_a_bundle_closes_its_files(add):
    gc.collect()
    before = os.listdir("/proc/self/fd")
    kept = drydock.load(add)
    assert len(os.listdir("/proc/self/fd")) == len(before) + 1
    kept.close()
    drydock.load(add)["add"]
    assert os.listdir("/proc/self/fd") == before and repr(kept)


def total_of(model, log):
    """The memory of that state, which `remember` adds to."""
    model.remember(ExchangeArray(16))
    return Driver().memory(struct.unpack("<Q", log.launches[-2].parameters[2])[0], 64)


@COPIES
@pytest.mark.devices("sm_90,sm_90")
def test_a_copy_of_a_model_has_its_weights_and_present_state(copied, tiny, log):
    model = drydock.load(tiny, weights=TINY, device=0)
    total_of(model, log)[:] = state = struct.pack("<16f", *range(16))
    holder = copied(SimpleNamespace(remember=model.remember, model=model))
    total_of(model, log)[:] = bytes(64)
    assert not set(addresses(model).values()) & set(addresses(holder.model).values()) - {0}
    model.close()
    assert all((on_device(holder.model, name) == values).all() for name, values in TINY.items())
    assert bytes(total_of(holder, log)) == state
    holder.model.reset()
    assert bytes(total_of(holder, log)) == struct.pack("<f", 1) * 16
    assert copied(drydock.load(tiny, weights=TINY, device=1))._instances["forward"].weights.device() == (False, 1)


@COPIES
def test_a_copy_of_a_packages_function_has_state_of_its_own(copied, built, tmp_path, log, monkeypatch):
    constants = {name: replace(models.TENSORS["scale"], names=(name,)) for name in ("bias", "offset")}
    constants["table"] = replace(models.TENSORS["table"], role=Role.CONSTANT, pattern=bytes(4), is_in_state_dict=False)
    models.tiny_bundle(built, tmp_path / "tiny.dock", **constants)
    members = {name: (name, "") for name in ("double", "remember")}
    monkeypatch.setitem(sys.modules, "counter", package := ModuleType("counter"))
    package.__file__, package.__all__ = str(tmp_path / "__init__.py"), list(members)
    package.__getattr__ = Package(vars(package), "tiny.dock", members).member
    total_of(package, log)[:] = state = struct.pack("<16f", *range(16))
    holder = copied(SimpleNamespace(remember=package.remember, double=package.double))
    total_of(package, log)[:] = bytes(64)
    assert bytes(total_of(holder, log)) == state and holder.double is package.double


def test_a_copy_has_weights_of_any_layout_and_the_checkpoints_initial_state(tmp_path):
    layouts = {"transposed": ((3, 5), (1, 3)), "gaps": ((3, 5), (16, 2)), "scalar": ((), ()), "empty": ((0, 4), ())}
    tensors = [*(weight(name, *layout) for name, layout in layouts.items()), weight("count", (4,), role=Role.STATE)]
    values = {one.name: np.arange(1, 1 + np.prod(one.shape), dtype="f4").reshape(one.shape) for one in tensors}
    model = copy.deepcopy(drydock.load(bundle_of(tmp_path / "odd.dock", *tensors), weights=values))
    assert all(np.array_equal(on_device(model, name), values[name]) for name in values.keys() - {"empty"})


@COPIES
def test_a_copy_of_a_model_without_weights_has_none(copied, tiny, refusal):
    forward = copied(drydock.load(tiny).forward)
    assert "loaded without them" in refusal(lambda: forward(ExchangeArray(5, "int64")))
