"""Copying, searching, the history, the layout and comparing, by mouse and by keyboard."""

import contextlib
import re
from dataclasses import replace

import pytest
from integration.views.explorer.pages import always_in_both, wait_until
from playwright.sync_api import expect
from support import forked, harness
from support.views import rewritten

pytestmark = pytest.mark.browser

FAR = "\n".join(f"    # {number}" for number in range(70))
SCRIPT = f"""
import triton
import triton.language as tl
from recording.arrays import ExchangeArray


@triton.jit
def rooted(value):
    return tl.exp2(value)


@triton.jit
def scale(x, N, BN: tl.constexpr):
{FAR}
    at = tl.program_id(0) * BN + tl.arange(0, BN)
    value = tl.load(
        x + at,
        mask=at < N,
    )
    tl.store(x + at, rooted(value) * tl.load(x + at + N), at < N)


x = ExchangeArray(8192)
scale[(1,)](x, 4096, BN=4096)
scale[(1,)](x, 4096, BN=256, num_warps=8)
"""
MIXED = """
import triton
import triton.language as tl
from recording.arrays import ExchangeArray


@triton.jit
def cleared(x):
    tl.store(x + tl.arange(0, 1024), 0.0)


@triton.jit
def strided(x):
    tl.store(x + 8 * tl.arange(0, 1024), 0.0)


cleared[(1,)](ExchangeArray(8192))
strided[(1,)](ExchangeArray(8192))
"""
EXACT, SMALL, GENERAL = (
    "BN=4096 num_warps=4 x=*fp32:16 N=i32:16",
    "BN=256 num_warps=8 x=*fp32:16 N=i32:16",
    "BN=4096 num_warps=4 x=*fp32 N=i32",
)


def demanding(kernel):
    """The first variant gets what only large kernels have: scratch, much shared memory, and 12.5% occupancy."""
    first, *others = kernel.variants
    contract = replace(
        first.contract, shared=100_000 * first.contract.threads // 128, scratch_per_program=384, scratch_alignment=128
    )
    return replace(kernel, variants=(replace(first, contract=contract), *others))


@pytest.fixture(scope="session")
def scale(shared_folder, built):
    with harness.locked(folder := shared_folder / "handling"):
        if not (bundle := folder / "scale.dock").exists():
            rewritten(built(harness.write(folder / "scale.py", SCRIPT)), bundle, demanding)
            harness.drydock("explore", bundle, cwd=folder)
    return bundle


@pytest.fixture
def page(visit, scale):
    return visit(scale.with_suffix(".html").as_uri())


def choose_variant(page, label):
    page.tap(".variant", re.compile(f"{re.escape(label)}$"))
    return int(re.search(r"variant (\d+)", page.text("#kernel"))[1])


def text_of(path):
    with contextlib.suppress(FileNotFoundError):  # a browser renames the file once it is whole
        return path.read_text()


def addresses(text):
    return [int(found, 16) for found in re.findall(r"^\s*/\*(\w+)\*/", text, re.MULTILINE)]


@always_in_both
def test_all_that_is_selected_is_copied_and_a_stage_is_saved_whole(page, scale, downloads):
    page.follow("panes=python+sass")
    number = choose_variant(page, GENERAL)
    whole = forked.drydock("show", scale, "--variant", number, "--stage", "sass").stdout
    box, mouse = page.tab.locator("#pane-sass .view").bounding_box(), page.tab.mouse
    mouse.move(box["x"] + 100, box["y"] + 30)
    mouse.down()
    mouse.move(box["x"] + 120, box["y"] + box["height"] + 15, steps=3)
    page.tab.wait_for_function("() => document.querySelector('#pane-sass .view').scrollTop > 120 * 19")
    mouse.up()
    dragged = addresses(page.copied())
    assert len(dragged) > 120 and dragged == addresses(whole)[: len(dragged)]

    page.press("Control+a")
    assert addresses(page.copied()) == addresses(whole)
    page.press("Home", "j", "Shift+ArrowDown", "Shift+ArrowDown")
    assert addresses(page.copied()) == [0, 16, 32]

    # Playwright gets no event for a download in Firefox, so the folder is read.
    for saving in (lambda: page.press("s"), lambda: page.tap("#pane-sass .tools button", "Save")):
        earlier = set(downloads.iterdir())
        saving()
        wait_until(lambda earlier=earlier: whole in map(text_of, set(downloads.iterdir()) - earlier))


