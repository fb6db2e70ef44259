"""Runs the scenarios of models on the recording driver. They assert results, and these tests the launches."""

import struct

import numpy as np
import pytest
import recording
from safetensors.numpy import save_file
from support import harness, models

from drydock.schema.model import fault_code

pytestmark = pytest.mark.rust


@pytest.fixture
def launches(workspace, bundles, drivers, tmp_path):
    table = np.arange(512, dtype=np.float16).reshape(32, 16)
    save_file({"embedding.weight": table, "head.bias": np.zeros(16, np.float32)}, tmp_path / "model.safetensors")

    def run(name, devices="sm_90"):
        env = drivers.environment(devices, log=tmp_path / "log")
        env |= {"BUNDLE": str(bundles / "both.dock"), "FAULT_CODE": str(fault_code(models.FAULT_MESSAGE))}
        harness.run([workspace / "scenarios", name, tmp_path], env=env)
        return recording.read_launches(tmp_path / "log")

    return run


def test_a_model_is_described_with_no_gpu(launches):
    assert launches("model_description", devices="gfx942") == []


def test_typed_methods_share_state(launches):
    look_up, _, remember, *_, of_another_model, _ = launches("typed_model")
    assert (look_up.symbol, look_up.grid) == ("look_up", (3, 1, 1))
    assert look_up.parameters[0] == struct.pack("<Q", recording.made_up_address(0))
    assert remember.parameters[2] == look_up.parameters[4] != of_another_model.parameters[2]


def test_a_fault_is_reported_once_in_place_of_a_call(launches):
    assert [launch.symbol for launch in launches("model_faults")] == ["look_up", "combine"] * 2


def test_named_tensors_are_copied_or_kept(launches):
    assert [launch.symbol for launch in launches("named_tensors")] == ["look_up", "combine"] * 3


def test_threads_share_weights_on_their_streams_device_but_no_state(launches):
    found = [launch for launch in launches("model_threads", devices="sm_90,sm_90") if launch.symbol == "look_up"]
    assert [launch.device for launch in found] == [1] * 10
    assert [len({launch.parameters[at] for launch in found}) for at in (1, 4)] == [1, 2]


def test_an_instance_with_no_types_keeps_its_bundle_open(launches):
    assert [launch.grid[0] for launch in launches("untyped_model")] == [3, 3, 2]
