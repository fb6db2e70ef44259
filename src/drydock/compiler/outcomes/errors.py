"""Triton's errors as plain data, so that they can cross processes and lie in a bundle. Nothing is unpickled."""

import ast
import builtins
import functools
import importlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Raised = Mapping[str, Any]

_MODULES = ("triton.compiler.errors", "triton.runtime.errors", "triton.runtime.autotuner")
_OUT_OF_RESOURCES = "OutOfResources"
_MOST_CAUSES = 32


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (bool, int, str)


def described(error: BaseException, depth: int = 0) -> Raised:
    node, cause = getattr(error, "node", None), error.__cause__ if depth < _MOST_CAUSES else None
    return {
        "classes": [kind.__name__ for kind in type(error).__mro__],
        "args": [value if _is_plain(value) else str(value) for value in error.args],
        "fields": {name: value for name, value in vars(error).items() if _is_plain(value)},
        "position": [node.lineno, node.col_offset] if isinstance(node, ast.expr | ast.stmt) else None,
        "cause": cause and described(cause, depth + 1),
    }


def back_end_error(message: str, is_from_ptxas: bool) -> Raised:
    classes = ["PTXASError", "RuntimeError"] if is_from_ptxas else ["RuntimeError"]
    return {"classes": classes, "args": [message], "fields": {"error_message": message}}


def out_of_resources(required: int, limit: int, name: str) -> Raised:
    return {"classes": [_OUT_OF_RESOURCES], "args": [required, limit, name]}


def is_raised_on_loading(raised: Raised) -> bool:
    """Such a kernel compiles, so a `warmup` succeeds and its metadata can be read."""
    return bool(raised["classes"] == [_OUT_OF_RESOURCES])


@functools.cache
def triton_errors() -> dict[str, type[Exception]]:
    """By name, with the RuntimeError that a failed pass raises."""
    found: dict[str, type[Exception]] = {"RuntimeError": RuntimeError}
    for name in _MODULES:
        with suppress(ImportError):  # 2.x lacks the second
            members = vars(importlib.import_module(name)).items()
            found |= {name: one for name, one in members if isinstance(one, type) and issubclass(one, Exception)}
    return found


def rebuilt(raised: Raised) -> Exception:
    """An error of the user's own class comes back as the nearest of Triton's or Python's."""
    known = vars(builtins) | triton_errors()
    kinds = (known.get(name) for name in raised["classes"])
    kind = next((one for one in kinds if isinstance(one, type) and issubclass(one, Exception)), RuntimeError)
    if is_raised_on_loading(raised):
        return kind(*raised["args"])
    error = kind.__new__(kind)
    error.args = tuple(raised["args"])
    vars(error).update(raised["fields"])
    if position := raised.get("position"):
        vars(error)["node"] = ast.Pass(lineno=position[0], col_offset=position[1])
    if cause := raised.get("cause"):
        error.__cause__ = rebuilt(cause)
    return error
