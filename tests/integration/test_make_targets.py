"""No test is left out of every command, or run twice by CI."""

import collections
import re
import shlex
import sys

import pytest
from support import harness

pytestmark = pytest.mark.lengthy

PARTS = ("test", "test-rest", "test-matrix", "test-gpu")


def collected_by(target):
    recipe = harness.run(["make", "--dry-run", target, "TESTS="], cwd=harness.ROOT).stdout
    (command,) = re.findall(r"(?m)^pytest .*", recipe)
    listing = harness.run([sys.executable, "-m", *shlex.split(command), "--collect-only", "-q"], cwd=harness.ROOT)
    return re.findall(r"(?m)^tests/\S+::.*", listing.stdout)


def test_each_test_is_in_exactly_one_part():
    parts = {target: collected_by(target) for target in PARTS}
    counts = collections.Counter(test for tests in parts.values() for test in tests)
    everything = collected_by("test-all")
    assert everything and counts == collections.Counter(everything)
    assert parts["test-gpu"] == [test for test in everything if test.startswith("tests/gpu/")]
    assert [test for test in parts["test-matrix"] if re.search(r"\[3\.6\b|^tests/unit/", test)] == []


def test_ci_runs_every_part_but_the_matrix_and_the_gpus():
    calls = " ".join(re.findall(r"(?m)^make (.*)", (harness.ROOT / ".ci/run").read_text()))
    assert re.findall(r"(?<!\S)[a-z]\S*", calls) == ["test", "lint", "docs", "test-rest"]
