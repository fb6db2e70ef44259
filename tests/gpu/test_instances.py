"""What only a GPU shows of an instance: updates of graphs in flight, the order of streams, faults and captures."""

import sys
from dataclasses import replace

import pytest
from gpu.test_launches import PROGRAMS, compile_c, need_hopper, without_python
from support import harness, models

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.model import Model

pytestmark = pytest.mark.gpu


def test_replays_follow_addresses_and_floats_on_any_stream_and_thread(gpu, bundle, drivers, tmp_path):
    need_hopper(gpu)
    contents, model = read_bundle(bundle("instance")), Model("with_attributes", (models.TENSORS["total"],))
    functions = tuple(replace(function, model=model) for function in contents.functions)
    write_bundle(tmp_path / "model.dock", replace(contents, functions=functions))
    program = compile_c(PROGRAMS / "instance.c", drivers, tmp_path)
    lines = harness.run([program, tmp_path / "model.dock"], env=without_python(), timeout=60).stdout.splitlines()
    assert len(lines) == 20 and [line for line in lines if not line.endswith(": 0 wrong")] == []


def test_state_faults_and_captures_from_torch(bundle, tmp_path):
    contents = models.tiny_contents(lambda script: bundle("tiny_model"))
    forward = next(one for one in contents.functions if one.name == "forward")
    layered = replace(models.repeated(forward, 16), name="layered")
    write_bundle(path := tmp_path / "tiny.dock", replace(contents, functions=(*contents.functions, layered)))
    harness.run([sys.executable, PROGRAMS / "instance_torch.py", path], timeout=120)
