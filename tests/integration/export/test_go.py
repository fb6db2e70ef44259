"""Go programs over exported modules, on the recording driver and under the race detector."""

import re
import struct
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
import recording
from integration.export import zoo_launches
from support import examples, function_calls, go, models
from support.harness import ROOT, run, write

from drydock.export.api import export
from drydock.schema.errors import UsageError


@pytest.fixture(scope="module")
def program(built, shared_folder):
    return go.scenarios_once(shared_folder, built)


@pytest.fixture
def launches_of(program, drivers, log, tmp_path):
    def launches_of(scenario, devices="sm_90"):
        run([program, scenario, models.checkpoint(tmp_path)], env=drivers.environment(devices, log=log))
        return recording.read_launches(log)

    return launches_of


@pytest.mark.go
def test_the_example_is_one_binary(built, drivers, log, tmp_path):
    """The recording driver runs no kernel, so the example must find its results wrong."""
    alone = go.example(tmp_path / "source", built).rename(tmp_path / "example")
    (tmp_path / "source").rename(tmp_path / "gone")
    done = run([alone], env=examples.without_python(drivers.environment(log=log)), status=1)
    assert done.stdout == "5001 of 5001 results are wrong\n"
    assert not re.search("cuda|drydock", run(["readelf", "-d", alone]).stdout)
    (launch,) = recording.read_launches(log)
    assert (launch.symbol, launch.grid, launch.parameters[3]) == ("add", (5, 1, 1), struct.pack("<i", 5001))


@pytest.mark.go
def test_kernels(launches_of):
    zoo_launches.check(launches_of("kernels"))


@pytest.mark.go
def test_functions(launches_of):
    function_calls.check(launches_of("functions"))


@pytest.mark.go
def test_a_model(launches_of):
    assert [launch.symbol for launch in launches_of("model")] == (["combine"] * 2 + ["look_up", "combine"] * 4) * 2


@pytest.mark.go
def test_names_that_go_has_taken(launches_of):
    assert [launch.grid[0] for launch in launches_of("keywords")] == [1, 2, 3, 4]


@pytest.mark.go
def test_memory_and_streams(launches_of):
    assert launches_of("memory") == []


@pytest.mark.go
def test_measuring_needs_no_gpu(launches_of):
    assert launches_of("no_gpu", devices="") == []


@pytest.mark.go
def test_many_goroutines_and_two_exports(launches_of):
    found = Counter((one.grid[0], one.parameters[4]) for one in launches_of("goroutines") if one.symbol == "axpy")
    assert found == {(index + 1, struct.pack("<f", index)): 20 for index in range(32)}


@pytest.mark.go
def test_a_launch_goes_to_the_device_of_its_stream(launches_of):
    assert Counter((one.device, one.grid[0]) for one in launches_of("devices", "sm_90,sm_90")) == {
        (0, 1): 64,
        (1, 2): 64,
    }


@pytest.mark.go
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_floats_of_16_bits_round_as_numpy_does(program, tmp_path):
    tails = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0x18000, 0x7FF000, 0x7FFFFF])
    bits = (np.arange(512)[:, None] << 23 | tails).astype(np.uint32).ravel()
    printed = run([program, "floats", write(tmp_path / "bits", " ".join(map(str, bits)))]).stdout
    found = np.array(printed.split(), np.uint32).reshape(-1, 4).T
    for dtype, narrow, wide in zip((np.float16, ml_dtypes.bfloat16), found[:2], found[2:], strict=True):
        expected = bits.view(np.float32).astype(dtype).astype(np.float32)
        np.testing.assert_array_equal(narrow.astype(np.uint16).view(dtype).astype(np.float32), expected)
        np.testing.assert_array_equal(wide.view(np.float32), expected)
        np.testing.assert_array_equal(narrow >> 15, bits >> 31)


@pytest.mark.go
def test_the_module_is_formatted_and_passes_vet(program):
    sources = ["all", *program.parent.glob("*.go"), ROOT / "examples/go/main.go", ROOT / "benchmarks/go_launch/main.go"]
    assert run(["gofmt", "-d", *sources], cwd=program.parent, status=None).stdout == ""
    # With -trimpath, vet would take cached cgo output that names the folder of an earlier run.
    go.go("vet", "-trimpath=false", f"{go.MODULE}/...", cwd=program.parent)


@pytest.mark.go
def test_a_wrong_type_does_not_compile(program):
    text = f"""
        package wrong
        import all "{go.MODULE}"
        import "{go.MODULE}/drydock"
        var on, ints = drydock.Stream{{}}, drydock.Ptr[int32]{{}}
        var _ = all.Tuned(on, drydock.Grid1D(1), ints, 3)
        var _, _ = all.AddMeasure(on, ints.Tensor(), ints.Tensor())
    """
    write(program.parent / "wrong/wrong.go", text)
    said = go.go("build", "./wrong", cwd=program.parent, status=1).stderr
    assert "as drydock.Ptr[float32] value" in said and "int32 does not satisfy" in said


@pytest.mark.parametrize(("name", "module"), [("type", "type_"), ("sort", "sort_"), ("main", "main_"), ("a", "a")])
def test_a_module_takes_no_name_of_gos(name, module, sampler, tmp_path):
    export(sampler, "go", tmp_path, name=name)
    assert (tmp_path / "go.mod").read_text().startswith(f"module {module}\n")


@pytest.mark.parametrize("path", ["", "a b", 'a"\nimport "b', "../a", "a//b", "a/"])
def test_a_bad_module_path_is_refused(path, sampler, tmp_path):
    with pytest.raises(UsageError, match="no path of a Go module"):
        export(sampler, "go", tmp_path, module=path)
    assert not list(tmp_path.iterdir())
