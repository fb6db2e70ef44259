"""The values of a model's constants and state, where the script's own tensors have none."""

import textwrap

import pytest

pytestmark = pytest.mark.lengthy

PRELUDE = """import copy, resource, numpy, torch
from torch import nn
from drydock.capture import hand_to_kernel
from drydock.capture.fake_gpu import modes
from drydock.plan.export.tensors import ModelTensors
from drydock.schema.errors import DrydockError

def stored(tensor, is_written=False):
    script = ModelTensors()
    with modes.lifted():
        declaration = script.declare("f", lambda: tensor, None)
        declaration.use(declaration.reach(tensor, "model.py:7").root, is_written)
        try:
            return script.finish()[0][0].tensors[0].pattern
        except DrydockError as error:
            return str(error)
"""


@pytest.fixture
def run(run_with_torch):
    return lambda text, data=False: run_with_torch(PRELUDE + textwrap.dedent(text), data=data).succeeded().result


@pytest.mark.parametrize(("device", "data"), [("meta", True), ("meta", False), ("cuda", False)])
def test_tables_are_computed_again(run, device, data):
    assert not run(
        f"""
        def tables(rows):
            frequencies = 1 / 10000 ** (torch.arange(0, 128, 2) / torch.tensor(128.0))
            angles = torch.outer(torch.arange(rows).float(), frequencies)
            frequencies.zero_()
            waves = torch.zeros(rows, 128)
            waves[:, 0::2], waves[:, 1::2] = angles.sin(), angles.cos()
            earlier = waves.clone()
            waves[1:3].mul_(2)
            waves.unsqueeze_(0)
            small = torch.ones(4)
            small[:2] = angles[5, :2]
            small[1] = 7
            torch.set_default_dtype(torch.float64)
            fine = torch.arange(rows * 64) / 3
            torch.set_default_dtype(torch.float32)
            foreign = torch.from_numpy(numpy.arange(rows * 64.0)).to(angles.device)
            return [
                torch.cat([angles, angles], -1).cos().bfloat16(), waves, earlier, small, fine, foreign,
                copy.deepcopy(angles), angles.max(1).indices, torch.polar(torch.ones_like(angles), angles),
                torch.full((1024, 1024), -torch.inf).triu(1), angles.t().contiguous().t(),
                torch.ones(rows * 256).half() * 3, copy.deepcopy(waves * 2), torch.arange(rows * 256),
            ]

        with torch.device("{device}"):
            made = tables(8192)
        with modes.lifted():
            true = tables(8192)
        assert all(type(stored(tensor)) is bytes for tensor in true)
        result = [at for at, pair in enumerate(zip(made, true)) if stored(pair[0]) != stored(pair[1])]
        """,
        data,
    )


@pytest.mark.parametrize("device", ["meta", "cuda"])
def test_a_uniform_cache_takes_no_memory(run, device):
    assert run(f"""
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        zeros = torch.zeros(4, 2**31).to("{device}", torch.float16)
        zeros[1].zero_()
        used = torch.randn(2**33, device="{device}").fill_(1.5)
        before = peak()
        caches = zeros, torch.empty_like(zeros), used, torch.full_like(zeros, 2) - 1
        result = [stored(cache, True).hex() for cache in caches] + [peak() - before < 300_000]
    """) == ["0000", "0000", "0000c03f", "003c", True]


def test_what_has_no_true_value_is_refused(run):
    *refused, on_cpu, reset, through_numpy = run("""
        launched, large = torch.ones(4, device="cuda"), torch.ones(2**21, device="cuda")
        hand_to_kernel([launched, large])
        with torch.device("meta"):
            norm = nn.BatchNorm1d(4)
        filled = torch.empty(1)
        filled.numpy()[0] = 2
        drawn = torch.randn(4, device="cuda")
        drawn[0] = 1
        tensors = [
            launched + 1, large, torch.randn(2**21), torch.randn(4, device="meta") * 2, drawn.cpu(),
            torch.empty(4).cuda(), torch.empty(4, device="meta"), norm.to_empty(device="cuda").running_var,
            torch.randn(4).cuda(), drawn.clone().zero_(), filled,
        ]
        result = [found if type(found) is str else len(found) for found in map(stored, tensors)]
    """)
    words = ["a kernel", "--no-data", "--no-data", "meta device", "random numbers", *["nothing ever writes it"] * 3]
    for message, word in zip(refused, words, strict=True):
        assert message.startswith("model.py:7: error: tensor is ") and word in message
    assert (on_cpu, reset, through_numpy) == (16, 4, 4)


def test_a_large_parameter_is_initialised_throughout(run):
    assert run(
        """
        weight = nn.init.normal_(nn.Linear(2048, 2049, device="cuda").weight, 3, 2).detach()
        result = [round(weight[-1].mean().item()), round(weight[-1].std().item()), len(weight[:, :4].unique(dim=0))]
        """,
        data=True,
    ) == [3, 2, 2049]
