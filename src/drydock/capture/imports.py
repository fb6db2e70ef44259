"""Hooks into Python's import system."""

import contextlib
import functools
import runpy
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from drydock.capture.assert_rewrite import LAZY_ANNOTATIONS, compile_with_waivers, may_hold_check
from drydock.capture.files import executed_texts, is_user_code
from drydock.compiler.imports import after_import as after_import

# The path of each source that was imported, including files that never entered `sys.modules`.
loaded_sources: list[str] = []


@functools.cache
def rewrite_imported_asserts() -> None:
    """Compile each later module that may hold a check from its source, bypassing `__pycache__` both ways."""
    get_stock_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = loader.get_filename(fullname)
        loaded_sources.append(path)
        # A subclass may compile in its own way.
        if type(loader).source_to_code is SourceFileLoader.source_to_code and is_user_code(path):
            source = loader.get_data(path)
            if may_hold_check(source, path):
                return compile_with_waivers(source, path)
        return get_stock_code(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    vars(runpy)["compile"] = _compile_for_run_path


def _compile_for_run_path(source: bytes, path: str, _mode: str) -> CodeType:
    loaded_sources.append(path)
    return (
        compile_with_waivers(source, path) if is_user_code(path) else compile(source, path, "exec", dont_inherit=True)
    )


def with_waivers(source: object, flags: int) -> object:
    """What to `exec` in place of text, or of a file's code. Errors in the text are left for `exec` to raise."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if isinstance(source, CodeType) and is_user_code(path := source.co_filename):
            text, flags = Path(path).read_bytes(), source.co_flags & LAZY_ANNOTATIONS
            if compile(text, path, "exec", flags, dont_inherit=True) == source:
                loaded_sources.append(path)
                return compile_with_waivers(text, path, flags)
        elif isinstance(source, str) and may_hold_check(source.encode(), ""):
            executed_texts[name := f"<string {len(executed_texts) + 1}>"] = source
            return compile_with_waivers(source, name, flags)
    return source
