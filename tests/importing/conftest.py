import json
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import harness
import pytest

from drydock import cli


@pytest.fixture(scope="session")
def rivals(shared_folder, drivers):
    """The cache that rivals.py fills, which must not be changed, and the hash of each case's code."""
    cache, codes = shared_folder / "rivals", shared_folder / "rivals.json"
    with harness.locked(cache):
        if not codes.exists():
            environment = drivers.environment("sm_90") | {"TRITON_CACHE_DIR": str(cache)}
            codes.write_text(harness.run([sys.executable, Path(__file__).parent / "rivals.py"], env=environment).stdout)
    return SimpleNamespace(cache=cache, codes=json.loads(codes.read_text()))


@pytest.fixture
def entry(rivals, tmp_path):
    """A private cache with the one entry of `gather`; this is the entry's folder."""
    (binary,) = rivals.cache.glob("*/gather.cubin")
    return shutil.copytree(binary.parent, tmp_path / "cache" / binary.parent.name)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """`drydock import` in this process, since hundreds of them would take minutes to start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["drydock", "import", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        assert status is None or ended.value.code == status, out + err
        return SimpleNamespace(status=ended.value.code, stdout=out, stderr=err)

    return command