def test_a_reload_keeps_the_search_the_match_and_the_pass_and_back_goes_back(page):
    page.follow("panes=python+sass")
    choose_variant(page, GENERAL)
    page.type("/", "LDG")
    for _ in range(40):
        page.tab.keyboard.press("Enter")

    def view():
        return (
            page.tab.input_value("#search"),
            page.text("#found"),
            page.text("#pane-sass .cursor"),
            page.top_line("sass"),
        )

    before = view()
    assert before[1] == "40 of 64"
    page.reload()
    assert view() == before
    page.press("n")
    assert page.text("#found") == "41 of 64"

    page.tap("#toggles button", "passes")
    page.tab.locator(".pass").nth(28).click()
    page.reload()
    assert page.text("#pane-passes .diff h2").startswith("29. ")
    page.back()
    assert page.text("#pane-passes .diff h2").startswith("1. ")
    page.back()
    assert page.tab.locator("#pane-passes").is_hidden() and page.text("#found") == "41 of 64"
    page.back()
    assert view() == before


def test_search_covers_the_contract_the_passes_and_addresses(page):
    page.follow("panes=contract+sass")
    page.type("/", "scratch")
    page.press("Enter", "Enter")
    assert re.fullmatch(r"2 of \d", page.text("#found"))
    expect(page.tab.locator("#pane-contract .cursor mark").first).to_be_in_viewport()
    for address in ("0250", "0x250", "/*0250*/"):
        page.type("/", address)
        page.press("Shift+Enter")
        assert page.text("#pane-sass .cursor .gutter mark") == "0250"

    page.follow("panes=passes")
    page.type("/", "pipeline")
    named = [name for name in page.texts(".pass .name") if "pipeline" in name]
    assert named and page.texts(".pass.has-match .name") == named
    page.press("Enter")
    assert named[0] in page.text("#pane-passes .diff h2") and page.text("#found") == f"1 of {len(named)}"
    page.type("/", "#blocked")
    assert "convert-triton-to-tritongpu" in page.texts(".pass.has-match .name")


def test_a_far_helper_comes_into_view_and_a_long_statement_is_one(page):
    page.follow("panes=python+ptx")
    page.press("End")
    for line in ("value = tl.load(", "    )"):
        page.click("python", re.compile(f"^ *{re.escape(line)}$"))
        assert page.lit("python") == ["value = tl.load(", "x + at,", "mask=at < N,", ")"]
        assert page.text("#pane-ptx .detail").count(" of ") == 1
    page.type("/", "ld.global")
    page.press("Enter")
    assert "x + at," in page.lit("python") or "mask=at < N," in page.lit("python")

    page.type("/", "ex2")
    page.press("Enter", "Enter")
    expect(page.rows("python", ".lit").filter(has_text="tl.exp2")).to_be_in_viewport()
    page.tap("#trail button:last-child")
    expect(page.rows("python", ".lit").filter(has_text="rooted(value) *")).to_be_in_viewport()


@always_in_both
def test_many_panes_are_all_in_view_and_keys_go_to_the_focused_one(page):
    page.press("p", "c")
    names = ["python", "ttgir", "ptx", "passes", "contract"]
    for name in names:
        expect(page.tab.locator(f"#pane-{name}")).to_be_in_viewport(ratio=0.99)
    is_whole = "names => names.every(name => name.scrollWidth <= name.clientWidth + 1)"
    assert page.tab.locator(".pass .name, .kernel .name, .diff h2").evaluate_all(is_whole)
    page.tap(".pass", "convert-triton-to-tritongpu")
    marked = "rows => rows.map(row => [...row.querySelectorAll('.change')].map(part => part.textContent).join(''))"
    assert ", #blocked" in page.tab.locator("#pane-passes .added", has_text="tt.make_range").evaluate_all(marked)

    python = page.top_line("python")
    page.tap("#pane-contract .declaration")
    page.press("End")
    expect(page.tab.locator("#pane-contract .line").last).to_be_in_viewport()
    assert page.top_line("python") == python and not page.lit("python")
    page.press("z")
    assert page.tab.locator(".pane:visible").count() == 1
    page.press("z", "c")
    assert page.focused_pane() in (*names[:-1], "advice")
    page.tap("#pane-ptx .tools button", "×")  # noqa: RUF001
    assert page.tab.locator("#pane-ptx").is_hidden() and page.focused_pane()
    page.follow("panes=python")
    page.press("j", "1")
    assert page.tab.evaluate("document.activeElement.parentElement.id") == "toggles"


def test_the_list_says_what_differs_and_its_filter_is_exact(page):
    labels = page.texts(".variant .label")
    assert len(set(labels)) == 6 and {EXACT, SMALL, GENERAL} < set(labels)
    for terms, count in (("num_warps=8", 3), ("num_warps=4", 3), ("N=256", 0), ("BN=25", 0), ("BN=256 N=i32", 2)):
        page.type("v", terms)
        assert page.tab.locator(".variant").count() == count, terms


