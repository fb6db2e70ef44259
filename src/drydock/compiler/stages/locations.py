"""Source paths in the IR, and errors at their true lines.

A binary holds its sources' paths, and with them their times of change. So the IR names each file as
`/drydock/<its path within its package>`, which exists nowhere and is the same on every machine.
"""

import ast
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from drydock.compiler.job import Failure, Fault
from drydock.compiler.mlir import unescape
from drydock.schema.errors import marked_line

_ROOT = "/drydock/"
_LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"(:\d+:\d+)?')
_DIAGNOSTIC = re.compile(r'^(?:loc\(.*?)?"?(/.+?)"?:(\d+):(\d+).*?: (error|note): (.*)$', re.MULTILINE)
_START_FOLDER = os.getcwd()


def package_relative(path: str) -> str:
    path = os.path.realpath(path)
    folder = os.path.dirname(path)
    roots = [root for root in map(os.path.realpath, filter(None, sys.path)) if path.startswith(root + os.sep)]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and folder not in roots and folder != os.sep:
        folder = os.path.dirname(folder)
    return os.path.relpath(path, max(roots, key=len, default=folder))


def _portable_name(path: str) -> str:
    # ptxas takes only ASCII.
    return _ROOT + re.sub(r"[^\w./+ -]", "_", package_relative(path), flags=re.ASCII)


def with_portable_paths(text: str, *, keep_plain: bool = False) -> tuple[str, dict[str, str]]:
    """Return the IR with its paths replaced, and each name's real path. `keep_plain` keeps plain absolute paths."""
    names: dict[str, str] = {}

    def renamed(found: re.Match[str]) -> str:
        literal, position = found[1], found[2] or ""
        if literal not in names:
            path = os.fsdecode(unescape(literal))
            # Asserts hold a path without a position.
            is_source = position or (path.endswith(".py") and os.path.isabs(path))
            if not is_source or not (os.path.isfile(path) or (position and os.path.isabs(path))):  # it may be deleted
                return found[0]
            name = path if keep_plain and path == literal and os.path.isabs(path) else _portable_name(path)
            names[literal] = f"{_ROOT}{len(names)}/{name.removeprefix(_ROOT)}" if name in names.values() else name
        return f'"{names[literal]}"{position}'

    return _LITERAL.sub(renamed, text), {name: os.fsdecode(unescape(literal)) for literal, name in names.items()}


def _shown_path(path: str) -> str:
    return os.path.relpath(path, _START_FOLDER) if path.startswith(_START_FOLDER + os.sep) else path


def _lines_of(function: Any) -> tuple[list[str], int]:
    """From its first decorator on, as Triton read them. A generated kernel's file may be gone or rewritten by now."""
    if lines := getattr(function, "raw_src", None):
        return lines, function.starting_line_number
    try:
        return inspect.getsourcelines(function.fn)
    except OSError:
        return ["@triton.jit\n", *function.src.splitlines(keepends=True)], function.fn.__code__.co_firstlineno


def source_in(path: str, kernel: Any) -> bytes | None:
    """The file's contents. Of one that is gone, only the kernel's own lines are known."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            return file.read()
    if path != kernel.fn.__code__.co_filename:
        return None
    lines, first = _lines_of(kernel)
    return ("\n" * (first - 1) + "".join(lines)).encode(errors="replace")


def definition_of(function: Any) -> tuple[str, int]:
    """The file and line of a kernel's `def`."""
    lines, first = _lines_of(function)
    offset = next((index for index, line in enumerate(lines) if re.match(r"\s*def\s", line)), 0)
    return function.fn.__code__.co_filename, first + offset


def _line_of(path: str, number: int) -> str:
    return linecache.getline(path, number).rstrip("\r\n")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _excerpt(path: str, line: int, column: int, severity: str, message: str) -> str:
    """`column` counts characters from 0."""
    return f"{_shown_path(path)}:{line}:{column + 1}: {severity}: {message}{marked_line(_line_of(path, line), column)}"


