"""Attention, convolutions, recurrent cells, products and pools are as exact as eager torch, over dynamic sizes."""

import sys

import pytest
from support import harness

pytestmark = pytest.mark.gpu

# Each is one build, of the cases whose names start so.
PARTS = [
    *([f"attention_{letter}" for letter in letters] for letters in ("abc", "defgi", "lmpr", "tuw")),
    *([f"convolution_{letter}" for letter in letters] for letters in ("cdgm", "ps", "tv")),
    ["recurrent"],
    ["product"],
    *([f"windows_{letter}" for letter in letters] for letters in ("af", "l", "suvw")),
]


@pytest.mark.parametrize("starts", PARTS, ids=lambda starts: starts[0])
def test_each_case(gpu, starts, tmp_path):
    if starts == ["product"] and int(gpu.removeprefix("sm_")) < 89:
        starts = [f"product_{letter}" for letter in "bdginpsv"]  # all but those in fp8
    script, bundle = harness.SCRIPTS / "dense_operators.py", tmp_path / "dense.dock"
    harness.drydock("build", script, "-o", bundle, "--target", gpu, "--", *starts)
    harness.run([sys.executable, harness.TESTS / "gpu/programs/dense.py", bundle], env=harness.with_tests_on_path())
