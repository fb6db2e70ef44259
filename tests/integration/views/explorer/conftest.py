import functools

import pytest
from integration.views.explorer.pages import KERNELS, SCALING, Page
from playwright.sync_api import expect, sync_playwright
from support import harness
from support.browsers import launch_browser

PATIENCE = 120_000  # a limit for a hang on a busy machine, not a measure of speed
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def launched(downloads):
    """`launched(name)` is the one process of that browser."""
    with sync_playwright() as playwright:
        yield functools.cache(functools.partial(launch_browser, playwright, downloads_path=downloads))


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
