import pytest
from safetensors.numpy import save_file
from support.checkpoints import TINY
from support.models import tiny_bundle


@pytest.fixture(scope="session")
def tiny(built, tmp_path_factory):
    return tiny_bundle(built, tmp_path_factory.mktemp("tiny") / "tiny.dock")


@pytest.fixture
def checkpoint(tmp_path):
    save_file(TINY, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"
