"""Copies the modules that launching and `install` need, so that they work under any package's name."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
_ROOT = b'''"""A private copy of Drydock's runtime."""

from .schema.errors import DrydockError

__all__ = ["DrydockError"]
'''


def _own_imports(source: bytes) -> list[ast.ImportFrom]:
    nodes = ast.walk(ast.parse(source))
    return [one for one in nodes if isinstance(one, ast.ImportFrom) and str(one.module).split(".")[0] == "drydock"]


def _files_of(node: ast.ImportFrom) -> Iterator[Path]:
    """Each name that it imports may be a module too."""
    module = Path(*str(node.module).split(".")[1:])
    for path in (module, *(module / alias.name for alias in node.names)):
        yield from (one for one in (Path(f"{path}.py"), path / "__init__.py") if (_PACKAGE / one).is_file())


def _relative(source: bytes, imports: list[ast.ImportFrom], depth: int) -> bytes:
    lines = source.splitlines(keepends=True)
    for node in imports:
        before, statement = lines[node.lineno - 1][: node.col_offset], lines[node.lineno - 1][node.col_offset :]
        lines[node.lineno - 1] = before + re.sub(rb"^from drydock\.?", b"from " + b"." * depth, statement)
    return b"".join(lines)


def python_modules() -> dict[str, bytes]:
    """By path in the copy. The extension imports some of `launch/` by name, so all of that is taken."""
    waiting = [Path("serve/install.py"), *(path.relative_to(_PACKAGE) for path in _PACKAGE.glob("launch/**/*.py"))]
    found = {Path("__init__.py"): _ROOT}
    while waiting:
        if (path := waiting.pop()) not in found:
            imports = _own_imports(source := (_PACKAGE / path).read_bytes())
            found[path] = _relative(source, imports, len(path.parts))
            waiting += [folder / "__init__.py" for folder in path.parents]
            waiting += [file for node in imports for file in _files_of(node)]
    return {path.as_posix(): found[path] for path in sorted(found)}
