"""The releases of torch, each in an environment of its own under build/."""

import os
import shutil
import site
import sys
import sysconfig
import venv

import pytest
import uv
from support import harness

TORCHES = ("2.6.0", "2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.11.0", "2.12.1", "2.13.0", "2.14.1", "2.15.0", "2.16.0")
INSTALLED = "2.11.0"  # as pyproject.toml pins it
ENDS = (TORCHES[0], TORCHES[-1])


def number(torch):
    return tuple(map(int, torch.split(".")[:2]))


def case(torch, always=ENDS):
    """A test's parameter. All but `always` are the wider matrix."""
    least, most = ((3, 11) if number(torch) >= (2, 16) else (3, 10)), ((3, 13) if number(torch) < (2, 9) else (3, 99))
    no_wheel = pytest.mark.skipif(not least <= sys.version_info[:2] <= most, reason="no wheel for this Python")
    return pytest.param(torch, marks=[pytest.mark.releases, no_wheel, *[pytest.mark.matrix] * (torch not in always)])


def python_with(torch):
    """An interpreter that has this torch with its own Triton, and takes all else from the one that runs the tests."""
    folder = harness.ROOT / "build" / "torch-releases" / f"{torch}-{sysconfig.get_config_var('SOABI')}"
    python = folder / "bin" / "python"
    link = folder / f"lib/python{sysconfig.get_python_version()}/site-packages/the_tests.pth"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with harness.locked(folder):
        if not (python.exists() and link.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            venv.create(folder, symlinks=True)
            install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", python, f"torch=={torch}"]
            harness.run(install, cwd=folder.anchor, timeout=1800)
        text = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
        if not link.exists() or link.read_text() != text:
            link.write_text(text)
    return python


def run_tests(torch, tests, folder):
    """Run some of the project's tests on that torch. All must pass."""
    python = python_with(torch)
    # The run must not pass for a worker of ours, and share bundles that another torch built.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    found = harness.run([python, "-c", "from importlib.metadata import version; print(version('torch'))"], env=env)
    assert found.stdout.strip() == torch, f"{sys.executable} or PYTHONPATH hides it"
    flags = ["-q", "--tb=short", "--maxfail=3", "-p", "no:cacheprovider", "--basetemp", folder]
    harness.run([python, "-m", "pytest", *flags, *tests], env=env, cwd=harness.TESTS, timeout=1800)
