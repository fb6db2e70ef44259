"""The benchmark of builds calls the builder's inner functions, so a change to them can break it unseen."""

import sys

import pytest
from support import harness


@pytest.mark.lengthy
def test_a_build_and_a_loop_of_compiles_do_the_same_work():
    command = [sys.executable, harness.ROOT / "benchmarks/build.py", "efficiency", "--rounds", "1", "--variants", "4"]
    printed = harness.run([*command, "--skip", "pool"]).stdout
    assert "the same machine code: True" in printed and "the same bundle: True" in printed
