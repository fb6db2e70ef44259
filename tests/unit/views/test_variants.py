"""The table of a kernel's variants, and a diff of two of them."""

import re
from dataclasses import replace

import pytest
from support.forked import drydock
from support.views import GENERAL, each_variant, rewritten

from drydock.schema.constants import to_value
from drydock.schema.kernel import Argument, ArgumentFlag, Guard, GuardKind

STRIDES = [f"key_cache_stride_{number}" for number in range(40)]


def with_option(variant, name, value, chosen):
    changed = {"value": to_value(value), "chosen": chosen}
    return replace(variant, options=tuple(replace(o, **changed) if o.name == name else o for o in variant.options))


def with_strides(kernel):
    """As an attention kernel has them, with hints only in the exact tier."""

    def variant_with(variant):
        stride = Guard(GuardKind.INTEGER, "i64", divisor=16 if variant.tier == "exact" else 1)
        return replace(variant, guards=variant.guards + (stride,) * len(STRIDES))

    arguments = kernel.arguments + tuple(Argument(name, ArgumentFlag(0)) for name in STRIDES)
    return replace(each_variant(variant_with)(kernel), arguments=arguments)


@pytest.mark.parametrize("columns", [60, 80, None])
def test_inspect_says_once_what_is_common_and_fits(bundle, tmp_path, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns or ""))
    text = drydock("inspect", rewritten(bundle, tmp_path / "wide.dock", with_strides), "--kernel", "matmul").stdout
    assert max(map(len, text.splitlines()[1:])) <= (columns or 120)
    assert text.count("TILE=64") == 1 and text.count(STRIDES[-1]) == 2  # in the declaration, and in the key
    (heading,) = re.findall(r"^(\S+,\+\d+) stands for", text, re.MULTILINE)
    assert re.findall(rf"{re.escape(heading)}=(\S+)", text) == ["i64:16", "i64", "i64"] * 2
    assert len(re.findall(r"\d+ (wgmma|mfma)", re.sub(r"\s+", " ", text))) == 6


def test_inspect_sorts_by_number(bundle, tmp_path):
    def spread(kernel):
        pairs = zip(kernel.variants, (9, 100, 20, 8, 255, 30), strict=True)
        variants = (
            with_option(replace(one, registers=count), "num_stages", 300 - count, False) for one, count in pairs
        )
        return replace(kernel, variants=tuple(variants))

    def order(column):
        text = drydock("inspect", path, "--kernel", "triple", f"--sort={column}").stdout
        return "".join(re.findall(r"^(\d) (?:sm|gfx)", text, re.MULTILINE))

    path = rewritten(bundle, tmp_path / "spread.dock", spread)
    assert order("regs") == order("-num_stages") == "302514"
    assert "Did you mean regs?" in drydock("inspect", path, "--sort", "reg", status=2).stderr


def test_an_option_that_only_one_side_chose_has_both_values(bundle, tmp_path):
    eight = rewritten(bundle, tmp_path / "8.dock", each_variant(lambda one: with_option(one, "num_warps", 8, True)))
    assert "option num_warps: 4 -> 8" in drydock("diff", bundle, eight, "--kernel", "triple").stdout
    assert "option num_warps: 8 -> 4" in drydock("diff", eight, bundle, "--kernel", "triple").stdout


def test_two_variants_of_one_bundle_side_by_side(bundle, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    pair = ("--kernel", "triple", "--variant", 0, "--variant", GENERAL)
    text = drydock("diff", bundle, *pair, "--stage", "ptx", "--side-by-side").stdout
    assert "variant 0 (sm_90, exact, Triton 3.6.0) -> variant 2 (sm_90, general" in text
    assert "*fp32:16 -> *fp32" in text and text.endswith("1 variant compared: 1 differs.\n")
    code = text[text.index("@@") :].splitlines()
    assert max(map(len, code)) <= 100
    assert any("ld.global.v4" in line[:49] for line in code) and not any("ld.global.v4" in line[49:] for line in code)
    assert any("ld.global.b32" in line[52:] and line[50] in "|>" for line in code)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs a second bundle, or two variants"),
        (["--variant=0", "--variant=1"], "Name one with --kernel: matmul, triple"),
        (["--kernel=triple", "--variant=0", "--variant=6"], "triple has no variant 6"),
        (["--kernel=triple", "--variant=0", "--variant=1", "--variant=2"], "has two sides"),
        (["--variant=0", "--variant=1", "--side-by-side"], "as in --stage"),
    ],
)
def test_a_diff_that_names_no_pair_is_explained(bundle, flags, message):
    assert message in drydock("diff", bundle, *flags, status=2).stderr


def test_new_advice_fails_the_check(bundle, tmp_path):
    worse = rewritten(bundle, tmp_path / "worse.dock", each_variant(lambda one: replace(one, spill_bytes=512)))
    done = drydock("diff", bundle, worse, "--kernel", "triple", "--variant", 0, "--check", status=1)
    assert "advice    new: " in done.stdout and "new advice in 1 variant" in done.stderr
    assert "advice    gone: " in drydock("diff", worse, bundle, "--kernel", "triple", "--variant", 0, "--check").stdout
    assert "\nadvice: " in drydock("inspect", worse).stdout
