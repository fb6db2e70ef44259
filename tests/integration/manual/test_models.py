"""The examples of docs/guides/models.md."""

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.shell import shown, type_in
from support import harness

pytestmark = pytest.mark.lengthy


@runs(script=("models", "save_model("), build=("models", "$ drydock build"), call=("models", "drydock.load("))
def test_a_model_builds_and_loads(script, build, call, drivers, log, tmp_path):
    harness.write(tmp_path / "classify.py", script.text)
    (built,) = type_in(build, tmp_path)
    assert shown(build) and shown(build) in built.stdout
    start = "import drydock\nfrom recording.arrays import ExchangeArray\nids = ExchangeArray(5, 'int64')\n"
    done = harness.python(f"{start}{call.text}\nprint(*scores.shape)", cwd=tmp_path, env=drivers.environment(log=log))
    symbols = [launch.symbol for launch in recording.read_launches(log)]
    assert done.stdout.split() == ["5", "10"] and "embedding" in symbols[0] and symbols[-1] == "drydock_spoil"


@runs(script=("models", "class Attention"), listing=("models", "qkv.weight"))
def test_two_functions_share_a_cache(script, listing, tmp_path):
    start = "import drydock, torch\nfrom torch import nn\nfrom torch.export import Dim\n"
    harness.write(tmp_path / "layer.py", start + script.text)
    harness.drydock("build", "layer.py", "--target", "sm_90", "--exact-only", cwd=tmp_path)
    assert listing.text in harness.drydock("inspect", tmp_path / "layer.dock").stdout
