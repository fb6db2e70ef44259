"""Sample kernels, and the explorer as a user handles it."""

import time

import pytest
from playwright.sync_api import expect

# For a test whose cost is in its builds, and whose page does nothing that another test does not try in both.
in_one_browser = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
# For what browsers differ in most: the clipboard, downloads, focus and layout. Other tests leave Firefox to the matrix.
always_in_both = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

MARKUP = "</script><!--<script><img src=x onerror=alert(1)> $script &lt;"

SCALING = """
import triton
import triton.language as tl


@triton.jit
def halved(value):
    root = tl.sqrt_rn(value)
    return root * 0.5
"""

KERNELS = f'''
import triton
import triton.language as tl
from recording.arrays import ExchangeArray
from scaling import halved


@triton.jit
def blend(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    first = tl.load(x + i)
    second = halved(first)
    tl.store(out + i, second)


@triton.jit
def marked(x, TEXT: tl.constexpr, BIG: tl.constexpr):
    """{MARKUP}
    if this were code, it would have keywords
    """
    tl.store(x, 1.0)  # \u202e is no reason to turn the line around


x = ExchangeArray(1024)
blend[(1,)](x, x, BLOCK=128)
blend[(1,)](x, x, BLOCK=1024, num_warps=2)
marked[(1,)](x, {MARKUP!r}, 2**63 - 1)
'''


_NAVIGATED = "fragment => new Promise(done => (addEventListener('popstate', () => done(), {once: true}), %s))"
_FIELD = """() => {
    const field = document.body.appendChild(document.createElement("textarea"));
    field.earlier = document.activeElement;
    field.focus();
    return field;
}"""
_TOP_LINE = """view => [...view.querySelectorAll(".code")]
    .map(code => [code.textContent, Math.round(code.getBoundingClientRect().top - view.getBoundingClientRect().top)])
    .find(([text, top]) => top >= 0 && text.trim())"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Page:
    def __init__(self, tab, address):
        self.tab = tab
        self.errors = []
        self.requests = []
        tab.on("pageerror", lambda error: self.errors.append(error.stack))
        tab.on(
            "console",
            lambda said: "violates the following" in said.text and self.errors.append(said.text),
        )
        tab.on("request", lambda request: self.requests.append(request.url))
        tab.goto(address)
        self.settle()

    def settle(self):
        expect(self.tab.locator("body")).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
            self.settle()

    def rows(self, pane, kind=""):
        return self.tab.locator(f"#pane-{pane} .row{kind} .code")

    def lit(self, pane, kind=".lit"):
        """The lit lines among those drawn, which are the ones in view and a few beyond."""
        return [line.strip() for line in self.rows(pane, kind).all_text_contents()]

    def click(self, pane, text):
        self.rows(pane).filter(has_text=text).first.click(position={"x": 5, "y": 5})

    def text(self, selector):
        return self.tab.locator(selector).text_content()

    def texts(self, selector):
        return self.tab.locator(selector).all_text_contents()

    def tap(self, selector, text=None):
        self.tab.locator(selector, has_text=text).first.click()
        self.settle()

    def type(self, key, text):
        """In the field that the key goes to, in place of what is there."""
        self.tab.locator("input:focus").evaluate_all("fields => fields.forEach(field => field.blur())")
        self.press(key, "Backspace")
        self.tab.keyboard.type(text)
        self.settle()

    def follow(self, fragment):
        self.tab.evaluate(_NAVIGATED % "location.hash = fragment", fragment)
        self.settle()

    def back(self):
        self.tab.evaluate(_NAVIGATED % "history.back()")
        self.settle()

    def reload(self):
        self.tab.wait_for_function("() => !address.waiting")
        self.tab.reload()
        self.settle()

    def copied(self):
        """What Ctrl-C puts on the clipboard, as pasting it elsewhere shows."""
        self.press("Control+c")
        field = self.tab.evaluate_handle(_FIELD)
        self.tab.keyboard.press("Control+v")
        return field.evaluate("field => (field.remove(), field.earlier.focus(), field.value)")

    def focused_pane(self):
        return self.tab.evaluate("document.activeElement.closest('.pane')?.id.slice(5)")

    def top_line(self, pane):
        """The first line in view that has text, and how far it is from the top."""
        return self.tab.locator(f"#pane-{pane} .view").first.evaluate(_TOP_LINE)
