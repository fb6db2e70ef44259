"""The code blocks of the manual, read from the Markdown itself."""

import functools
from dataclasses import dataclass

import pytest
from markdown_it import MarkdownIt
from support.harness import ROOT

PAGES = {path.stem: path for path in sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))}


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse(PAGES[page].read_text())


def blocks(page):
    return [token.content for token in tokens(page) if token.type in ("fence", "code_block")]


def rows(page):
    """The cells of each row of the page's tables, less their heads."""
    found, in_body = [], False
    for token in tokens(page):
        in_body = {"tbody_open": True, "tbody_close": False}.get(token.type, in_body)
        if in_body and token.type == "tr_open":
            found.append([])
        elif in_body and token.type == "inline":
            found[-1].append(token.content)
    return found


@dataclass(frozen=True)
class Example:
    """The one block of a page that holds these words."""

    page: str
    words: str

    @property
    def text(self):
        found = [block for block in blocks(self.page) if self.words in block]
        assert len(found) == 1, f"{len(found)} blocks of {self.page}.md hold {self.words!r}"
        return found[0]


def runs(**examples):
    """Give a test these examples, each as a page and words, and so count them as run."""
    values = (Example(*place) for place in examples.values())
    return pytest.mark.parametrize(list(examples), [pytest.param(*values, id="as_written")])
