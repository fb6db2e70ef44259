"""Scripts on real kernel libraries, against what each launched on an H200 under the stock JIT."""

import json
from pathlib import Path

import harness
import pytest

FOLDER = Path(__file__).parent
LAUNCHED = json.loads((FOLDER / "launched-on-h200.json").read_text())
# `make test` runs these. `make test-workloads` runs all.
QUICK = {"fla_short_conv.py", "liger_layer_norm_bwd.py"}


def as_launch(variant):
    parameters = variant["params"]
    return {
        "name": variant["symbol"],
        "pointers": [each["type"] for each in parameters if each["type"].startswith("*")],
        "sizes": [each["size"] for each in parameters],
        "threads": variant["threads"],
        "shared": variant["shared"],
    }


@pytest.mark.parametrize(
    "script", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in LAUNCHED]
)
def test_bundle_holds_what_an_h200_launched(script, built):
    bundle = built(FOLDER / "scripts" / script, "--exact-only", "-j", "1")
    kernels = harness.inspect(bundle)["kernels"]
    variants = [as_launch(variant) for kernel in kernels for variant in kernel["variants"]]
    assert {variant["name"] for variant in variants} == {launch["name"] for launch in LAUNCHED[script]}
    for launch in LAUNCHED[script]:
        assert launch in [{key: variant[key] for key in launch} for variant in variants]


def test_every_script_has_its_launches():
    assert {path.name for path in (FOLDER / "scripts").glob("*.py")} == LAUNCHED.keys()
