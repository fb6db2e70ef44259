"""Puts the template, the style, the scripts and the data into one file."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template

from drydock.builder.paths import holds_other_than
from drydock.bundle.writer import replace_file
from drydock.schema.errors import UsageError
from drydock.schema.kernel import Contents
from drydock.views.explorer.catalogue import Catalogue, PageData

_SCRIPTS = (
    *("base/dom", "base/store", "base/align", "base/syntax", "base/text_view", "base/code_view", "base/ranges"),
    *("panes/pane", "panes/code", "panes/passes", "panes/facts", "panes/variants", "panes/charts", "panes/plan"),
    *("picker", "app", "header", "edits", "address", "search", "controls"),
)
_PAGE_START = re.compile(
    rb'<!doctype html>\s.*"Content-Security-Policy" content="default-src .none.;.*<title>Drydock</title>', re.DOTALL
)


@dataclass(frozen=True)
class Status:
    building: bool = False
    error: str = ""
    warnings: Sequence[str] = ()


@functools.cache
def _assets() -> tuple[Template, str, str]:
    def read(name: str) -> str:
        return (resources.files(__package__) / "assets").joinpath(name).read_text(encoding="utf-8")

    return Template(read("page.html")), read("page.css"), "\n".join(read(f"{name}.js") for name in _SCRIPTS)


def _policy_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render(title: str, data: PageData, status: Status, version: str | None = None) -> bytes:
    """With a `version` the page asks its server for the next. Without one, its policy forbids every request."""
    template, style, script = _assets()
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_policy_hash(style)}; "
        f"script-src {_policy_hash(script)}" + ("; connect-src 'self'" if version else "")
    )
    index = {"title": title, "version": version, **vars(status), **data.index}
    return template.substitute(
        policy=policy,
        style=style,
        script=script,
        index=json.dumps(index, separators=(",", ":")).replace("<", "\\u003c"),
        parts="\n".join(f'<script type="text/plain" id="p{key}">{text}</script>' for key, text in data.packed.items()),
    ).encode()


def check_page(output: Path) -> None:
    if holds_other_than(output, _PAGE_START):
        raise UsageError(
            f"{output} is not a page that Drydock wrote, so it is kept. Remove it, or name another with -o."
        )


def save_page(output: Path, title: str, data: PageData) -> None:
    """The file is for sharing, so it has no errors or warnings, which may quote any line of the script."""
    page = render(title, data, Status())
    check_page(output)
    replace_file(output, [page])


def write_page(output: Path, title: str, contents: Contents, catalogue: Catalogue) -> None:
    for _ in catalogue.complete(contents):
        pass
    save_page(output, title, catalogue.page_data(contents))
