"""The example, on the recording driver. That runs no kernel, so the program must also notice wrong sums."""

import os
import struct

import pytest
import recording
from support import examples, harness
from support.rust import tools

pytestmark = pytest.mark.rust


def build_script(messages, package):
    return next(one for one in messages if "out_dir" in one and f"#{package}@" in one["package_id"])


@pytest.mark.parametrize("name", tools.PROGRAMS)
def test_example_launches_a_variant_that_is_right_for_any_n(drivers, tmp_path, name):
    env = drivers.environment("sm_90") | {"TRITON_CACHE_DIR": str(tmp_path / "cache")}
    flags = tools.PROGRAMS[name]
    if flags:
        tools.fill_cache(drivers, tmp_path / "cache")
        tools.cargo("clippy", *flags, "--", "-D", "warnings", cwd=tools.EXAMPLE, env=env)
    messages = tools.build(tools.EXAMPLE, tmp_path / name, *flags, env=env)

    log = tmp_path / "log"
    done = tools.run_without_python(tmp_path / name, drivers.environment("sm_90", log=log), status=1)
    assert done.stdout.count("[-1.0, -1.0, -1.0] wrong") == 2
    launches = recording.read_launches(log)
    assert [(one.symbol, one.grid, one.block, one.parameters[3]) for one in launches] == [
        ("add", (1, 1, 1), (128, 1, 1), struct.pack("<i", n)) for n in (3, 1001)
    ]

    # The binary of the one call that Triton saw assumes that 16 divides n.
    code = """
        import sys, drydock
        from recording.arrays import ExchangeArray
        x = ExchangeArray(98432)
        drydock.load(sys.argv[1])["add"][(1,)](x, x, x, 98432, *map(int, sys.argv[2:]))
    """
    bundle = f"{build_script(messages, 'add')['out_dir']}/drydock/kernels/kernels.dock"
    block = () if flags else (1024,)  # a cache does not record constexprs
    harness.python(code, bundle, *block, env=drivers.environment("sm_90", log=log))
    assert recording.read_launches(log)[-1].text_hash not in {launch.text_hash for launch in launches}

    # The example chooses CUDA 12.0, and the crate's fallback must not override that.
    assert dict(build_script(messages, "cudarc")["env"]) == {"CUDA_MAJOR_VERSION": "12", "CUDA_MINOR_VERSION": "0"}


def test_mlp_example(built, drivers, tmp_path):
    tools.build(tools.MLP, tmp_path / "mlp", env=os.environ | {"MLP_BUNDLE": str(built(tools.MLP / "mlp.py"))})
    examples.rehearse_mlp(tmp_path / "mlp", drivers, tmp_path / "log")


@pytest.mark.matrix
def test_a_model_from_a_script(drivers, tmp_path):
    """The GPU tests' program. Its results stay zeros here."""
    tools.build(tools.TALLY, tmp_path / "tally")
    done = tools.run_without_python(tmp_path / "tally", drivers.environment(), tools.tally_table(tmp_path))
    lines = [f"{[0.0] * 8} {[0.0] * 8 * count}" for count in (2, 3)]
    assert done.stdout.splitlines() == [*lines * 3, "false Ok(()) Ok(())"]
