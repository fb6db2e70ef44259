"""The first example of docs/guides/models.md, from its script to a call on the recording driver."""

import pytest
import recording
from integration.manual.blocks import runs
from support import harness

pytestmark = pytest.mark.lengthy


@runs(script=("models", "drydock.function("), call=("models", "drydock.load("))
def test_a_model_builds_and_loads(script, call, drivers, log, tmp_path):
    harness.drydock("build", harness.write(tmp_path / "classify.py", script.text), "--target", "sm_90", cwd=tmp_path)
    start = "import drydock\nfrom recording.arrays import ExchangeArray\nids = ExchangeArray(5, 'int64')\n"
    done = harness.python(f"{start}{call.text}\nprint(*scores.shape)", cwd=tmp_path, env=drivers.environment(log=log))
    symbols = [launch.symbol for launch in recording.read_launches(log)]
    assert done.stdout.split() == ["5", "10"] and "embedding" in symbols[0] and symbols[-1] == "drydock_spoil"
