import dataclasses
import re

import pytest
from integration.views.explorer.pages import MARKUP, in_one_browser
from playwright.sync_api import expect
from support import harness

from drydock.bundle import read_bundle, write_bundle

pytestmark = pytest.mark.browser


def test_a_source_line_lights_its_lines_in_every_stage(page):
    page.press("2", "3", "5", "7")
    page.click("python", "tl.store(out + i")
    stores = {"source": "tt.store", "ttir": "tt.store", "ttgir": "tt.store", "llir": "st.global", "ptx": "st.global"}
    for pane, store in (stores | {"sass": "STG"}).items():
        assert any(store in line for line in page.lit(pane)), pane
        assert not any(re.search(r"tt\.load|ld\.global|LDG", line) for line in page.lit(pane)), pane


def test_lines_light_up_across_inlined_files(page):
    page.click("python", "second = halved(first)")
    assert page.lit("python", ".related") == ["root = tl.sqrt_rn(value)", "return root * 0.5"]
    assert any("sqrt.rn" in line for line in page.lit("ptx"))

    page.click("ptx", "sqrt.rn")
    assert page.lit("python") == ["second = halved(first)", "root = tl.sqrt_rn(value)"]
    assert page.tab.locator("#trail > *").all_text_contents() == ["scaling.py:7", "inlined at", "kernels.py:11"]

    page.click("python", "return root * 0.5")
    assert any("arith.mulf" in line for line in page.lit("ttgir"))
    assert not any("sqrt" in line for line in page.lit("ttgir"))


def test_the_picker_shows_each_variants_own_contract_and_code(page, bundle):
    page.press("c")
    blend, _ = harness.inspect(bundle)["kernels"]
    for number, variant in enumerate(blend["variants"]):
        page.tab.locator(".variant").nth(number).click()
        page.settle()
        figures = page.tab.locator("#figures dd").all_text_contents()
        assert figures[:2] == [str(variant["threads"]), str(variant["registers"])]
        assert figures[-1] == f"{variant['occupancy']:.0%}"
        assert f"tensor<{variant['constants']['BLOCK']}x" in page.text("#pane-ttgir")
        assert all(f"{p['name']}{p['type']}, {p['size']} B" in page.text("#pane-contract") for p in variant["params"])

    page.press("v")
    page.tab.keyboard.type("blend block=128")
    page.press("Enter")
    assert page.tab.locator(".variant .label").all_text_contents() == ["BLOCK=128 num_warps=4"]
    assert "BLOCK=128" in page.text("#terms")


def test_the_timeline_shows_what_a_pass_changed(page):
    page.press("p")
    assert page.text("#pane-passes .body h2") == "1. inline"
    page.tab.locator(".pass", has_text="convert-triton-to-tritongpu").click()
    page.click("python", "first = tl.load")
    removed, added = page.lit("passes", ".removed.lit"), page.lit("passes", ".added.lit")
    assert any("tt.load" in line and "#blocked" not in line for line in removed)
    assert any("tt.load" in line and "#blocked" in line for line in added)
    assert not any("tt.store" in line for line in removed + added)

    page.press(".")
    assert "tritongpu-coalesce" in page.text("#pane-passes .body h2")


def test_search_marks_text_and_steps_through_the_panes(page):
    page.press("/")
    page.tab.keyboard.type("sqrt")
    assert page.text("#found") == "3 lines"
    for pane in ("python", "ttgir", "ptx", "python"):
        page.press("Enter")
        assert page.tab.locator(f"#pane-{pane} .cursor mark").first.text_content() == "sqrt"

    page.tab.fill("#search", "(x + i)")
    assert page.text("#found") == "1 line"
    page.press("Escape", "Escape")
    assert page.tab.locator("mark").count() == 0


def test_the_keyboard_reaches_lines_panes_variants_and_kernels(page):
    page.press("Home", *["j"] * 10, "ArrowUp")
    assert page.lit("python") == ["first = tl.load(x + i)"]
    page.press("l", "l", "n", "ArrowDown", "ArrowDown", "ArrowDown")
    assert page.tab.locator("#pane-ttgir .cursor").count() == 1

    page.press("]")
    assert "variant 1" in page.text("#kernel")
    page.press("}")
    assert page.text("#kernel").startswith("marked")
    assert "loc(" not in page.text("#pane-ttgir")
    page.press("d")
    assert "loc(" in page.text("#pane-ttgir")
    page.press("?")
    assert page.tab.locator("#help").is_visible()


