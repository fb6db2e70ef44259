import random
import re
from dataclasses import replace

import pytest
from support import forked, harness
from support.advice import CAUSES, PAIRS, PIPELINES
from support.views import AMD, GENERAL, KERNELS, kernel_in, line_of

from drydock.bundle import read_bundle, write_bundle
from drydock.bundle.binary.local_memory import local_accesses
from drydock.bundle.binary.sass import disassemble
from drydock.schema.kernel import Blob
from drydock.views.inspect.advice import api
from drydock.views.inspect.advice.api import advice_changes, advice_lines, advice_of

pytestmark = pytest.mark.lengthy

EXACT = ("--exact-only", "-j", "1")
ON_AMD = (
    "narrow, a stride",
    "uncoalesced",
    "conversion",
    "bank_conflict, Gluon",
    "pipelining",
    "spill, a register limit",
)
LINES = {
    "spill, in a loop": "tl.dot(",
    "narrow, a stride": "x = tl.load(left",
    "uncoalesced": "* column_stride)",
    "bank_conflict, Gluon": "shared.load(",
    "bank_conflict, a dot": "y = tl.load(right",
    "tensor_cores": "tl.dot(",
    "pipelining": "for k in range(",
    "ptxas": "tl.dot(",
    "occupancy, shared memory": "def matmul(",
}
STARTS = """
import triton
import triton.language as tl
@triton.jit
def start_of(starts):
    return START
"""
STARTS_BY_NAME = {
    "unknown": "tl.load(starts).to(tl.int32)",
    "hinted": "tl.multiple_of(tl.load(starts).to(tl.int32), 16)",
}
SHIFTED = """
import triton
import triton.language as tl
from recording.arrays import ExchangeArray
from starts import start_of

@triton.jit
def shifted(x, out, starts):
    at = start_of(starts) + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at))

shifted[(1,)](*[ExchangeArray(2048)] * 3)
"""


@pytest.fixture
def strictly(monkeypatch):
    """What Triton itself wrote must all be readable."""
    monkeypatch.setattr(api, "_UNREADABLE", ())


def sides_in(path):
    def case(kernel, variant):
        return dict(kernel.named_guards(variant))["CASE"].value.plain

    return {case(kernel, one): (kernel, one) for kernel in read_bundle(path).kernels for one in kernel.variants}


@pytest.fixture
def sides(built):
    return sides_in(built(PAIRS, *EXACT))


def check_pairs(sides):
    for name in {case.partition(":")[0] for case in sides}:
        kind, before, after = name.partition(",")[0], sides[f"{name}: before"], sides[f"{name}: after"]
        gone, new = advice_changes(before, after)
        assert kind in {one.kind for one in gone}, name
        assert kind not in {one.kind for one in advice_of(*after)} and not new, name
        assert advice_changes(after, before) == ([], gone), name


def test_advice_goes_away_once_it_is_followed(sides, strictly):
    check_pairs(sides)
    assert {case.partition(":")[0].partition(",")[0] for case in sides} == set(sum(api.FINDERS.values(), ()))
    source = PAIRS.with_name("kernels.py").read_text().splitlines()
    for name, words in LINES.items():
        found = [one.facts for one in advice_of(*sides[f"{name}: before"]) if name.startswith(one.kind)]
        assert [words in source[one["line"] - 1] for one in found] == [True], name


def test_advice_goes_away_on_amd(built, strictly):
    check_pairs(sides_in(built(PAIRS, "--target", "gfx942", *EXACT, "--", *ON_AMD)))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("spill, in a loop", r"spills \d+ bytes .* \d+ of them in a loop\. Use more warps"),
        ("spill, a register limit", "Remove `maxnreg`"),
        ("spill, outside loops", "none of them in a loop"),
        ("narrow, a stride", "16 bits at a time, in 32 instructions where 4 .* not pipelined.* 16 for `K`"),
        ("uncoalesced", "`column_stride` apart, so it uses at most 4 of each 32 bytes"),
        ("bank_conflict, Gluon", "32-way bank conflicts in a loop: a warp takes 256 cycles where 8"),
        ("ptxas", "potential performance loss: wgmma.mma_async instructions are serialized .*device_print"),
        ("occupancy, shared memory", "with 131072 bytes of shared memory, .* 1 block. It would hold 2 with 115712"),
    ],
)
def test_advice_gives_the_cost_and_the_cause(sides, name, words):
    assert any(re.search(words, one.text) for one in advice_of(*sides[f"{name}: before"]))


