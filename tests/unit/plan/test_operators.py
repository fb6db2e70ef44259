"""The replacements of sorts, scans, scatters and the like give what eager torch does, in Triton's interpreter."""

import importlib

import pytest
import torch
from support import operator_cases
from support.interpreter import interpreting
from support.replacing import Replacing
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

from drydock.plan.export.complex import RealInterpreter, has_complex
from drydock.plan.operators.numerics import VIEW_REPLACEMENTS
from drydock.plan.operators.table import REPLACEMENTS, Unsupported

for module in ("embeddings", "fourier", "refusals", "scans", "scatter", "sorting"):
    importlib.import_module(f"drydock.plan.operators.{module}")


@pytest.fixture(autouse=True)
def with_views(monkeypatch):
    for operator, replacement in VIEW_REPLACEMENTS.items():
        monkeypatch.setitem(REPLACEMENTS, operator, replacement)


def replaced(function, *args):
    graph = make_fx(function)(*args)
    if has_complex(graph):
        function = RealInterpreter(graph).run
    with interpreting(), torch.inference_mode(), Replacing() as mode:
        result = function(*args)
    return result, mode.replaced or has_complex(graph)


def check(function, *args):
    result, is_ours = replaced(function, *args)
    leaves = torch.utils._pytree.tree_leaves
    torch.testing.assert_close(leaves(result), leaves(function(*args)), rtol=2e-5, atol=2e-5, equal_nan=True)
    return is_ours


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("group", "name"), [(group, name) for group, one in operator_cases.GROUPS.items() for name in one.cases]
)
def test_a_replacement_equals_eager(group, name):
    sizes, cases = operator_cases.GROUPS[group]
    assert any([check(cases[name], *operator_cases.inputs(*size)) for size in sizes])  # noqa: C419


@pytest.mark.lengthy
@pytest.mark.parametrize("name", ["float", "scatter", "index_add", "accumulate", "put"])
def test_deterministic_mode_uses_no_store_of_inductor(name, monkeypatch):
    def refusing(x, indices, values, accumulate=False):
        result = index_put(x, indices, values, accumulate)
        assert result is not NotImplemented
        return result

    index_put = REPLACEMENTS[torch.ops.aten.index_put.default]
    monkeypatch.setitem(REPLACEMENTS, torch.ops.aten.index_put.default, refusing)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert check(operator_cases.GROUPS["scatters"].cases[name], *operator_cases.inputs(2, 9))


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 3), (3, 0), (2, 1)])
def test_tensors_with_one_element_or_none(shape):
    def function(x):
        index = torch.zeros_like(x, dtype=torch.int64)
        return (
            x.sort(),
            x.topk(min(x.numel(), 1)),
            x.nanmedian(),
            x.scatter_reduce(0, index, x, "amax"),
            x.masked_scatter(x > 0, x),
            torch.isin(x, x),
        )

    assert check(function, torch.ones(shape))


@pytest.mark.lengthy
def test_equal_elements_are_selected_in_the_order_of_their_indices():
    (_, indices), _ = replaced(lambda x: x.topk(3), torch.zeros(5000))
    assert indices.tolist() == [0, 1, 2]


def run(function):
    with interpreting(), torch.inference_mode(), Replacing():
        return function(torch.ones(4, 3), torch.tensor([0, 1, 3]))


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda x, i: F.embedding_bag(i[None] + 1, x), "out of range"),
        (lambda x, i: F.embedding_bag(i[None] - 1, x), "out of range"),
        (lambda x, i: F.embedding_bag(i, x, i + 1), "offsets must"),
        (lambda x, i: F.embedding_bag(i, x, i * 2), "offsets must"),
        (lambda x, i: F.embedding_bag(i, x, i % 3), "offsets must"),
        (lambda x, i: x.index_add(0, i - 1, x[1:]), "out of bounds"),
        (lambda x, i: x.scatter_reduce(1, i[None], x, "amax"), "out of bounds"),
        (lambda x, i: x.masked_scatter(x > 0, x[0]), "more elements than the source"),
        (lambda x, i: x.index_put((x > 0,), x[0]), "as many elements"),
        (lambda x, i: i.repeat_interleave(i, output_size=5), "add up to output_size"),
        (lambda x, i: i.bincount(minlength=3), "out of bounds"),
        (lambda x, i: x[1:].inverse(), "singular"),
    ],
)
def test_bad_data_is_reported(function, fault):
    with pytest.raises((RuntimeError, IndexError), match=fault):
        run(function)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x, i: x[x > 0], "torch.where"),
        (lambda x, i: x.nonzero(), "nonzero_static"),
        (lambda x, i: i.unique(), "Sort"),
        (lambda x, i: i.bincount(), "minlength="),
        (lambda x, i: i.repeat_interleave(i), "output_size="),
        (lambda x, i: x.multinomial(1), "cumsum"),
        (lambda x, i: torch.randn_like(x), "as an argument"),
        (lambda x, i: torch.linalg.qr(x), "outside the function"),
        (lambda x, i: torch.eye(65).inverse(), "at most 64 rows"),
    ],
)
def test_what_cannot_be_built_has_a_remedy(function, remedy):
    with pytest.raises(Unsupported, match=remedy):
        run(function)


def test_a_write_through_a_conjugate_reaches_its_base():
    def function(x, i):
        z = operator_cases.spectrum(x)
        z[:, 2].conj().add_(1j)
        return torch.view_as_real(z)

    assert check(function, *operator_cases.inputs(2, 5))


def test_a_transform_whose_length_has_a_large_factor(monkeypatch):
    monkeypatch.setattr("drydock.plan.operators.fourier._LONGEST_SUM", 16)
    assert check(lambda x, i: torch.view_as_real(torch.fft.fft(x)), *operator_cases.inputs(2, 19))
