"""The manual as a site: its links into the repository, its search, and what it loads."""

import functools
import http.server
import shutil
import sys
import threading

import pytest
from support import harness
from support.browsers import launch_browser


def build(config, folder, status=0):
    return harness.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-f", config, "-d", folder], status=status)


@pytest.mark.lengthy
def test_a_link_to_a_missing_file_or_heading_fails_the_build(tmp_path):
    settings = (harness.ROOT / "mkdocs.yml").read_text().partition("\nnav:")[0]
    harness.write(tmp_path / "mkdocs.yml", settings)
    harness.write(tmp_path / "docs/page.md", "[a](../gone.c) [b](../README.md#gone) [c](../here.c) `x[y](z)`")
    shutil.copy(harness.ROOT / "docs/repository_links.py", tmp_path / "docs")
    for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "here.c"):
        harness.write(tmp_path / name, "text")
    said = build(tmp_path / "mkdocs.yml", tmp_path / "site", status=1).stderr
    assert "../gone.c" in said and "index.md#gone" in said and said.count("WARNING -") == 2


@pytest.fixture
def site(tmp_path):
    build(harness.ROOT / "mkdocs.yml", tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.browser
def test_the_site_links_to_sources_searches_and_loads_only_itself(site):
    from playwright.sync_api import expect, sync_playwright

    elsewhere = []

    def keep_local(route):
        if route.request.url.startswith(site):
            route.continue_()
        else:
            elsewhere.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        page = launch_browser(playwright, "chromium").new_page()
        page.route("**", keep_local)
        page.goto(site)
        assert page.locator("article img").evaluate("image => image.naturalWidth") > 0
        page.get_by_role("link", name="examples/hello", exact=True).click()
        page.get_by_role("link", name="main.c").click()
        expect(page.locator("article")).to_contain_text("hello_square(")
        page.get_by_role("textbox", name="Search").press_sequentially("glossary")
        expect(page.locator(".md-search-result__link").first).to_contain_text("Glossary", timeout=30_000)
    assert elsewhere == []
