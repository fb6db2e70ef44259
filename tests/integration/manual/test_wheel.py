"""The page on wheels, in an environment that has the packaging tools and no Drydock, torch or Triton."""

import json
import os
import re
import struct
import sys
import zipfile
from pathlib import Path

import pytest
import recording
from integration.manual.blocks import runs
from support import examples, harness, wheels
from support.distributions import THIS_PYTHON, Environment

pytestmark = pytest.mark.install

TOOLS = ("abi3audit", "auditwheel", "build", "kernels", "patchelf", "pip")
ARRAYS = """
import importlib.util
from recording.arrays import ExchangeArray
x, y, out = (ExchangeArray(n := 8000) for _ in range(3))
assert not any(map(importlib.util.find_spec, ("drydock", "torch", "triton")))
"""


@runs(session=("wheel", "auditwheel repair"), calls=("wheel", "import fastops"), hub=("wheel", "get_local_kernel"))
@pytest.mark.parametrize("python", [THIS_PYTHON, pytest.param("3.13", marks=pytest.mark.matrix)])
def test_a_wheel_is_built_audited_installed_and_called(session, calls, hub, python, tmp_path, drivers, log, no_gpu):
    tools = Environment.holding(tmp_path, python, *TOOLS)
    (tmp_path / "examples").symlink_to(examples.EXAMPLES)
    compiler = harness.write(tmp_path / "cc", '#!/bin/sh\nexec cc "$@" -O0 -Wall -Wextra -Werror\n')
    compiler.chmod(0o755)
    path = os.pathsep.join((str(tools.bin), str(Path(sys.executable).parent), os.environ["PATH"]))
    building = no_gpu | {"PATH": path, "CC": str(compiler)}
    for line in session.text.splitlines():
        harness.run(["bash", "-c", line], cwd=tmp_path, env=building)
    harness.write(tmp_path / "project/setup.cfg", "[metadata]\nauthor = Someone")
    tools.run("pip", "install", "--target", "direct", "./project", env=building)
    metadata = (tmp_path / "direct/fastops-1.0.dist-info/METADATA").read_text()
    assert "Author: Someone" in metadata and "Requires-Dist" not in metadata

    (wheel,) = tmp_path.glob("wheelhouse/fastops-1.0-cp310-abi3-manylinux*.whl")
    (audited,) = json.loads(tools.run("abi3audit", "--report", wheel).stdout)["specs"][str(wheel)]["wheel"]
    assert audited["result"]["is_abi3_baseline_compatible"] and audited["result"]["is_abi3"]
    with zipfile.ZipFile(wheel) as archive:
        assert {"fastops/py.typed", "fastops/__init__.pyi"} < set(archive.namelist())
        # Two packages' libraries must differ, or a cache of files could make them one.
        (own_id,) = re.findall(r"--build-id=0x(\w+)", (tmp_path / "project/setup.py").read_text())
        assert bytes.fromhex(own_id) in archive.read("fastops/_drydock/_native.abi3.so")

    env = drivers.environment(log=log) | {"PATH": ""}
    example = f"import runpy; runpy.run_path({str(wheels.USE)!r})['both'](x, y, out, n)"
    again = calls.text.replace("import fastops", "assert 'project' in fastops.__file__")
    tools.run("python", "-c", "\n".join((ARRAYS, calls.text, example, hub.text, again)), env=env)
    tools.run("python", "-c", hub.text)  # its digests still hold, now that it has bytecode
    # The wheel was built with the headers of one Python, and runs on the oldest too.
    oldest = Environment.holding(tmp_path / "oldest", "3.10" if python != THIS_PYTHON else python, wheel)
    oldest.run("python", "-c", ARRAYS + calls.text, env=env)
    found = [
        (one.grid[0], *struct.unpack("<if", b"".join(one.parameters[3:5]))) for one in recording.read_launches(log)
    ]
    assert found == [(8, 8000, 2.0), (8, 8000, 0.25)] * 4
