"""Installs outside the checkout, and uses only what was installed."""

import importlib.metadata
import json
import shutil
import struct
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import recording
from support import harness
from support.distributions import THIS_PYTHON, Distributions, Environment
from support.rust import tools

from drydock.export.api import export

pytestmark = pytest.mark.install

PROGRAMS = Path(__file__).with_name("programs")
ADD = harness.SCRIPTS / "vector_add.py"
X = recording.made_up_address(0)
PYTHONS = sorted({"3.10", "3.11", "3.12", "3.13", THIS_PYTHON})
MANIFEST = """
    [package]
    name = "installed"
    version = "0.1.0"
    edition = "2021"

    [dependencies]
    add = { path = "add", default-features = false }
"""


def pythons(*others):
    """This Python always, and the others in the wider matrix."""
    return [THIS_PYTHON, *(pytest.param(one, marks=pytest.mark.matrix) for one in others if one != THIS_PYTHON)]


def pinned(name):
    return f"{name}=={importlib.metadata.version(name)}"


@pytest.fixture(scope="session")
def distributions(shared_folder):
    return Distributions(shared_folder / "distributions")


@pytest.fixture
def install(tmp_path):
    yield lambda python, *requirements: Environment.holding(tmp_path, python, *requirements)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # gigabytes, where uv cannot link to its cache


def launched(log):
    """Each launch's symbol, programs, first pointer and size."""
    launches = recording.read_launches(log)
    return [(one.symbol, one.grid[0], *struct.unpack("<Qi", one.parameters[0] + one.parameters[3])) for one in launches]


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_builds_and_exports_as_the_checkout_does(distributions, install, built, tmp_path):
    """Other tests compile and run what the checkout makes."""
    installed = install(THIS_PYTHON, distributions.wheel(THIS_PYTHON), pinned("triton"))
    installed.run("drydock", "build", ADD, "--target", "sm_90", "-o", "add.dock")
    assert (tmp_path / "add.dock").read_bytes() == built(ADD).read_bytes()
    assert "1 kernel, 3 variants" in installed.run("drydock", "inspect", "add.dock").stdout
    for host in ("c", "rust"):
        installed.run("drydock", "export", "add.dock", "--to", host, "-o", host)
        export(tmp_path / "add.dock", host, tmp_path / "checkout" / host)
        assert files_in(tmp_path / host) == files_in(tmp_path / "checkout" / host) != {}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("python", pythons(*PYTHONS))
@pytest.mark.rust
def test_builds_inspects_exports_and_loads(form, python, distributions, install, drivers, tmp_path):
    # The others take the newest Triton, as a user with no torch does.
    triton = [pinned("triton")] if python == THIS_PYTHON else []
    installed = install(python, distributions.requirement(form, python), *triton)
    installed.run("drydock", "build", ADD, "--target", "sm_90", "-o", "add.dock")
    (kernel,) = json.loads(installed.run("drydock", "inspect", "add.dock", "--json").stdout)["kernels"]
    assert (kernel["name"], len(kernel["variants"])) == ("add", 3)
    for host, folder in {"c": "c", "rust": "rust/add", "tvm-ffi": "tvm"}.items():
        installed.run("drydock", "export", "add.dock", "--to", host, "-o", folder)

    harness.run(["cc", "-Ic", PROGRAMS / "main.c", *tmp_path.glob("c/*.c"), "-pthread", "-ldl"], cwd=tmp_path)
    harness.write(tmp_path / "rust/Cargo.toml", MANIFEST)
    harness.write(tmp_path / "rust/src/main.rs", (PROGRAMS / "main.rs").read_text())
    tools.build(tmp_path / "rust", tmp_path / "from_rust")

    env = drivers.environment(log=tmp_path / "log")
    installed.run("python", PROGRAMS / "python_host.py", "add.dock", env=env)
    harness.run([tmp_path / "a.out", X], env=env)
    harness.run([tmp_path / "from_rust", X], env=env)
    harness.run([sys.executable, PROGRAMS / "tvm_host.py", tmp_path / "tvm/add.so"], env=env)
    assert launched(tmp_path / "log") == [("add", 8, X, 1001)] * 4
    assert len({launch.text_hash for launch in recording.read_launches(tmp_path / "log")}) == 1

    cmake = Path(installed.run("drydock", "cmake-dir").stdout.strip())
    assert cmake.is_relative_to(tmp_path) and (cmake / "drydockConfig.cmake").is_file()