def test_each_cause_is_named_and_nothing_else(built, strictly):
    marks = (re.search(r"  # (\w+): (.*)", line) for line in CAUSES.read_text().splitlines())
    expected = {(number, mark[1]): mark[2] for number, mark in enumerate(marks, 1) if mark}
    kernels = read_bundle(built(CAUSES, *EXACT)).kernels
    found = {(one.facts["line"], one.kind): one.text for each in kernels for one in advice_of(each, each.variants[0])}
    assert found.keys() == expected.keys()
    assert [words for key, words in expected.items() if words not in found[key]] == []


def test_well_written_kernels_get_none(bundle, built, strictly):
    specialised = [built(PIPELINES, "--target", target, *EXACT) for target in ("sm_90", "sm_100")]
    for kernel in (kernel for path in (bundle, *specialised) for kernel in read_bundle(path).kernels):
        assert [advice_of(kernel, one) for one in kernel.variants if one.tier == "exact"] in ([[]], [[], []])


def test_a_fallback_says_what_it_loses_and_why_it_is_taken(bundle, strictly):
    triple, matmul = kernel_in(bundle, "triple"), kernel_in(bundle, "matmul")
    for exact in (0, AMD):
        (advice,) = advice_of(triple, triple.variants[exact + GENERAL])
        assert (advice.kind, advice.place) == ("fallback", f"{KERNELS.name}:{line_of('tl.load(x + i')}")
        assert f"exact variant {exact}, this fallback loads 32 bits at a time, not 128" in advice.cost
        assert "aligned to 16 bytes" in advice.remedy and "`n` divisible by 16" in advice.remedy
    assert "pipelines no load" in advice_of(matmul, matmul.variants[GENERAL])[0].cost
    assert advice_changes(None, (matmul, matmul.variants[GENERAL])) == ([], [])


def test_a_listing_of_well_written_kernels_has_no_advice_and_says_where_the_fallbacks_losses_are(bundle):
    listing = forked.drydock("inspect", bundle).stdout
    assert "advice:" not in listing and re.search(r"--kernel triple says what fallbacks [\d, ]+ lose\.", listing)
    assert "this fallback loads 32 bits" in forked.drydock("inspect", bundle, "--kernel", "triple").stdout


@pytest.fixture
def shifted(built, tmp_path):
    def build(start):
        harness.write(tmp_path / start / "starts.py", STARTS.replace("START", STARTS_BY_NAME[start]))
        return built(harness.write(tmp_path / start / f"{start}.py", SHIFTED), "--target", "sm_90", "-j", "1")

    return build


def test_following_advice_passes_the_check_though_the_fallback_falls_behind(shifted):
    slow, fast = shifted("unknown"), shifted("hinted")
    kernel = kernel_in(fast, "shifted")
    assert [one.kind for one in advice_of(kernel, kernel.variants[-1])] == ["fallback"]
    followed, undone = (
        [line.split()[1] for line in forked.drydock("diff", *sides).stdout.splitlines() if line.startswith("  advice")]
        for sides in ((slow, fast), (fast, slow))
    )
    assert set(followed) == {"gone:"} and set(undone) == {"new:"}


def test_a_fallback_that_itself_gets_worse_has_new_advice(bundle):
    triple = kernel_in(bundle, "triple")
    exact, general = triple.variants[0], triple.variants[GENERAL]
    wide = replace(general, stages=exact.stages, binary=exact.binary)
    old, new = ((replace(triple, variants=(exact, one)), one) for one in (wide, general))
    assert [[one.kind for one in changes] for changes in advice_changes(old, new)] == [[], ["fallback"]]


def test_a_load_and_a_store_on_one_line_each_get_advice_that_names_another_files_line(shifted):
    lines = list(advice_lines(kernel_in(shifted("unknown"), "shifted")))
    assert [re.search(r"py:\d+, (.*): This (\w+)", line).groups() for line in lines] == [
        ("variants 0, 1", "load"),
        ("variants 0, 1", "store"),
    ]
    assert all("the value on line starts.py:5 is unknown" in line for line in lines)


def test_a_generated_kernel_gets_only_advice_that_its_user_can_follow(built, sides):
    def kinds(kernel, variant):
        return [one.kind for one in advice_of(replace(kernel, name=f"drydock_{kernel.name}"), variant)]

    padded = kernel_in(built(CAUSES, *EXACT), "constant_strides")
    assert kinds(padded, padded.variants[0]) == ["narrow"]
    assert {kind for side in sides.values() for kind in kinds(*side)} == {"tensor_cores"}


