"""Hooks into Python's import system."""

import functools
import runpy
from importlib.machinery import SourceFileLoader
from types import CodeType

from drydock.capture.checks.rewriting import compile_with_waivers, may_hold_check
from drydock.capture.files import is_user_code
from drydock.capture.files import loaded_sources as loaded_sources
from drydock.compiler.imports import after_import as after_import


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
