import os

import harness
import pytest
from gpu.bundles import bundle_in


@pytest.fixture(scope="session")
def gpu():
    """The GPU's target, such as "sm_90". A child asks, so that the driver never starts in a process that forks."""
    found = harness.python("from drydock import _native; print((_native.present_target() or [''])[0])").stdout.strip()
    if not found.startswith("sm_"):
        pytest.skip("there is no NVIDIA GPU")
    return found


@pytest.fixture(scope="session")
def bundle(gpu, shared_folder):
    """`bundle(name)` is the path of one of `bundles.RECIPES`."""
    return lambda name: bundle_in(os.environ.get("DRYDOCK_GPU_BUNDLES") or shared_folder, name, gpu)
