import functools
import shutil

import pytest
from integration.views.explorer.pages import KERNELS, SCALING, Page
from playwright.sync_api import expect, sync_playwright
from support import harness

PATIENCE = 120_000  # a limit for a hang on a busy machine, not a measure of speed
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def launched(downloads):
    """`launched(name)` is the one process of that browser. Firefox is the system's own, driven by WebDriver BiDi."""

    @functools.cache
    def launch(name):
        program = next(filter(None, map(shutil.which, (name, f"{name}-browser", f"{name}-esr"))), None)
        assert program, f"The explorer's tests need {name} on PATH. Run .ci/system-tools."
        own = {"channel": "moz-firefox"} if name == "firefox" else {"args": ["--disable-gpu", "--disable-quic"]}
        return playwright[name].launch(executable_path=program, downloads_path=downloads, **own)

    with sync_playwright() as playwright:
        yield launch


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.matrix)])
def browser(request, launched):
    return launched(request.param)


@pytest.fixture
def visit(browser):
    """`visit(address)` is the page there. Any error in its script, or any breach of its policy, fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(PATIENCE)
    pages = []

    def opened(address):
        pages.append(Page(context.new_page(), address))
        return pages[-1]

    yield opened
    errors = [error for page in pages for error in page.errors]
    context.close()
    assert errors == []


@pytest.fixture(scope="session")
def bundle(shared_folder, built):
    with harness.locked(shared_folder / "explorer"):
        if not (script := shared_folder / "explorer" / "kernels.py").exists():
            harness.write(script.with_name("scaling.py"), SCALING)
            harness.write(script, KERNELS)
    return built(script, "--exact-only")


@pytest.fixture(scope="session")
def page_file(bundle):
    path = bundle.with_suffix(".html")
    with harness.locked(path):
        if not path.exists():
            harness.drydock("explore", bundle, "-o", path)
    return path


@pytest.fixture
def page(visit, page_file):
    return visit(page_file.as_uri())
