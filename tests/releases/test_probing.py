"""A script that probes, keeps handles and sets hooks does the same in a build and under `install` as under the JIT."""

import pytest
import recording
from support import harness
from support.releases import matrix

from drydock.jobs.toolchain.fetch import find_toolchain
from drydock.schema.target import TARGETS

SCRIPT = harness.SCRIPTS / "probing.py"
HOST = """
    import runpy, sys
    from recording import stock_jit
    stock_jit.install()
    import drydock
    if len(sys.argv) > 2:
        drydock.install(sys.argv.pop(), strict=True)
    runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


@pytest.mark.lengthy
@pytest.mark.parametrize("release", matrix.row(matrix.span(), always=("2.2",)))
def test_a_build_and_install_show_the_jits_triton(release, drivers, tmp_path):
    bundle = tmp_path / "probing.dock"
    built = matrix.build(SCRIPT, release, "--exact-only", output=bundle, target="sm_80")
    path = find_toolchain(release, (), print).environment(TARGETS["sm_80"]).get("PYTHONPATH", "")

    def run(name, compiler, *bundles):
        variables = {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(tmp_path / name), "CC": compiler}
        environment = drivers.environment("sm_80", log=tmp_path / f"{name}.log") | variables
        printed = harness.python(HOST, SCRIPT, *bundles, env=environment).stdout
        return printed, recording.read_launches(tmp_path / f"{name}.log")

    served, served_launches = run("served", "/bin/false", bundle)
    printed, launches = run("jit", str(matrix.HERE / "quick-cc"))
    assert "out of resource: shared memory" in printed and "too small" in printed and "exit" in printed
    assert served.splitlines() == printed.splitlines()
    assert served_launches == launches
    assert not list((tmp_path / "served").rglob("*.cubin"))
    assert built.stdout[: len(printed)].splitlines() == printed.splitlines()
    assert built.stderr.count("the script catches this, so product lacks the call") == 1
