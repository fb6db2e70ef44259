"""Fills in the templates."""

import jinja2

from drydock.export import c_text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PrefixLoader(
        {host: jinja2.PackageLoader(f"drydock.export.{host}") for host in ("c", "go", "python", "rust", "tvm_ffi")}
    ),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(comment=c_text.comment, c_string=c_text.string)
_TEMPLATES.globals.update(wrapped=c_text.wrapped)


def render(template: str, **values: object) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode()
