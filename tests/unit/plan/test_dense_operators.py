"""Attention, convolutions, recurrent cells, products and pools give what eager torch does, in Triton's interpreter."""

import importlib
import math

import pytest
import torch
from support import dense_cases
from support.dense_cases import CASES
from support.interpreter import interpreting
from support.replacing import Replacing
from torch.nn import functional as F
from triton.runtime.autotuner import Autotuner

from drydock.plan.operators.table import Unsupported

for module in ("attention", "transformer_layers", "convolution", "products", "recurrent", "windows"):
    importlib.import_module(f"drydock.plan.operators.{module}")

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:LSTM with projections")
aten = torch.ops.aten


def use_config(monkeypatch, number):
    def run(tuner, *args, **kwargs):
        return tuner.fn.run(*args, **kwargs, **tuner.configs[number % len(tuner.configs)].all_kwargs())

    monkeypatch.setattr(Autotuner, "run", run)


@pytest.fixture(autouse=True)
def target(monkeypatch):
    use_config(monkeypatch, 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)


def replaced(function, *args, **kwargs):
    with interpreting(), torch.inference_mode(), Replacing() as mode:
        result = function(*args, **kwargs)
    assert mode.replaced
    return result


def check(case, dtype, turn):
    inputs = case.inputs(dtype, turn)
    assert not case.faults(replaced(case.function, *inputs), inputs)


@pytest.mark.lengthy
@pytest.mark.parametrize("name", CASES)
def test_a_replacement_is_as_exact_as_eager(name):
    for dtype in CASES[name].dtypes:
        for turn in CASES[name].turns:
            check(CASES[name], dtype, turn)


@pytest.mark.lengthy
@pytest.mark.parametrize("config", [1, 2, -1])
@pytest.mark.parametrize(
    "name", ["attention_causal", "attention_window", "convolution_plain", "recurrent_gru", "product_groups_of_rows"]
)
def test_other_configs_are_right_too(name, config, monkeypatch):
    use_config(monkeypatch, config)
    check(CASES[name], CASES[name].dtypes[0], CASES[name].turns[-1])


def test_attention_never_reads_blocks_of_a_cache_that_are_hidden():
    q, k, v = torch.randn(1, 2, 1, 16), *torch.randn(2, 1, 1, 1024, 16)
    expected = F.scaled_dot_product_attention(q, k[:, :, 200:300], v[:, :, 200:300])
    v[:, :, :192] = v[:, :, 320:] = math.nan
    places = torch.arange(1024)[None]
    torch.testing.assert_close(
        replaced(F.scaled_dot_product_attention, q, k, v, (places >= 200) & (places < 300)), expected
    )


def test_a_row_whose_bias_is_the_lowest_number_sees_every_key():
    q, k, v = torch.randn(3, 1, 1, 5, 16)
    result = replaced(F.scaled_dot_product_attention, q, k, v, torch.full((5, 5), torch.finfo(torch.float32).min))
    torch.testing.assert_close(result, v.mean(2, keepdim=True).expand_as(result))


def test_attention_to_no_keys_gives_zeros():
    result = replaced(F.scaled_dot_product_attention, torch.ones(1, 1, 3, 8), *torch.ones(2, 1, 1, 0, 8))
    assert torch.equal(result, torch.zeros(1, 1, 3, 8))


def test_the_transpose_after_attention_is_free():
    q = torch.randn(2, 5, 3, 8).half().transpose(1, 2)
    assert replaced(F.scaled_dot_product_attention, q, q, q).transpose(1, 2).is_contiguous()


def test_tf32_rounds_and_only_where_it_is_allowed(monkeypatch):
    x, w = torch.full((1, 16, 3), 1 + 0.75 * 2**-10), torch.ones(16, 16, 2)
    assert replaced(F.conv1d, x, w).unique().tolist() == [32 * (1 + 0.75 * 2**-10)]
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    assert replaced(F.conv1d, x, w).unique().tolist() == [32 * (1 + 2**-10)]


@pytest.mark.parametrize("ends", [[-5, 9, 3], [2**31 - 1] * 3, [8, 0, 8]])
@pytest.mark.parametrize("shape", [(3, 8, 8), (8, 8)])
def test_any_offsets_keep_a_grouped_product_in_bounds(ends, shape):
    """The interpreter raises at an access that is not."""
    result = replaced(aten._grouped_mm, torch.ones(8, 8), torch.ones(shape), torch.tensor(ends, dtype=torch.int32))
    assert result.flatten(0, -2).max() == 8


def _lstm(batch, dropout=0.0):
    weights = [torch.ones(8, 2)] * 4
    return torch.lstm(
        torch.ones(3, 4, 2), [torch.ones(2, batch, 2)] * 2, weights, False, 2, dropout, True, False, False
    )


_X = torch.ones(1, 4, 3, 8)


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda: dense_cases.attend(dropout_p=0.1)(_X, _X, _X), Unsupported, "dropout_p=0"),
        (lambda: dense_cases.attend()(_X, _X, _X[:, :, :2]), RuntimeError, "as many values as keys"),
        (lambda: dense_cases.attend()(_X, _X[..., :4], _X), RuntimeError, "as wide as the keys"),
        (lambda: dense_cases.attend()(_X, _X, _X.half()), RuntimeError, "one floating-point dtype"),
        (lambda: dense_cases.attend()(_X, _X, _X, torch.ones(3, 2)), RuntimeError, "mask that broadcasts"),
        (lambda: dense_cases.attend()(_X, _X[:, :2], _X[:, :2]), RuntimeError, "broadcast"),
        (lambda: dense_cases.attend(enable_gqa=True)(_X, _X[:, :3], _X[:, :3]), RuntimeError, "whole groups"),
        (lambda: F.conv2d(_X, torch.ones(2, 3, 2, 2)), RuntimeError, "wrong channels"),
        (lambda: F.conv2d(_X, torch.ones(2, 4, 2, 2).half()), RuntimeError, "one dtype"),
        (lambda: _lstm(3), RuntimeError, "wrong shape"),
        (lambda: _lstm(4, 0.5), Unsupported, "model.eval"),
        (lambda: torch.nn.utils.rnn.pack_padded_sequence(_X[0], [4, 2, 1]), Unsupported, "padded batch"),
    ],
)
def test_what_cannot_be_right_is_refused(function, error, text):
    with pytest.raises(error, match=text):
        replaced(function)
