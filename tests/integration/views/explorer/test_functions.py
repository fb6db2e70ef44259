"""A function in the page: its launches, its workspace, the user's lines, and where the time goes."""

from dataclasses import replace

import pytest
from integration.views.explorer.pages import MARKUP, in_one_browser
from support import forked, harness
from support.fuzz.seeds import STORED

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.function import Profile

pytestmark = pytest.mark.browser

TIMES = (2.0, 10.0, 12.0, 1.0, 25.0)


@pytest.fixture(scope="session")
def mlp(built, shared_folder):
    """The example, as if `tune` had timed it at 64 tokens."""

    def timed(region):
        ((least, most),) = region.bounds
        return replace(region, profiles=(Profile(MARKUP, (64,), (0,) * 5, TIMES),)) if least <= 64 <= most else region

    with harness.locked(path := shared_folder / "timed.dock"):
        if not path.exists():
            contents = read_bundle(built(harness.ROOT / "examples/mlp/mlp.py"))
            ((function, plan),) = ((one, one.plans[0]) for one in contents.functions)
            function = replace(function, plans=(replace(plan, regions=tuple(map(timed, plan.regions))),))
            write_bundle(path, replace(contents, functions=(function,)))
            forked.drydock("explore", path, "--no-passes", cwd=shared_folder)
    return path.with_suffix(".html")


def cells(page, column):
    return page.texts(f".list .{column}-cell")


def test_a_launch_leads_to_its_lines_and_to_the_variant_that_runs(visit, mlp):
    page = visit(mlp.as_uri())
    page.tap(".function", "mlp")
    page.tab.select_option("#pane-plan select", "tokens=1")
    page.settle()
    assert cells(page, "kernel") == ["normalise", "project", "project", "swiglu", "project"]
    assert cells(page, "tensors")[1:3] == ["gate", "up"]
    page.tab.locator(".list .line-cell").nth(1).click()
    page.settle()
    assert page.texts("#pane-launch pre")[1] == "gated = linear(normed, gate)"
    # The normed row and the gated one, of 512 and 1,408 halves. The next launch adds another of 1,408.
    assert "3.8 KiB in use here, 6.5 KiB at most" in page.texts(".caption")[1]
    page.tap(".target")
    assert page.text("#kernel").startswith("project") and "residual=None" in page.text("#terms")
    assert "rows=1 " in page.text("#terms")

    page.back()
    page.press("End")
    assert "residual=x" in page.texts("#pane-launch pre")[1]
    page.reload()
    page.press("Enter")
    assert "residual=*fp16:16" in page.text("#terms") and "rows=1 " in page.text("#terms")
    page.press("{", "{")
    assert page.text("#kernel").startswith("mlp")


def test_times_show_where_a_call_goes(visit, mlp):
    page = visit(f"{mlp.as_uri()}#function=mlp")
    assert page.tab.input_value("#pane-plan select") == "tokens=64" and MARKUP in page.texts(".caption")[0]
    assert cells(page, "time") == [f"{time} µs" for time in TIMES] and page.texts("#figures dd")[-1] == "50.0 µs"
    box = page.tab.locator("svg.launches").bounding_box()
    page.tab.mouse.click(box["x"] + 0.52 * box["width"], box["y"] + 5)  # the last launch is the second half
    page.settle()
    assert page.text("#pane-launch .detail") == "5 of 5"

    page.press("b")
    assert [cells(page, column)[0] for column in ("kernel", "launches", "share")] == ["project", "3", "94.0%"]
    page.tap("#toggles button", "By line")
    shares = dict(zip(cells(page, "statement"), cells(page, "share"), strict=True))
    assert (
        shares["return linear(gated, down, residual=x)"] == "50.0%"
        and shares["gated = linear(normed, gate)"] == "20.0%"
    )
    page.tab.locator(".frame .link").last.click()
    page.settle()
    assert page.text(".list .lit .statement-cell").startswith("return linear(")
    page.follow("function=mlp&sizes=tokens=3&launch=9")
    assert "does not show mlp at tokens=3" in page.text("#notice") and "no launch 9" in page.text("#notice")


@in_one_browser
def test_an_older_bundles_plans_have_their_launches_and_line_numbers(visit, tmp_path):
    forked.drydock("explore", STORED / "functions.dock", "--no-passes", cwd=tmp_path)
    page = visit((tmp_path / "functions.html").as_uri())
    for function in read_bundle(STORED / "functions.dock").functions:
        page.follow(f"function={function.name}")
        places = {launch.location.rpartition("/")[2] for plan in function.plans for launch in plan.launches}
        assert page.tab.locator("#pane-plan option").count() and set(cells(page, "line")) <= places
        assert page.tab.locator("#pane-plan .note").is_hidden()
