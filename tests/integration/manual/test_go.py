"""The manual's Go, built by its own commands."""

import os
import shutil

import pytest
import recording
from integration.manual.blocks import runs
from support import go, harness, models

pytestmark = pytest.mark.go

PROGRAM = """
package main

import (
	"errors"

	"add"
	"add/drydock"
)

func main() {
	if err := errors.Join(kernel(), functions()); err != nil {
		panic(err)
	}
}

func kernel() error {
@kernel
	return errors.Join(err, x.Write(on, doubled))
}
"""
FUNCTIONS = """
package main

import (
	"errors"

	all "example.com/gpu/all"
	"example.com/gpu/all/drydock"
)

func functions() error {
	var on drydock.Stream
	x, _ := drydock.Alloc[float32](on, 1000)
	ids, _ := drydock.Alloc[int64](on, 3)
@function
	if err != nil {
		return err
	}
@model
	return errors.Join(err, x.CopyFrom(on, outputs.Result.Data), x.CopyFrom(on, logits.Result.Data))
}
"""


@runs(commands=("go", "go mod edit"), kernel=("go", "add.Add("), function=("go", "Measure("), model=("go", "Weights("))
def test_each_kind_of_call(commands, kernel, function, model, built, shared_folder, drivers, log, tmp_path):
    exported = go.scenarios_once(shared_folder, built).parent / "all"
    shutil.copy(built(harness.ROOT / "examples/add/add.py"), tmp_path / "add.dock")
    harness.write(
        tmp_path / "go.mod", f"module m\ngo 1.24\nrequire {go.MODULE} v0.0.0\nreplace {go.MODULE} => {exported}"
    )
    (tmp_path / "main.go").write_text(PROGRAM.replace("@kernel", kernel.text))
    (tmp_path / "functions.go").write_text(FUNCTIONS.replace("@function", function.text).replace("@model", model.text))
    harness.run(["sh", "-ec", commands.text], cwd=tmp_path, env=os.environ | go.SETTINGS)
    models.checkpoint(tmp_path)
    harness.run([tmp_path / "m"], cwd=tmp_path, env=drivers.environment(log=log))
    assert [one.symbol for one in recording.read_launches(log)] == ["add", *["axpy"] * 5, "look_up", "combine"]