def test_a_reload_keeps_the_view(page):
    page.press("]", "c")
    page.click("python", "first = tl.load")
    page.reload()
    assert "variant 1" in page.text("#kernel")
    assert page.lit("python") == ["first = tl.load(x + i)"]
    assert page.tab.locator("#pane-contract").is_visible()


@in_one_browser
def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        colour = page.tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) < 200

    assert not is_dark()
    page.tab.emulate_media(color_scheme="dark")
    assert is_dark()
    page.press("t")
    assert not is_dark()


def test_markup_stays_text_and_nothing_is_requested(page, page_file):
    page.press("}", "c", "p")
    assert f'"""{MARKUP}' in page.lit("python", "")
    assert page.text(".doc").startswith(MARKUP)
    assert MARKUP in page.text("#terms")
    assert str(2**63 - 1) in page.text("#pane-contract")
    assert r"# \u202e is no reason" in page.text("#pane-python")
    assert page.tab.locator("#pane-python .string", has_text="if this were code, it would have keywords").count() == 1
    assert page.tab.locator("img").count() == 0
    assert set(page.requests) <= {page_file.as_uri()}  # Firefox does not report a file


def test_a_very_long_stage_draws_only_what_is_in_view(bundle, tmp_path, visit):
    contents = read_bundle(bundle)
    kernel = contents.kernels[0]
    stages = dict(kernel.variants[0].stages)
    stages["ptx"] = b"\tret;\n" * 50_000 + stages["ptx"]
    variant = dataclasses.replace(kernel.variants[0], stages=stages, tier=MARKUP)
    kernel = dataclasses.replace(kernel, name=MARKUP, variants=(variant,))
    write_bundle(tmp_path / "<b>.dock", dataclasses.replace(contents, kernels=(kernel,)))
    harness.drydock("explore", "<b>.dock", "--no-passes", cwd=tmp_path)

    page = visit((tmp_path / "<b>.html").as_uri())
    page.click("python", "tl.store(out + i")
    expect(page.rows("ptx", ".lit").filter(has_text="st.global").first).to_be_in_viewport()
    assert page.rows("ptx").count() < 100
    assert page.tab.title() == f"{MARKUP} · <b>.dock · Drydock"


@in_one_browser
def test_a_stripped_bundle_shows_what_its_binaries_give(bundle, tmp_path, visit):
    write_bundle(tmp_path / "stripped.dock", read_bundle(bundle), strip=True)
    harness.drydock("explore", "stripped.dock", cwd=tmp_path)
    page = visit(f"{(tmp_path / 'stripped.html').as_uri()}#panes=sass+passes")
    assert "LDG" in page.text("#pane-sass")
    assert "no compiler input" in page.text("#pane-passes")


@in_one_browser
def test_a_script_is_explored_for_amd(tmp_path, visit):
    flags = ("--target", "gfx942", "--exact-only", "--no-passes")
    harness.drydock("explore", harness.SCRIPTS / "vector_add.py", *flags, "-o", tmp_path / "add.html")
    page = visit((tmp_path / "add.html").as_uri())
    page.click("python", "tl.store(out + i")
    assert any("_load_" in line for line in page.lit("amdgcn"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "there is no script or bundle absent.py"),
        (["BUNDLE", "--target", "sm_80"], "is built already"),
        (["BUNDLE", "-o", "other.dock"], "would overwrite a script or a bundle. Name an .html file"),
        ([harness.SCRIPTS / "vector_add.py", "--watch", "--target", "sm_1"], "unknown target"),
    ],
)
def test_a_wrong_call_is_explained(bundle, tmp_path, arguments, message):
    arguments = [bundle if argument == "BUNDLE" else argument for argument in arguments]
    assert message in harness.drydock("explore", *arguments, cwd=tmp_path, status=2).stderr
