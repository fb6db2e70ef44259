import harness
import pytest


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache, for builds in this process or out of it."""
    monkeypatch.setenv("DRYDOCK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", harness.with_tests_on_path()["PYTHONPATH"])
    return tmp_path / "cache"
