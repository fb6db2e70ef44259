"""`-m MODULE`, with packages of our own and with test runners."""

import sys

import pytest
from support import harness
from support.builds import HEAD, command_in_process

import drydock
from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy

KERNELS = f"""{HEAD}
@triton.jit
def fill(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1)
"""
QUICK = ("--exact-only", "--target", "sm_90", "-j", "1")


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    harness.write(tmp_path / "ops" / "__init__.py", "")
    harness.write(tmp_path / "ops" / "kernels.py", KERNELS)
    return command_in_process(monkeypatch, capfd, tmp_path)


def sizes_in(bundle):
    (kernel,) = read_bundle(bundle).kernels
    return sorted(variant.guards[1].value.number for variant in kernel.variants)


def test_a_package_sees_what_python_shows_it(command, tmp_path):
    main = """
        import sys
        from .kernels import fill, x
        print(__name__, __package__, __spec__.name, __file__, sys.argv, sys.path[0], sys.modules[__name__].x is x)
        if sys.argv[-1] != "--dry":
            fill[(1,)](x, 16)
    """
    harness.write(tmp_path / "ops" / "__main__.py", main)
    python = [sys.executable, "-m", "ops", "./a/", "-m", "--dry"]
    expected = harness.run(python, cwd=tmp_path, env=harness.with_tests_on_path()).stdout
    built = command("build", *QUICK, "--depfile", "ops.d", "-m", "ops", "./a/", "--", "-m", "--wet")
    assert built.stdout.startswith(expected.replace("--dry", "--wet"))
    assert sizes_in(tmp_path / "ops.dock") == [16]
    assert all(f"ops/{name}.py" in (tmp_path / "ops.d").read_text() for name in ("__init__", "__main__", "kernels"))
    assert harness.drydock("run", "ops.dock", "-m", "ops", "--", *python[3:], cwd=tmp_path).stdout == expected


def test_a_signature_imports_the_module(command, tmp_path):
    path = drydock.build(module="ops.kernels", kernel="fill", signatures="*i32:16, 8", targets="sm_90", exact_only=True)
    assert (path.name, sizes_in(path)) == ("kernels.dock", [8])


def test_a_module_is_explored(command, tmp_path):
    harness.write(tmp_path / "ops" / "__main__.py", "from .kernels import fill, x; fill[(1,)](x, 16)")
    command("explore", *QUICK, "--no-passes", "-m", "ops")
    assert (tmp_path / "ops.html").exists()


def test_a_suite_builds_the_same_under_xdist(command, tmp_path):
    tests = """
        import pytest
        from .kernels import fill, x
        @pytest.mark.parametrize("n", [4, 8, 16])
        def test_fill(n):
            fill[(1,)](x, n)
    """
    harness.write(tmp_path / "ops" / "test_fill.py", tests)
    command("build", *QUICK, "-m", "pytest", "-o", "one.dock", "--", "-q", "ops")
    command("build", *QUICK, "-m", "pytest", "-o", "two.dock", "--", "-q", "ops", "-n", "2")
    assert sizes_in(tmp_path / "one.dock") == sizes_in(tmp_path / "two.dock") == [4, 8, 16]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "nothing to run"),
        (("-m", "ops", "-m", "slow"), "-m is given twice"),
        (("-m", "ops/kernels.py"), "no module's name"),
        (("-m", ""), "no module's name"),
        (("-m", "ops"), "'ops' is a package and cannot be directly executed"),
        (("-m", "ops.kernel"), "No module named ops.kernel"),
    ],
)
def test_a_wrong_name_is_a_wrong_command_line(command, words, message):
    assert message in command("build", *QUICK, *words, status=2).stderr
