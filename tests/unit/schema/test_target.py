"""What a --target means."""

import pytest

from drydock.schema.errors import UsageError
from drydock.schema.target import GIB, KIB, MIB, assumption_warning, parse_target
from drydock.schema.target.gpus import CARDS, OTHER_NAMES


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("sm_90", ["90", "sm90", "SM_90", "sm_90a", "9.0", "cuda:90:32", "H100", " compute_90", "NVIDIA H200"]),
        ("sm_90", ["9.0+PTX", "9.0a+PTX", "90-real", "NVIDIA H100 80GB HBM3"]),
        ("gfx90a", ["amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-"]),
        ("sm_103", ["B300", "gb300", "10.3", "sm_103a"]),
        ("sm_121", ["GB10", "DGX Spark", "121"]),
        ("sm_130", ["sm_130", "13.0"]),
        ("sm_87", ["Jetson AGX Orin", "Orin"]),
        ("gfx942", ["GFX942", "hip:gfx942:64", "AMD Instinct MI300X", "MI300", "gfx942:sramecc+:xnack-"]),
        ("gfx1201", ["Radeon RX 9070 XT", "hip:gfx1201:32"]),
    ],
)
def test_the_spellings_of_an_architecture(name, spellings):
    assert {parse_target(text).name for text in spellings} == {name}


@pytest.mark.parametrize(
    ("text", "device", "multiprocessors", "l2_cache", "shared"),
    [
        ("H200", "NVIDIA H200", 132, 60, 227),
        ("h100 pcie", "NVIDIA H100 PCIe", 114, 50, 227),
        ("L4", "NVIDIA L4", 58, 48, 99),
        ("T4", "Tesla T4", 40, 4, 64),
        ("B300", "NVIDIA B300 SXM6 AC", 148, 126.5, 227),
        ("sm_121", "NVIDIA GB10", 48, 24, 99),
        ("MI300A", "AMD Instinct MI300A", 228, 4, 64),
        ("gfx1100", "Radeon RX 7900 XTX", 48, 6, 64),  # HIP counts pairs of its 96 compute units
        ("sm_89,name=NVIDIA L4", "NVIDIA L4", 58, 48, 99),
        ("H100,sms=60", "NVIDIA H100 80GB HBM3", 60, 50, 227),
        ("sm_130, name=Card, the second, sms=200, shared=300KiB, l2=1.5M", "Card, the second", 200, 1.5, 300),
    ],
)
def test_a_named_card_is_that_card(text, device, multiprocessors, l2_cache, shared):
    target = parse_target(text)
    assert (target.device, target.multiprocessors) == (device, multiprocessors)
    assert (target.l2_cache, target.shared_per_block) == (l2_cache * MIB, shared * KIB)
    assert not assumption_warning(target)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("NVIDIA H100 NVL", "Did you mean H100?"),
        ("GPU 0: NVIDIA A100-PCIE-40GB (UUID: GPU-a10)", "Did you mean A100-PCIe-40GB?"),
        ("Hopper+PTX", "Did you mean sm_90?"),
        ("8.0;9.0+PTX", "names several targets"),
    ],
)
def test_what_another_tool_prints_gets_advice(text, advice):
    with pytest.raises(UsageError) as caught:
        parse_target(text)
    assert advice in str(caught.value)


def test_no_listed_name_hides_another():
    for card in CARDS:
        target = parse_target(card.alias)
        assert (target.device, target.memory) == (card.device, card.memory * MIB)
        assert parse_target(card.device).device == card.device
    assert all(map(parse_target, OTHER_NAMES))
    assert parse_target("H200,memory=80GiB").memory == 80 * GIB


@pytest.mark.parametrize(
    ("text", "assumed"),
    [
        ("sm_130", "name=NVIDIA sm_130,sms=170,shared=101376."),
        ("sm_130,name=Next,sms=8", "shared=101376."),
        ("gfx1103", "name=AMD gfx1103,sms=48."),
        ("sm_90,name=NVIDIA H100 NVL", "sms=132."),
        ("B100", "sms=148."),
    ],
)
def test_a_borrowed_figure_is_told(text, assumed):
    assert f"assumes {assumed}" in assumption_warning(parse_target(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("H10", "Did you mean H100?"),
        ("", "unknown target ''"),
        (",", "unknown target ','"),
        ("RTX 3060", "describe the card"),
        ("sm_80,sm_90", "Give each its own --target"),
        ("sm_100f", "no family target"),
        ("gfx11-generic", "no generic target"),
        ("hip:gfx1100:64", "warps of 32, not 64"),
        ("sm_90,sm=3", "Did you mean sms?"),
        ("sm_90,sms=0", "a number from 1"),
        ("sm_90,sms=1k", "a number from 1"),
        ("sm_90,shared=99", "a size from 1 KiB"),
        ("sm_90,name=", "printable ASCII"),
        ("sm_90,name=a\nb", "printable ASCII"),
        ("sm_90,sms=1,sms=2", "states sms twice"),
    ],
)
def test_a_wrong_target_gets_a_remedy(text, message):
    with pytest.raises(UsageError, match=message):
        parse_target(text)