@pytest.mark.parametrize("python", [*pythons(*PYTHONS), "runtime"])
def test_the_runtime_or_the_wheel_alone_launches_with_no_compiler(
    python, distributions, install, built, drivers, tmp_path
):
    is_small = python == "runtime"
    installed = (
        install(THIS_PYTHON, distributions.runtime_wheel())
        if is_small
        else install(python, "--no-deps", distributions.wheel(python))
    )
    assert len(list(tmp_path.glob("venv/lib/*/site-packages/*.dist-info"))) == 1
    env = drivers.environment(log=tmp_path / "log") | {"PATH": "", "CC": "/bin/false"}
    installed.run("python", PROGRAMS / "python_host.py", built(ADD), env=env)
    installed.run("python", PROGRAMS / "function_host.py", built(harness.DATA / "functions/wrappers.py"), env=env)
    assert launched(tmp_path / "log") == [("add", 8, X, 1001), *[("axpy", 4, X, 1001)] * 2]
    refused = installed.run("drydock", "inspect", built(ADD), status=1).stderr
    assert "without --no-deps" in refused and "Traceback" not in refused
    code = "from drydock import *\ntry: build('script.py')\nexcept DrydockError as error: print(error)"
    assert "Install triton-drydock" in installed.run("python", "-c", code).stdout


def test_the_runtime_is_the_wheel_without_its_dependencies(distributions):
    def facts(path):
        with zipfile.ZipFile(path) as wheel:
            info = next(name for name in wheel.namelist() if name.endswith("/METADATA")).removesuffix("METADATA")
            files = {name for name in wheel.namelist() if name.startswith("drydock/") and not name.endswith("/")}
            return path.name.replace("+runtime", ""), files, wheel.read(f"{info}entry_points.txt")

    assert facts(distributions.runtime_wheel()) == facts(distributions.wheel(THIS_PYTHON))


def test_the_runtime_and_the_wheel_replace_each_other(distributions, install, tmp_path):
    small, full = distributions.runtime_wheel(), distributions.wheel(THIS_PYTHON)
    installed = install(THIS_PYTHON, "pip", small)
    for wheel in (full, small):
        installed.run("pip", "install", "--no-deps", "--no-compile", wheel)
        (info,) = tmp_path.glob("venv/lib/*/site-packages/*drydock*.dist-info")
        assert info.stem.endswith("+runtime") == (wheel is small)
        installed.run("python", "-c", "import drydock")


def test_the_runtime_installs_from_a_checkout(distributions, install):
    installed = install(THIS_PYTHON, "-Ccmake.build-type=Debug", distributions.repository() / "runtime")
    version = installed.run("python", "-c", "import drydock; print(drydock.__version__)").stdout
    assert version.strip() == importlib.metadata.version("triton-drydock")


@pytest.mark.parametrize(
    ("form", "python"),
    [
        ("wheel", THIS_PYTHON),
        pytest.param("git", THIS_PYTHON, marks=pytest.mark.matrix),
        *(pytest.param("wheel", one, marks=pytest.mark.matrix) for one in ("3.10", "3.13") if one != THIS_PYTHON),
    ],
)
def test_builds_a_function_and_a_model_beside_torch(form, python, distributions, install, drivers, tmp_path):
    """NumPy and safetensors are the script's own needs."""
    installed = install(python, distributions.requirement(form, python), pinned("torch"), "numpy", "safetensors")
    scripts = PROGRAMS / "declares.py", harness.ROOT / "examples/hello/hello.py"
    (tmp_path / "both.py").write_text("\n".join(script.read_text() for script in scripts))
    installed.run("drydock", "build", "both.py", "--target", "sm_90", "-o", "hello.dock")
    installed.run("python", PROGRAMS / "function_host.py", "hello.dock", env=drivers.environment(log=tmp_path / "log"))
    assert launched(tmp_path / "log") == [("axpy", 4, X, 1001)] * 2
    installed.run("python", PROGRAMS / "model_host.py", env=drivers.environment(log=tmp_path / "model.log"))
    assert [launch.symbol for launch in recording.read_launches(tmp_path / "model.log")] == ["drydock_project"] * 2


def test_install_needs_only_triton(distributions, install, built, drivers, tmp_path):
    installed = install(THIS_PYTHON, distributions.runtime_wheel(), pinned("triton"))
    start = "import runpy, sys, drydock, recording.stock_jit; recording.stock_jit.install()"
    code = f"{start}; drydock.install(sys.argv[1], strict=True); runpy.run_path(sys.argv[2])"
    env = drivers.environment(log=tmp_path / "log") | {"PATH": "", "CC": "/bin/false"}
    installed.run("python", "-c", code, built(ADD), ADD, env=env)
    assert launched(tmp_path / "log") == [("add", 8, X, 1024)]


def test_the_wheel_and_the_sdist_hold_every_source(distributions):
    """The templates, the explorer's assets and the like are not imported, so their absence would show late."""
    repository = distributions.repository()
    tracked = harness.run(["git", "ls-files"], cwd=repository).stdout.splitlines()
    package = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    carried = {
        f"drydock/{name}"
        for name in tracked
        if name.startswith(("runtime/src", "runtime/include", "runtime/python", "rust/src"))
    }
    with zipfile.ZipFile(distributions.wheel(THIS_PYTHON)) as wheel:
        assert package and carried and (package | carried) - set(wheel.namelist()) == set()
    with tarfile.open(distributions.sdist()) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    # The crate reaches the runtime through the link rust/runtime, which may be kept or followed.
    assert set(tracked) - names <= {"rust/runtime"}
    assert {"rust/runtime", "rust/runtime/include/drydock.h"} & names