def test_the_contract_says_how_to_launch_and_agrees_with_inspect(page, scale):
    page.press("c")
    contract = page.text("#pane-contract")
    assert "384 bytes times the programs, aligned to 128" in contract
    assert "profile_scratchscratch, 8 BPass a null pointer" in contract
    assert re.search(r"must opt in .*MAX_DYNAMIC_SHARED_SIZE_BYTES, \d+\)", contract)
    assert "*fp32:16The address must be a multiple of 16 bytes." in contract and "exactThe JIT's own code" in contract
    facts = forked.inspect(scale)["kernels"][0]["variants"][0]
    assert facts["occupancy"] == 0.125 and f"fit with at most {facts['occupancy_next']['shared']} bytes" in contract
    (listed,) = re.findall(r"^0 .* (\d+%)", forked.drydock("inspect", scale).stdout, re.MULTILINE)
    assert page.texts("#figures dd")[-1] == listed and f"occupancy{listed}" in contract
    page.press("]")
    assert "must opt in" not in page.text("#pane-contract") and "uses no scratch" in page.text("#pane-contract")


def test_a_link_to_what_is_gone_says_so(page):
    number = choose_variant(page, GENERAL)
    link = page.tab.evaluate("location.hash")
    page.follow(link.replace(f"variant={number}", "variant=1"))  # as if variants had been added before it
    assert f"variant {number}" in page.text("#kernel") and page.tab.locator("#notice").is_hidden()
    for fragment, message in (
        ("kernel=other&variant=2&line=other.py:3", "This page has no kernel other. This is scale."),
        ("kernel=scale&variant=9", "Variant 9 of scale is gone. This is variant 0."),
        ("kernel=scale&variant=2&is=000000", "Variant 2 of scale now takes other calls"),
        ("function=mlp&by=toString&at=sass:x", "This page has no function mlp."),
    ):
        page.follow(fragment)
        assert message in page.text("#notice")
    page.press("]")
    assert page.tab.locator("#notice").is_hidden()


def test_the_table_sorts_and_any_two_variants_go_side_by_side(page, scale):
    variants = forked.inspect(scale)["kernels"][0]["variants"]
    exact, general = (choose_variant(page, label) for label in (EXACT, GENERAL))

    def column(key):
        return [variants[int(number)][key] for number in page.texts(".grid tbody .link")]

    page.tap(".compare")
    page.tap(".grid th button", "regs")
    assert column("registers") == sorted(variant["registers"] for variant in variants)
    page.press("Enter")
    assert column("registers") == sorted((variant["registers"] for variant in variants), reverse=True)
    page.tap(f"[aria-label='Variant {general} as B']")
    page.tap(f"[aria-label='Variant {exact} as A']")
    page.press("Enter")
    page.tap("#toggles button", "ptx")
    differences = page.text("#pane-differences")
    assert "x*fp32:16*fp32" in differences and "BN" not in differences and "have x aligned" in differences

    page.type("/", "ld.global")
    page.press("Enter")
    assert ".v4" in page.text("#pane-a .cursor")
    row = page.tab.locator("#pane-a .cursor").get_attribute("data-row")
    expect(page.tab.locator(f"#pane-b [data-row='{row}']")).to_be_in_viewport()
    page.reload()
    assert f"variant {general}" in page.text("#pane-b h2") and ".v4" in page.text("#pane-a .cursor")
    page.press("Escape", "l", "Control+a")
    assert page.copied().count("ld.global") == 64

    page.press("x")
    page.tab.focus("[name=B]:checked")
    page.press("ArrowDown", "Enter")
    assert f"variant {general}" not in page.text("#pane-b h2")


def test_advice_is_listed_and_marked_at_its_line(page, scale):
    advice = forked.inspect(scale)["kernels"][0]["variants"][choose_variant(page, GENERAL)]["advice"]
    assert page.texts(".advice p") == [one["text"].replace("`", "") for one in advice]
    page.tap(".advice .link")
    line = next(one["line"] for one in advice if one["line"])
    marked = page.tab.locator("#pane-python .advised.lit .gutter", has_text=str(line))
    expect(marked).to_be_in_viewport()
    page.press("a")
    assert page.tab.locator("#pane-advice").is_hidden()


def test_the_list_flags_slow_kernels_and_not_the_usual_losses_of_fallbacks(visit, built, tmp_path):
    def spilling(kernel):
        variants = (replace(one, spill_bytes=4 * (kernel.name == "strided")) for one in kernel.variants[1:])
        return replace(kernel, variants=(kernel.variants[0], *variants))

    bundle = built(harness.write(tmp_path / "mixed.py", MIXED))
    forked.drydock("explore", bundle, "--no-passes", cwd=tmp_path)
    page = visit((tmp_path / bundle.with_suffix(".html").name).as_uri())
    page.tap(".variant", "general")
    assert "this fallback" in page.text("#pane-advice") and not page.texts(".variant .flag")
    assert page.texts(".kernel:has(.flag)") == ["stridedadvice2"]

    rewritten(bundle, tmp_path / "spilling.dock", spilling)
    forked.drydock("explore", "spilling.dock", "--no-passes", cwd=tmp_path)
    page = visit(f"{(tmp_path / 'spilling.html').as_uri()}#kernel=strided&variant=1")
    assert "uncoalesced" in page.text("#pane-advice") and "spills 4 bytes" in page.text("#warnings")
