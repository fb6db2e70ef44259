"""Loads and calls the tiny model on the recording driver: `python model_tvm.py LIBRARY CHECKPOINT LOG`."""

import ctypes
import gc
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

sys.modules["torch"] = None  # tvm_ffi would import it, which takes seconds
import recording  # noqa: E402
import tvm_ffi  # noqa: E402
from recording import arrays  # noqa: E402
from support.models import FAULT_MESSAGE, WEIGHTS  # noqa: E402

from drydock.schema.model import fault_code  # noqa: E402

library, checkpoint, log = sys.argv[1:]
module, driver = tvm_ffi.load_module(library), recording.Driver()
assert not ctypes.CDLL(None).TVMFFIEnvSetDLPackManagedTensorAllocator(arrays._TABLE.allocate, 0, None)
driver.use_device(0)
ON_HOST = {name: tvm_ffi.from_dlpack(array.copy()) for name, array in WEIGHTS.items()}


def on_gpu(shape, dtype="float32", **settings):
    return tvm_ffi.from_dlpack(arrays.DLPackArray(shape, dtype, **settings))


def reached_by(model):
    """The addresses that a call of forward gives its first kernel."""
    assert tuple(model["forward"](on_gpu(3, "int64"))["logits"].shape) == (3, 16)
    values = struct.unpack("<6Q", b"".join(recording.read_launches(Path(log))[-2].parameters[:6]))
    return dict(zip(("ids", "table", "bias", "scale", "total", "fault"), values, strict=True))


def instances_share_weights_and_not_state():
    model = module.load(checkpoint)
    assert sorted(model) == ["forward", "new_instance", "reset", "reset_function", "synchronize"]
    ours, theirs = reached_by(model), reached_by(model["new_instance"]())
    assert ours["table"] == theirs["table"] and ours["total"] != theirs["total"]
    assert driver.memory(ours["table"], 2048) == WEIGHTS["head.weight"].tobytes()
    driver.memory(ours["total"], 4)[:] = bytes(4)
    model["reset"]()
    model["synchronize"]()
    assert driver.memory(ours["total"], 4) == struct.pack("<f", 1)
    ctypes.c_int32.from_address(ours["fault"]).value = fault_code(FAULT_MESSAGE)
    with pytest.raises(IndexError, match=FAULT_MESSAGE):
        model["synchronize"]()


def a_tensor_on_the_gpu_lives_as_long_as_any_function(address):
    model = module.load(ON_HOST | {"head.weight": on_gpu((32, 16), address=address), "step": 7})
    only = {"forward": model["forward"]}
    del model
    found = reached_by(only)
    assert (found["table"], arrays.live_exports()) == (address, 1)
    assert driver.memory(found["bias"], 64) == WEIGHTS["head.bias"].tobytes()


def options_and_mistakes():
    doubles = {name: tvm_ffi.from_dlpack(array.astype(np.float64)) for name, array in WEIGHTS.items()}
    converted = module.load(doubles, 0, True)
    assert driver.memory(reached_by(converted)["bias"], 64) == WEIGHTS["head.bias"].tobytes()
    reached_by(module.load(tvm_ffi.Dict(ON_HOST), None))
    for error, words, call in [
        (ValueError, "fp64", lambda: module.load(doubles)),
        (ValueError, "head.bias", lambda: module.load({})),
        (TypeError, "head.bias is no tensor", lambda: module.load(ON_HOST | {"head.bias": 1})),
        (TypeError, "key that is no string", lambda: module.load({1: 2})),
        (TypeError, "a path as a string", lambda: module.load(Path(checkpoint))),
        (TypeError, "a device's number", lambda: module.load(checkpoint, "cuda")),
        (TypeError, "takes no arguments", lambda: module.load(checkpoint)["reset"](1)),
        (TypeError, r'module.load\(weights\)\["forward"\]\(ids\)', lambda: module.forward(on_gpu(3, "int64"))),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert "forward, reset_function has 2 weights" in module.get_function_doc("load")
    assert tuple(module.double(on_gpu((2, 16))).shape) == (2, 16)


table = driver.allocate(2048)
before = driver.live("bytes")
instances_share_weights_and_not_state()
a_tensor_on_the_gpu_lives_as_long_as_any_function(table)
options_and_mistakes()
gc.collect()
assert (driver.live("bytes"), arrays.live_exports()) == (before, 0)