def at_definition(definition: tuple[str, int], message: str) -> str:
    path, line = definition
    return f"{_shown_path(path)}:{line}:{_indent(_line_of(path, line)) + 1}: error: {message}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _sites(error: BaseException) -> Iterator[tuple[str, int, int]]:
    """The file, line and column that each of Triton's nested code generators had reached, outermost first."""
    generators: dict[int, tuple[Any, Any]] = {}
    for cause in _causes(error):
        traceback, last = cause.__traceback__, None
        while traceback:
            owner, node = traceback.tb_frame.f_locals.get("self"), traceback.tb_frame.f_locals.get("node")
            if hasattr(owner, "begin_line") and hasattr(owner, "file_name") and hasattr(node, "col_offset"):
                generators[id(owner)] = last = (owner, node)
            traceback = traceback.tb_next
        if last and isinstance(getattr(cause, "node", None), ast.expr | ast.stmt) and cause is not error.__context__:
            generators[id(last[0])] = (last[0], getattr(cause, "node", None))
    for generator, node in generators.values():
        path, line = generator.file_name, generator.begin_line + node.lineno
        # Triton parses the function without its indentation, and Python counts columns in bytes.
        margin = _indent(_line_of(path, generator.begin_line + 1))
        yield path, line, len(_line_of(path, line).encode()[: margin + node.col_offset].decode(errors="ignore"))


def _plain_message(error: BaseException) -> str:
    *_, root = _causes(error)
    message = getattr(root, "error_message", None) if hasattr(root, "node") else f"{type(root).__name__}: {root}"
    if illegal := re.fullmatch(r"invalid function identifier: (\S+)", str(getattr(root, "src", ""))):
        return f"Triton takes only ASCII in a kernel's name. Rename {illegal[1]}."
    if isinstance(root, TypeError) and re.search(r"incompatible function arguments.*\\udc", str(root), re.DOTALL):
        return "Triton takes only UTF-8 in the path of a kernel's file. Rename the file or its folder."
    if type(root).__name__ == "CompileTimeAssertionFailure":
        return f"static assertion failed: {message}".removesuffix(": ").removesuffix(": None")
    # Triton keeps only the repr of the exception that it wraps.
    if wrapped := re.fullmatch(r"(\w+)\((['\"].*['\"])\)", message or "", re.DOTALL):
        try:
            return f"{wrapped[1]}: {ast.literal_eval(wrapped[2])}"
        except (SyntaxError, ValueError):
            pass
    return message or type(root).__name__


def front_end_failure(error: Exception, definition: tuple[str, int], printed: str) -> Failure:
    import triton

    fault = Fault.UNFIT if type(error).__name__ == "CompileTimeAssertionFailure" else Fault.ERROR
    library = os.path.dirname(triton.__file__) + os.sep
    sites = [site for site in _sites(error) if not site[0].startswith(library)]
    if not sites:
        return Failure(fault, f"{at_definition(definition, _plain_message(error))}\n{printed}".rstrip(), located=True)
    lines = [_excerpt(*sites[-1], "error", _plain_message(error))]
    lines += [_excerpt(*site, "note", "called from here") for site in reversed(sites[:-1])]
    return Failure(fault, "\n".join(lines), located=True)


def located(failure: Failure, definition: tuple[str, int], paths: Mapping[str, str]) -> Failure:
    """The failure as `file:line:column: error:`, at the line that MLIR blamed or else at the kernel's `def`."""
    if failure.located:
        return failure
    blamed = [found for found in _DIAGNOSTIC.finditer(failure.message) if found[4] == "error" and found[1] in paths]
    if not blamed:
        return replace(failure, message=at_definition(definition, failure.message), located=True, recurs=False)
    name, line, column, _, message = blamed[0].groups()
    excerpt = _excerpt(paths[name], int(line), int(column), "error", message)
    return replace(failure, message=excerpt, located=True, recurs=False)
