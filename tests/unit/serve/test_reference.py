"""The float64 reference that `verify` runs beside eager torch, and what it accepts."""

import pytest
import torch
from torch import nn

from drydock.serve.models.eager import InvalidIndex, Lockstep, Pair
from drydock.serve.models.judging import Verdict


def run(function, held=None, **options):
    with (lockstep := Lockstep(**options)).running(held or {}):
        pair = lockstep.pair(lockstep.call(function, function))
    return pair, lockstep


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.mix = nn.LSTM(8, 8), nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        y = self.lstm(x)[0]
        y = self.mix(y, y, y, need_weights=False)[0]
        y[:, 1:].mul_(3)
        return nn.functional.scaled_dot_product_attention(y[None], y[None], y[None], is_causal=True).transpose(1, 2)


def test_the_reference_is_the_function_in_float64():
    cell, x = Cell().eval().bfloat16(), randn(2, 5, 8).bfloat16()
    (eager, reference), _ = run(lambda: cell(x).half().float())
    with torch.no_grad():
        assert torch.equal(eager, cell(x).half().float())
        torch.testing.assert_close(reference, cell.double()(x.double()), rtol=0, atol=1e-13)
    assert (eager - reference).abs().max() > 1e-4


def test_the_reference_follows_conjugates_and_the_parts_of_complex_numbers():
    def function(x):
        z = torch.fft.rfft(x)
        z[:3] = z[:3] * z[4:7].conj()
        z.real[1:2].mul_(2)
        return torch.fft.irfft(z + z.conj().imag)

    x = randn(16)
    (_, reference), _ = run(lambda: function(x))
    torch.testing.assert_close(reference, function(x.double()), rtol=0, atol=1e-12)


def test_state_carries_over_by_any_route_and_the_script_keeps_its_own():
    module, plain, step = nn.Module(), {"sum": torch.zeros(4, dtype=torch.bfloat16)}, torch.full((2,), 0.1)
    module.register_buffer("count", count := torch.zeros((), dtype=torch.int64))

    def function():
        module.count = module.count + 1
        plain["sum"][2:] += step
        return plain["sum"] * module.count

    held = {}
    for _ in range(3):
        (eager, reference), lockstep = run(function, held)
        held = lockstep.held
    assert reference.tolist() == pytest.approx([0, 0, 0.9, 0.9], abs=1e-7) and 1e-4 < abs(eager[3].item() - 0.9) < 1e-2
    assert module.count is count and not count and not plain["sum"].any()


def test_bits_are_those_of_the_real_dtype():
    x = randn(6).half()
    (eager, reference), _ = run(lambda: ((x * 2).view(torch.int16) & 0x7FFF).view(torch.float16))
    assert torch.equal(eager, x.abs() * 2) and torch.equal(reference, eager.double())


def test_a_branch_on_data_is_taken():
    x = randn(6).abs()
    assert torch.equal(run(lambda: torch.cond(x.sum() < 0, torch.sin, torch.cos, (x,)))[0].reference, x.double().cos())


def test_a_bad_index_is_found_before_the_operator_runs():
    with pytest.raises(InvalidIndex, match="embedding"):
        run(lambda: nn.functional.embedding(torch.tensor([4]), randn(4, 2)), checks_indices=True)


def test_twice_eagers_error_passes_and_more_does_not():
    right = randn(1000).double()
    pair = Pair((right + 1e-3).float(), right)
    assert not Verdict((right - 1.9e-3).float(), pair).fault()
    ours = pair.eager.clone()
    ours[7] += 1.1e-3
    assert "in 1 of 1000 elements: at [7]" in Verdict(ours, pair).fault()
    assert "float64[1000], and eager's is float32[1000]" in Verdict(right, pair).fault()


@pytest.mark.parametrize("special", [torch.nan, torch.inf])
def test_nans_and_infinities_must_be_in_the_same_places(special):
    plain, odd = torch.ones(3), torch.tensor([1, special, 1])
    assert not Verdict(odd, Pair(odd, odd.double())).fault()
    assert Verdict(odd, Pair(plain, plain.double())).fault() and Verdict(plain, Pair(odd, odd.double())).fault()
    assert Verdict(-odd.nan_to_num(torch.inf, torch.inf) * torch.tensor([-1, 1, -1]), Pair(odd, odd.double())).fault()


def test_only_a_near_tie_excuses_another_integer():
    x = torch.tensor([[1.0, 1.0, 0.5], [1.0, 0.5, 0.1]]).bfloat16()
    scales = torch.tensor([0.3001, 0.3, 0.3])

    def wrong_after_noise(ours):
        function = lambda: (x * scales).bfloat16().argmax(1)  # noqa: E731
        verdict = Verdict(torch.tensor(ours), run(function)[0])
        assert verdict.wrong_count == 1
        for seed in range(24):
            verdict.excuse(run(function, noise=("ties", seed))[0].reference)
        return verdict.wrong_count

    assert (wrong_after_noise([1, 0]), wrong_after_noise([0, 1])) == (0, 1)
