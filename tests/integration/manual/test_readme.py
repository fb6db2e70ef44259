"""The README's example. tests/gpu/test_tutorial.py runs it on a GPU."""

import shutil
import struct

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.reader import printed_by, steps
from support import harness

HELLO = harness.ROOT / "examples/hello"
EAGER = """
    import torch
    from safetensors.torch import load_file
    from torch.nn.functional import linear

    weights, x = load_file("hello.safetensors"), torch.tensor([1.0, 2.0, 3.0]) ** 2
    scores = linear(linear(x, weights["0.weight"], weights["0.bias"]).relu(), weights["2.weight"], weights["2.bias"])
    print(*x.tolist(), *(f"{score:.3f}" for score in scores.tolist()))
"""


@runs(script=("README", "@triton.jit"))
def test_the_script_is_the_examples(script):
    assert script.text == (HELLO / "hello.py").read_text()


@pytest.mark.lengthy
def test_the_example_prints_what_is_shown(no_gpu, drivers, log, tmp_path):
    for name in ("hello.py", "main.c"):
        shutil.copy(HELLO / name, tmp_path)
    *before, program = steps("README")
    for command in before:
        command.check(tmp_path, no_gpu)

    # The recording driver runs no kernel, so the launches are checked here, and the page's numbers against torch.
    program.run(tmp_path, drivers.environment(log=log))
    kernel, *model = recording.read_launches(log)
    assert (kernel.symbol, kernel.parameters[1], len(model)) == ("square", struct.pack("<i", 3), 2)
    assert kernel.parameters[0] in model[0].parameters
    assert printed_by("README", "./hello") == list(map(float, harness.python(EAGER, cwd=tmp_path).stdout.split()))
