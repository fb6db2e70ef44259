"""Says whether the script may catch an error that is raised now, from the source of the frames that are running.

A launch returns before its kernel has compiled. Only where the script could tell the difference need it wait.
"""

import ast
import contextlib
import functools
import inspect
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

from drydock.capture.files import is_user_code, stack

Kinds = tuple[type[BaseException], ...]
Block = ast.Try | ast.With | ast.AsyncWith
Resolve = Callable[[ast.expr], Any]

_BROAD = (BaseException, Exception, RuntimeError)
_RUNNERS = ("_pytest", "pluggy", "xdist", "execnet")  # these catch an error only to report it
_OWN_CONCERN = ("torch._inductor", "drydock.plan")  # these compile for themselves, and handle their own failures
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_TRIES = (ast.Try, getattr(ast, "TryStar", ast.Try))
_UNKNOWN = object()


def _own_nodes(parent: ast.AST) -> Iterator[ast.AST]:
    """All below it, but for the insides of functions and classes."""
    for node in ast.iter_child_nodes(parent):
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Lambda)):
            yield from _own_nodes(node)


@functools.cache
def _scopes_in(file: str) -> dict[tuple[str, int], ast.AST]:
    """By the name and first line of their code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave these when it compiled the file
            tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    named = (node for node in ast.walk(tree) if isinstance(node, (*_FUNCTIONS, ast.ClassDef)))
    return {("<module>", 1): tree} | {(one.name, (*one.decorator_list, one)[0].lineno): one for one in named}


def _nodes_of(code: CodeType) -> Iterator[ast.AST]:
    first = 1 if code.co_name == "<module>" else code.co_firstlineno
    scope = _scopes_in(code.co_filename).get((code.co_name, first))
    return _own_nodes(scope) if scope else iter(())


@functools.lru_cache(maxsize=4096)
def _blocks_around(code: CodeType, _file: str, line: int) -> list[Block]:
    """Innermost first. Code objects of different files can be equal, so the file is part of the cache's key."""
    if getattr(code, "co_exceptiontable", None) == b"":
        return []
    blocks = (node for node in _nodes_of(code) if isinstance(node, (*_TRIES, ast.With, ast.AsyncWith)))
    return [one for one in blocks if one.body[0].lineno <= line <= (one.body[-1].end_lineno or 0)][::-1]


def _resolver(code: CodeType, names: Mapping[str, Any], frame: FrameType | None = None) -> Resolve:
    """Gives the value of a dotted name, or of a tuple of them, and runs none of the script's code."""

    def resolve(node: ast.expr) -> Any:
        if isinstance(node, ast.Tuple):
            return tuple(map(resolve, node.elts))
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(resolve(node.value), node.attr, _UNKNOWN)
        if not isinstance(node, ast.Name):
            return _UNKNOWN
        if node.id in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            return frame.f_locals.get(node.id, _UNKNOWN) if frame else _UNKNOWN
        return names.get(node.id, vars(sys.modules["builtins"]).get(node.id, _UNKNOWN))

    return resolve


def _classes(named: Any) -> Kinds:
    """What cannot be told may be anything."""
    if isinstance(named, tuple):
        return tuple(kind for item in named for kind in _classes(item))
    return (named,) if isinstance(named, type) and issubclass(named, BaseException) else (BaseException,)


def _only_raises(handler: ast.ExceptHandler) -> ast.Raise | None:
    escapes = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in _own_nodes(handler))
    return last if isinstance(last := handler.body[-1], ast.Raise) and not escapes else None


def _past_handlers(handlers: Sequence[ast.ExceptHandler], kinds: Kinds, resolve: Resolve) -> Kinds | None:
    """What may be raised beyond them, or None if one may end it."""
    for handler in handlers:
        taken = _classes(resolve(handler.type)) if handler.type else (BaseException,)
        if not any(issubclass(kind, taken) for kind in kinds):
            continue
        if not (again := _only_raises(handler)) or not set(taken) <= set(_BROAD):
            return None
        if isinstance(again.exc, ast.Call):
            kinds += _classes(resolve(again.exc.func))
    return kinds


def _exit_may_suppress(kind: type) -> bool:
    code = getattr(inspect.getattr_static(kind, "__exit__", None), "__code__", None)
    if not code or not (is_user_code(code.co_filename) or kind is contextlib.suppress):
        return False
    results = (node.value for node in _nodes_of(code) if isinstance(node, ast.Return))
    return any(value and not (isinstance(value, ast.Constant) and not value.value) for value in results)


def _manager_catches(item: ast.expr, kinds: Kinds, resolve: Resolve) -> bool:
    callee = item.func if isinstance(item, ast.Call) else item
    manager, name = resolve(callee), getattr(callee, "attr", None) or getattr(callee, "id", "")
    if isinstance(item, ast.Call) and (name == "raises" or name.startswith("assertRaises")):
        return True
    if isinstance(item, ast.Call) and manager is contextlib.suppress:
        return any(issubclass(kind, _classes(tuple(map(resolve, item.args)))) for kind in kinds)
    # `contextmanager` keeps the generator function, and what that returns keeps the generator.
    inner = inspect.getattr_static(manager, "__wrapped__", None) or inspect.getattr_static(manager, "gen", None)
    if inspect.isgenerator(inner) and inner.gi_frame:
        return _past_frame(inner.gi_frame, kinds) is None
    if inspect.isgeneratorfunction(inner) and is_user_code((code := inner.__code__).co_filename):
        lines = (node.lineno for node in _nodes_of(code) if isinstance(node, ast.Yield))
        return any(_past_line(code, line, kinds, _resolver(code, inner.__globals__)) is None for line in lines)
    return _exit_may_suppress(manager if isinstance(manager, type) else type(manager))


def _past_line(code: CodeType, line: int, kinds: Kinds, resolve: Resolve) -> Kinds | None:
    for block in _blocks_around(code, code.co_filename, line):
        if isinstance(block, ast.With | ast.AsyncWith):
            if any(_manager_catches(item.context_expr, kinds, resolve) for item in block.items):
                return None
        elif (left := _past_handlers(block.handlers, kinds, resolve)) is None:
            return None
        else:
            kinds = left
    return kinds


def _past_frame(frame: FrameType, kinds: Kinds) -> Kinds | None:
    code = frame.f_code
    if not is_user_code(code.co_filename) or str(frame.f_globals.get("__name__")).startswith(_RUNNERS):
        return kinds
    return _past_line(code, frame.f_lineno or 0, kinds, _resolver(code, frame.f_globals, frame))


@functools.cache
def _has_handler(file: str) -> bool:
    tree = _scopes_in(file).get(("<module>", 1))
    nodes = ast.walk(tree) if tree else ()
    return any(isinstance(node, ast.ExceptHandler) or getattr(node, "attr", "") == "exception" for node in nodes)


def may_catch(kinds: Kinds) -> bool:
    files = {getattr(sys.modules.get("__main__"), "__file__", "<none>")}
    for frame in stack():
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_OWN_CONCERN):
            return False
        if module == "concurrent.futures.thread":  # the future's result is asked for on another thread
            return any(map(_has_handler, filter(is_user_code, files)))
        files.add(frame.f_code.co_filename)
        if (left := _past_frame(frame, kinds)) is None:
            return True
        kinds = left
    return False
