"""A plan makes its wrapper's choices, however the wrapper looks at its sizes."""

import json
import os

import pytest
from support import harness

from drydock import _native
from drydock.bundle import read_bundle
from drydock.schema.dtypes import DTYPES
from drydock.schema.errors import Refusal

SCRIPTS = harness.DATA / "functions"


@pytest.mark.lengthy
def test_every_size_gives_the_eager_result(tmp_path):
    bundle = tmp_path / "choices.dock"
    done = harness.drydock("build", SCRIPTS / "choices.py", "-o", bundle, "--target", "sm_90", "--exact-only")
    eager = json.loads(done.stdout.splitlines()[0])
    native, functions = _native.Bundle(bundle), read_bundle(bundle).functions

    def planned(position, size):
        try:
            outputs = native.dry_run(position, "sm_90", [(DTYPES.index("fp32"), 4096, (size, 3), (3, 1))], [4096] * 3)[
                2
            ]
        except Refusal:
            return None
        return outputs[0][0][2]

    assert {
        function.name: {size: planned(position, int(size)) for size in eager["results"][function.name]}
        for position, function in enumerate(functions)
    } == eager["results"]
    counts = {function.name: len(function.plans[0].regions) for function in functions}
    assert {name: counts[name] for name in eager["general"] if counts[name] > 4} == {}


REFUSED = {
    "return {str(size): 1 for size in range(9)}.get(str(x.shape[0]), 2)": "Most branches come from script.py:6",
    "try: return {11: 7}[x.shape[0]]\n    except Exception: return 3": "script.py:6: error: f cannot be exported",
    "for _ in range(10**9): axpy[(1,)](x, x, x, 5, 1.0, 256)": "over 8,192 launches",
}


@pytest.mark.lengthy
@pytest.mark.parametrize("body", REFUSED, ids=["text", "swallowed hash", "launches"])
def test_what_no_plan_can_follow_fails_at_its_line(tmp_path, body):
    script = harness.write(
        tmp_path / "script.py",
        "import drydock\nfrom torch.export import Dim\nfrom wrappers import axpy, ones\n\n"
        f"def f(x):\n    {body}\ndrydock.function(f, (ones(5),), dynamic_shapes=({{0: Dim('n', min=2)}},))",
    )
    env = os.environ | {"PYTHONPATH": str(SCRIPTS)}
    done = harness.drydock("build", script.name, "--target", "sm_90", "--budget", "8", env=env, cwd=tmp_path, status=1)
    assert REFUSED[body] in done.stderr


@pytest.mark.lengthy
def test_a_model_takes_a_budget_that_equals_a_wrappers_default(tmp_path):
    script = harness.write(
        tmp_path / "script.py",
        """
        import drydock, torch

        def f(x):
            return x * int(x.shape[0])

        size = torch.export.Dim("n", min=2, max=1000)
        drydock.function(f, (torch.ones(5, device="cuda"),), dynamic_shapes=({0: size},))
        """,
    )
    done = harness.drydock("build", script, "--target", "sm_90", "--budget", "256", cwd=tmp_path, status=1)
    assert "over 256 paths" in done.stderr