def test_a_k_of_4100_shows_in_inspect_and_fails_the_check(built, tmp_path):
    contents = read_bundle(built(PAIRS, *EXACT))
    sides = sides_in(built(PAIRS, *EXACT))
    for side in ("before", "after"):
        kernel, variant = sides[f"narrow, a stride: {side}"]
        write_bundle(tmp_path / f"{side}.dock", replace(contents, kernels=(replace(kernel, variants=(variant,)),)))
    slow, fast = tmp_path / "before.dock", tmp_path / "after.dock"
    (facts,) = forked.inspect(slow)["kernels"][0]["variants"]
    assert (facts["narrowest_load_bits"], facts["widest_load_bits"]) == (16, 128)
    assert [one["kind"] for one in facts["advice"]] == ["narrow"]
    assert re.search(rf"(?s)16-128b.*kernels\.py:{facts['advice'][0]['line']}", forked.drydock("inspect", slow).stdout)
    assert "advice:" not in forked.drydock("inspect", fast).stdout
    checked = forked.drydock("diff", fast, slow, "--check", status=1)
    assert "128b -> 16-128b" in checked.stdout and "new advice" in checked.stderr


def test_moved_lines_and_other_figures_are_no_new_advice(built, sides, tmp_path):
    text = PAIRS.with_name("kernels.py").read_text()
    harness.write(
        tmp_path / "kernels.py", "# A new line.\n" + text.replace("BK: tl.constexpr = 32", "BK: tl.constexpr = 64")
    )
    script = harness.write(tmp_path / "pairs.py", PAIRS.read_text())
    old, new = (
        one["narrow, a stride: before"]
        for one in (sides, sides_in(built(script, "--target", "sm_90", *EXACT, "--", ON_AMD[0])))
    )
    ours, theirs = (next(one for one in advice_of(*side) if one.kind == "narrow") for side in (old, new))
    assert ours.origin != theirs.origin and ours.cost != theirs.cost
    assert all(one.kind != "narrow" for changes in advice_changes(old, new) for one in changes)


def test_a_warning_that_an_older_bundle_did_not_keep_is_not_new(sides):
    kernel, variant = sides["ptxas: before"]
    older = replace(variant, stages={**variant.stages, "json": b"{}"})
    old = replace(kernel, variants=(older,)), older
    assert not advice_of(*old) and advice_changes(old, (kernel, variant)) == ([], [])


def test_a_stripped_bundle_still_shows_spills_but_not_arrays(built, sides):
    def stripped(kernel, variant):
        return replace(kernel, variants=(bare := replace(variant, stages={}),)), bare

    whole = sides["spill, in a loop: before"]
    (advice,) = advice_of(*stripped(*whole))
    assert advice.text in [one.text for one in advice_of(*whole)] and advice.facts["line"]
    assert advice_changes(stripped(*sides["pipelining: after"]), sides["pipelining: before"]) == ([], [])
    sines = kernel_in(built(CAUSES, *EXACT), "sines")
    assert sines.variants[0].spill_bytes and not advice_of(*stripped(sines, sines.variants[0]))


@pytest.mark.parametrize("target", ["sm_80", "sm_90", pytest.param("sm_120", marks=pytest.mark.matrix)])
def test_local_accesses_and_their_loops_agree_with_nvdisasm(built, target):
    flags = EXACT if target == "sm_90" else ("--target", target, *EXACT, "--", "spill, a register limit")
    cubin = sides_in(built(PAIRS, *flags))["spill, a register limit: before"][1].binary.read()
    (text,) = disassemble([cubin])
    labels = {label: int(at, 16) for label, at in re.findall(r"(\.L_x_\d+):\n(?:\t//.*\n)? +/\*(\w+)", text)}
    branches = re.findall(r"/\*(\w+)\*/.* BRA.*`\((.*)\)", text)
    ((start, end),) = [(labels[label], int(at, 16)) for at, label in branches if labels[label] < int(at, 16)]
    accesses = [(int(at, 16), name == "STL") for at, name in re.findall(r"/\*(\w+)\*/.* (STL|LDL)\b", text)]
    expected = [(at, is_store, start <= at <= end) for at, is_store in accesses]
    assert {in_loop for *_, in_loop in expected} == {True, False}
    assert [(one.address, one.is_store, one.in_loop) for one in local_accesses(cubin)] == expected


def test_damaged_stages_raise_nothing(sides):
    choose = random.Random(0)

    def damaged(content):
        words = content.split(b" ")
        for _ in range(choose.choice([1, 10, 100])):
            words[choose.randrange(len(words))] = choose.choice([b"", b"}\n", b"{\n", *choose.choices(words, k=5)])
        return b" ".join(words)

    for kernel, variant in (side for case, side in sides.items() if case.endswith("before") for _ in range(5)):
        stages = {name: damaged(content) for name, content in variant.stages.items()}
        binary = Blob.of(damaged(variant.binary.read())) if choose.random() < 0.2 else variant.binary
        lines = advice_lines(replace(kernel, variants=(replace(variant, stages=stages, binary=binary),)))
        assert all(line.startswith("advice: ") for line in lines)
