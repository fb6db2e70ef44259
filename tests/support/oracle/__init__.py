"""Holds the functions that a script declares against eager torch, as `drydock verify` does, but with no GPU.

The runtime evaluates the stored plans, and Triton's interpreter runs their launches. By hand:

    PYTHONPATH=tests python -m support.oracle BUNDLE SCRIPT [-- ARGS]
"""

import json
import sys
import tempfile

from support import harness

from drydock.serve.findings import Comparison, Findings


def findings(bundles, script, *arguments):
    """Those of each bundle, from one run of the script."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = [sys.executable, "-m", "support.oracle", "--report", report.name, *bundles, script, "--", *arguments]
        harness.run(command, env=harness.with_tests_on_path())
        found = json.load(report)
    return [Findings([Comparison(*row) for row in one.pop("comparisons")], **one) for one in found]


def verify(bundle, script, *arguments):
    """Fail unless each function was called and is right. Return the comparisons."""
    (found,) = findings([bundle], script, *arguments)
    assert found.comparisons and not found.faults, "\n".join([*found.faults, *found.notes])
    return found.comparisons


def on_driver(drivers, *arguments, status=0):
    """The command itself, on a recording driver whose launches are interpreted. The bundle is its second argument."""
    command = [sys.executable, "-m", "support.oracle.driver", *arguments]
    return harness.run(command, env=harness.with_tests_on_path(drivers.environment("sm_90")), status=status)
