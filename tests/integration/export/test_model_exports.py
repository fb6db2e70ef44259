"""A model from C, C++ and TVM-FFI, on the recording driver."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import recording
from support import function_calls, models
from support.harness import ROOT, run, with_tests_on_path, write

from drydock.bundle import write_bundle
from drydock.export.api import export
from drydock.export.tvm_ffi.api import library_sources
from drydock.schema.function import TreeSpec
from drydock.schema.kernel import Contents
from drydock.schema.model import Model

pytestmark = pytest.mark.lengthy

PROGRAMS = Path(__file__).parent / "programs"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


@pytest.mark.cxx
def test_calls_from_c_and_cpp(built, drivers, tmp_path):
    export(models.tiny_bundle(built, tmp_path / "tiny.dock"), "c", tmp_path)
    run(["gcc", "-std=c11", *STRICT, "-c", "tiny.c", "drydock_runtime.c"], cwd=tmp_path)
    for compiler, *language in (("gcc", "-std=c11"), ("g++", "-x", "c++", "-std=c++17")):
        sources = ["tiny.o", "drydock_runtime.o", *language, PROGRAMS / "model.c"]
        run([compiler, "-Wall", "-Werror", "-I.", f"-I{ROOT}/examples/c", *sources, "-pthread", "-ldl"], cwd=tmp_path)
        log = tmp_path / f"{compiler}.log"
        run([tmp_path / "a.out", models.checkpoint(tmp_path)], env=drivers.environment(log=log))
        symbols = [launch.symbol for launch in recording.read_launches(log)]
        assert symbols == (["combine"] * 2 + ["look_up", "combine"] * 4) * 2


def test_calls_from_tvm_ffi(built, drivers, log, tmp_path, monkeypatch):
    contents = models.tiny_contents(built)
    double, forward, remember = contents.functions
    record = TreeSpec("record", items=(forward.result,), keys=("logits",))
    functions = (double, replace(forward, result=record), replace(remember, name="reset"))
    write_bundle(tmp_path / "tiny.dock", replace(contents, functions=functions))
    compiler = write(tmp_path / "cc", f'#!/bin/sh\nexec cc "$@" -O0 {" ".join(STRICT)}\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", os.fspath(compiler))
    export(tmp_path / "tiny.dock", "tvm-ffi", tmp_path)
    env = with_tests_on_path(drivers.environment(log=log))
    run([sys.executable, PROGRAMS / "model_tvm.py", tmp_path / "tiny.so", models.checkpoint(tmp_path), log], env=env)


def test_several_models_with_awkward_names_and_no_results(tmp_path):
    _, idle, _ = function_calls.odd_functions()
    hostile = replace(models.TENSORS["bias"], names=(function_calls.HOSTILE,))
    functions = [replace(idle, name=name, model=Model(name, (hostile,))) for name in ("a", "größe")]
    functions += [replace(idle, name=name, model=functions[0].model) for name in ("a_load_weights", "load_a")]
    write_bundle(tmp_path / "odd.dock", contents := Contents((), functions=tuple(functions)))
    export(tmp_path / "odd.dock", "c", tmp_path)
    run(["cc", "-std=c11", *STRICT, "-c", "odd.c"], cwd=tmp_path)
    symbols = set(run(["nm", "odd.o"], cwd=tmp_path).stdout.split())
    assert {"odd_a_load_weights", "odd_a_load_weights_", "odd_gru00f6u00dfe_bind_weights"} < symbols
    assert "odd_a_bind" not in symbols
    for name, content in library_sources(contents, "odd", b"").items():
        (tmp_path / name).write_bytes(content)
    run(["cc", "-std=c11", *STRICT, "-c", "module.c"], cwd=tmp_path)
    assert {"__tvm_ffi_load_a", "__tvm_ffi_load_a_"} < set(run(["nm", "module.o"], cwd=tmp_path).stdout.split())
