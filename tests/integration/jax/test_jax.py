"""Functions and models under JAX, whose CPU backend calls the handler here, on the recording driver."""

import os
import sys

import pytest
import recording
import uv
from support.harness import ROOT, python, run, write
from support.xla.running import arguments_of_cases, on_cpu

pytestmark = pytest.mark.lengthy

EXAMPLE = ROOT / "examples/jax"


@pytest.fixture(scope="module")
def ops(built):
    return built(EXAMPLE / "ops.py")


def test_results(built, drivers, tmp_path):
    assert on_cpu(drivers, *arguments_of_cases(built, tmp_path)).stdout.count("passed") == 16


@pytest.mark.matrix
@pytest.mark.skipif(sys.version_info < (3, 12), reason="no wheel for this Python")
@pytest.mark.parametrize("release", ["0.10.2", "0.11.2", "0.12.2"])
def test_other_releases(release, built, drivers, tmp_path):
    install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", tmp_path / "jax"]
    run([*install, f"jax=={release}"], cwd=tmp_path)
    env = drivers.environment()
    env["PYTHONPATH"] = os.pathsep.join((str(tmp_path / "jax"), env["PYTHONPATH"]))
    on_cpu(drivers, *arguments_of_cases(built, tmp_path), env=env)


def test_the_example(ops, drivers, tmp_path):
    done = on_cpu(drivers, EXAMPLE / "main.py", ops, env=drivers.environment(log=tmp_path / "log"))
    assert done.stdout == "0 of 1000 results are wrong\n"
    assert [launch.symbol for launch in recording.read_launches(tmp_path / "log")] == ["axpy"] * 50


def test_a_call_neither_waits_nor_orders_streams(ops, drivers, tmp_path):
    code = """
        import sys, drydock, jax, recording
        blend, x, driver = drydock.load(sys.argv[1]).blend, jax.numpy.ones(64), recording.Driver()
        blend(x, x, 2.0).block_until_ready()
        before = driver.waits(), driver.calls("cuModuleLoadData")
        jax.jit(lambda x: blend(blend(x, x, 2.0), x, 3.0))(x).block_until_ready()
        assert (driver.waits(), driver.calls("cuModuleLoadData")) == before
    """
    on_cpu(drivers, write(tmp_path / "call.py", code), ops, env=drivers.environment(log=tmp_path / "log"))
    records = [type(record) for record in recording.read_log(tmp_path / "log")]
    assert records == [recording.Load] * (len(records) - 3) + [recording.Launch] * 3


def test_lowering_needs_no_gpu_and_is_the_same_in_each_process(ops):
    code = """
        import sys, drydock, jax, pytest
        blend, x = drydock.load(sys.argv[1]).blend, jax.numpy.ones(64)
        print(jax.jit(lambda x: blend(x, x, 2.0)).trace(x).lower(lowering_platforms=("cuda",)).as_text())
        with pytest.raises(drydock.DrydockError, match="blend runs on a GPU, and JAX is compiling for cpu"):
            blend(x, x, 2.0)
    """
    first, second = (python(code, ops, env=os.environ | {"JAX_PLATFORMS": "cpu"}).stdout for _ in range(2))
    assert "custom_call @drydock.call(" in first and first == second
