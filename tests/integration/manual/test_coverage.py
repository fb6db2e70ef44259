"""Each block of the manual is run by a test, or is listed here with the reason."""

import importlib
from pathlib import Path

import pytest
from integration.manual.blocks import PAGES, Example, blocks
from integration.manual.reader import followed_blocks
from integration.manual.shell import LINES_LEFT_OUT

NOT_RUN = {
    Example("README", "make demo"): "sets up an environment and runs this suite, which takes minutes",
    Example("architecture", "wrapper --trace"): "a diagram",
    Example("cache", "dask scheduler"): "needs a cluster; tests/integration/jobs starts one",
    Example("install", "--wheel"): "tests/integration/install installs each form",
    Example("install", "./runtime"): "tests/integration/install installs each form",
    Example("suites", "not slow"): "needs a GPU; tests/integration/builder builds a suite",
    Example("suites", "--keep-partial"): "needs a suite that fails; tests/integration/builder has one",
    Example("tutorial", "make demo"): "sets up an environment, which downloads torch",
    Example("workers", "vllm serve"): "needs a GPU and a model; tests/releases has the engines' loaders",
}
PAGES_NOT_RUN = {"performance": "benchmarks, which need a GPU or minutes"}
PAGES_FOLLOWED = ("README", "tutorial")  # by test_readme.py and test_tutorial.py


def examples_that_tests_take():
    for path in Path(__file__).parent.glob("test_*.py"):
        for test in vars(importlib.import_module(f"integration.manual.{path.stem}")).values():
            for mark in getattr(test, "pytestmark", ()):
                for case in mark.args[1] if mark.name == "parametrize" else ():
                    yield from (value for value in getattr(case, "values", [case]) if isinstance(value, Example))


@pytest.mark.parametrize("page", sorted(PAGES.keys() - PAGES_NOT_RUN.keys()))
def test_each_block_is_run_or_listed(page):
    run = {example.text for example in examples_that_tests_take() if example.page == page}
    run |= {block.content for block in followed_blocks(page) if page in PAGES_FOLLOWED}
    listed = {example.text for example in NOT_RUN if example.page == page}
    assert not run & listed
    assert [block for block in blocks(page) if block not in run | listed] == []


def test_nothing_that_is_listed_has_gone():
    assert {example.page for example in NOT_RUN} | PAGES_NOT_RUN.keys() <= PAGES.keys()
    everything = "".join(block for page in PAGES for block in blocks(page))
    assert [words for words in LINES_LEFT_OUT if words not in everything] == []
