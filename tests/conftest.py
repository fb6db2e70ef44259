import functools
import os
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest
import recording
from hypothesis import settings
from support import harness
from support.builds import command_in_process

from drydock.jobs.toolchain.fetch import cache_folder, releases_folder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, and do not skip, without a GPU, CuPy or JAX")


def pytest_configure(config):
    """One cache for the run, which xdist's workers inherit. A test of the compiler's own ways passes --no-cache."""
    os.environ.pop("COLUMNS", None)  # commands wrap their text to it, and readline sets it for xdist's workers
    if "PYTEST_XDIST_WORKER" in os.environ:
        return
    cache = Path(tempfile.mkdtemp(prefix="test-cache-"))
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    # Releases are slow to fetch, so they stay in the checkout, where those that the user has are only linked.
    releases = harness.ROOT / "build" / "triton-releases"
    releases.mkdir(parents=True, exist_ok=True)
    with harness.locked(releases):
        for link in releases.iterdir():
            if not link.exists():
                link.unlink()
        for theirs in releases_folder().glob("*"):
            if theirs.is_dir() and theirs.suffix != ".partial" and not (releases / theirs.name).exists():
                (releases / theirs.name).symlink_to(theirs.resolve())
    (cache / "triton").symlink_to(releases)
    os.environ["DRYDOCK_CACHE_DIR"] = str(cache)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with harness.reserving_address_space() if item.get_closest_marker("sanitizer") else nullcontext():
        return (yield)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for the whole run, across xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def drivers(shared_folder):
    return recording.build(shared_folder / "drivers")


@pytest.fixture(scope="session")
def built(shared_folder):
    """`built(script, *flags)` is the path of that build's bundle, for sm_90 unless the flags name targets."""
    return functools.partial(harness.build_once, shared_folder)


@pytest.fixture(scope="session")
def sampler(built):
    return built(harness.SCRIPTS / "sampler.py")


@pytest.fixture(scope="session")
def omitted(built):
    return built(harness.SCRIPTS / "omitted.py", "--exact-only")


@pytest.fixture(scope="session")
def zoo(built):
    return built(harness.SCRIPTS / "zoo.py", "--exact-only", "--configs", "all")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache with no jobs, for builds in this process or out of it. The run's notes spare it from reading Triton."""
    (notes := cache_folder() / "notes").mkdir(exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/notes").symlink_to(notes)
    monkeypatch.setenv("DRYDOCK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", harness.with_tests_on_path()["PYTHONPATH"])
    return tmp_path / "cache"


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    return command_in_process(monkeypatch, capfd, tmp_path)
