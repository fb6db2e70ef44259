"""The tutorial, word for word. tests/gpu/test_tutorial.py runs the commands that need a GPU."""

import pytest
import recording
from integration.manual.reader import Command, Listing, is_shown, printed_by, steps
from support import harness

# In eager torch, from the checkpoint that the tutorial saves.
EAGER = """
    import torch
    from safetensors.torch import load_file
    from torch.nn.functional import linear

    weights, x = load_file("net.safetensors"), torch.arange(-4.0, 4.0)
    hidden = linear(x.view(2, 4), weights["up.weight"], weights["up.bias"]).relu() ** 2
    scores = linear(hidden, weights["down.weight"], weights["down.bias"]).softmax(-1)
    print(*(x * x).tolist(), *(f"{score:.3f}" for score in scores.flatten().tolist()))
"""


@pytest.mark.lengthy
def test_the_tutorial_prints_what_it_shows(own_cache, no_gpu, drivers, log, tmp_path):
    env = no_gpu | {"DRYDOCK_CACHE_DIR": str(own_cache)}
    for step in steps("tutorial"):
        if isinstance(step, Listing):
            step.save(tmp_path)
        elif not step.needs_gpu:
            step.check(tmp_path, env)

    # The recording driver runs no kernel, so the launches are checked here, and the page's numbers against torch.
    printed = Command("./net", "").run(tmp_path, drivers.environment(log=log))
    symbols = [launch.symbol for launch in recording.read_launches(log)]
    assert len(printed.split()) == 6 and len(symbols) == 4 and symbols[1] == "square" and "softmax" in symbols[3]
    eager = list(map(float, harness.python(EAGER, cwd=tmp_path).stdout.split()))
    assert (printed_by("tutorial", "python run.py"), printed_by("tutorial", "./net")) == (eager, eager[8:])


def test_only_marked_lines_may_be_left_out():
    assert is_shown("a\nb\nc\n", "a\n...\n") and is_shown("a\nb\nc\n", "...\nb\n...\n") and is_shown("", "")
    assert not any(is_shown("a\nb\nc\n", shown) for shown in ("", "a\nc\n", "...\nb\n", "...\na\n...\n", "a\n.\nc\n"))
