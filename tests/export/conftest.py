from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def zoo(built):
    return built(Path(__file__).parent / "scripts/zoo.py", "--exact-only", "--configs", "all")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"
