"""Models on each torch, whose Inductor the front end changes by private names. CI runs ours and the newest."""

import re
import sys

import pytest
from support import harness
from support.releases.torches import INSTALLED, TORCHES, case, number, python_with, run_tests

from drydock.bundle import read_bundle
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, OWN_TRITON

SCRIPT = harness.DATA / "models/patches.py"
FRONT_END = "integration/plan/test_models.py"
OTHERS = [torch for torch in TORCHES if number(torch) >= OLDEST_FOR_COMPILE and torch != INSTALLED]
# Each would change the kernels of `torch.compile`.
FOR_TORCH_COMPILE = ("COOPERATIVE_REDUCTIONS", "ENABLE_PDL", "MULTI_KERNEL", "NESTED_REDUCTION", "USE_FAST_MATH")


def python(torch):
    return sys.executable if torch == INSTALLED else python_with(torch)


def build(torch, folder, *flags, **options):
    flags = ("-o", folder / "x.dock", "--target", "sm_90", "--exact-only", "-j", "1", *flags)
    return harness.run([python(torch), "-m", "drydock", "build", SCRIPT, *flags], **options)


def sources_of(bundle):
    """Those of Inductor's kernels, by name."""
    files = ((kernel.name, *file) for kernel in bundle.kernels for file in kernel.variants[0].stages.items())
    return [(name, text.decode()) for name, stage, text in files if "/drydock_inductor/" in stage]


@pytest.mark.parametrize(
    "torch",
    [
        pytest.param(INSTALLED, marks=pytest.mark.lengthy),
        *(case(torch, always=TORCHES[-1:]) for torch in OTHERS),
    ],
)
def test_each_change_to_inductor_takes_effect(torch, tmp_path):
    env = harness.with_tests_on_path() | {f"TORCHINDUCTOR_{name}": "1" for name in FOR_TORCH_COMPILE}
    build(torch, tmp_path, env=env)
    bundle = read_bundle(tmp_path / "x.dock")
    sources, plans = sources_of(bundle), {function.name: function.plans[0] for function in bundle.functions}

    def each(word):
        found = [text for name, text in sources if word in name]
        assert found, word
        return found

    assert bundle.kernels[0].variants[0].triton.startswith(OWN_TRITON[number(torch)[1]])
    assert not any(re.search("device_assert|gdc_|grid_barrier", text) for _, text in sources)
    for text in each("poi_fused_embedding") + each("index"):
        assert re.search(r"report_unless\(.*tmp\d+ < ", text)
        (clamped,) = set(re.findall(r"(tmp\d+) = tl.maximum\(tl.minimum\(tmp\d+, .*\), 0\)", text))
        assert re.search(rf"tl.load\(in_ptr\d+ \+ \(.*\b{clamped}\b", text)
    assert all("tl.dot(" in text for text in each("addmm"))
    assert all(".to(tl.bfloat16)" in text and "div_rn(" in text for text in each("div"))
    assert len(plans["spread"].regions) == 1 and all("xnumel: tl.int64" in text for text in each("add_unsqueeze"))
    assert all("tl.associative_scan(" in text for text in each("red_fused_cumsum"))
    assert len(each("mean")) == 2  # the reductions are not nested
    assert "triple" in {kernel.name for kernel in bundle.kernels}

    compared = harness.run([python(torch), "-m", "support.oracle", tmp_path / "x.dock", SCRIPT], env=env)
    assert all(name in compared.stdout for name in plans)


@pytest.mark.parametrize("torch", [case(torch, always=()) for torch in OTHERS])
def test_the_front_end_is_right(torch, tmp_path):
    tests = [
        "test_each_feature_agrees_with_eager_torch",
        "test_a_bad_index_stays_in_bounds_is_reported_and_spoils_the_results",
        "test_all_that_cannot_be_built_is_named_at_once_with_its_line",
    ]
    run_tests(torch, [f"{FRONT_END}::{test}" for test in tests], tmp_path / "run")


@pytest.mark.parametrize("torch", [case(torch) for torch in TORCHES if number(torch) < OLDEST_FOR_COMPILE])
def test_an_older_torch_says_which_a_model_needs(torch, tmp_path):
    printed = build(torch, tmp_path, status=1).stderr
    assert f"block cannot be exported: a model needs torch 2.10 or later, and this is torch {torch[:3]}." in printed


@pytest.mark.releases
@pytest.mark.parametrize("release", ["3.2", pytest.param("3.9", marks=pytest.mark.matrix)])
def test_a_model_needs_the_triton_of_its_torch(release, tmp_path):
    printed = build(INSTALLED, tmp_path, "--triton", release, status=1).stderr
    assert f"needs its own Triton, 3.6, and this is Triton {release}." in printed and "Traceback" not in printed
