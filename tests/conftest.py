import functools
import os

import harness
import pytest
import recording
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
