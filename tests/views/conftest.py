import pytest
from views.support import BOTH_VENDORS, FEATURES, KERNELS

from drydock.bundle import read_bundle, write_bundle


@pytest.fixture(scope="session")
def bundle(built):
    return built(KERNELS, *BOTH_VENDORS)


@pytest.fixture(scope="session")
def features(built):
    return built(FEATURES, "--target", "sm_100", "--exact-only", "-j", "1")


@pytest.fixture
def stripped(bundle, tmp_path):
    write_bundle(tmp_path / "stripped.dock", read_bundle(bundle), strip=True)
    return tmp_path / "stripped.dock"
