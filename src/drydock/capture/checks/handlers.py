"""What becomes of the exception of a failed check: a test may expect it, or the program may steer by it."""

import ast
import builtins
import contextlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType

from drydock.capture.checks.branches import endings_of
from drydock.capture.checks.frame_records import FrameRecord
from drydock.capture.checks.statuses import exit_status
from drydock.capture.checks.syntax import called_name, encloses, enclosing_in_scope

Kind = type[BaseException]

# Python itself catches what these raise.
_PROTOCOLS = ("__getitem__", "__getattr__", "__next__", "__anext__")


@dataclass(eq=False)
class Expectation:
    """A test is waiting for a failure: in `pytest.raises`, or by being marked as one that fails."""

    kinds: tuple[Kind, ...]
    catches: bool  # the test goes on after the failure, so that needs no waiver
    is_in_doubt: bool = False  # a check of uncomputed data ran, which might have failed on a GPU


expectations: list[Expectation] = []


@contextlib.contextmanager
def expecting_failure() -> Iterator[Expectation]:
    expectations.append(expectation := Expectation((BaseException,), catches=False))
    try:
        yield expectation
    finally:
        expectations.remove(expectation)


def meets_expectation(kinds: Sequence[Kind]) -> bool:
    """A check of uncomputed data has run. Does a test catch the exception that it raises?"""
    for expectation in reversed(expectations):
        if any(issubclass(kind, expectation.kinds) for kind in kinds):
            expectation.is_in_doubt = True
            return expectation.catches
    return False


def value_of(node: ast.expr | None, frame: FrameType) -> object:
    """What a dotted name stands for, found without running any code. It is None for any other expression."""
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(value_of(node.value, frame), node.attr, None)
    if isinstance(node, ast.Name):
        return next(
            (each[node.id] for each in (frame.f_locals, frame.f_globals, vars(builtins)) if node.id in each), None
        )
    return None


def _kinds_named(nodes: Sequence[ast.expr], frame: FrameType) -> Iterator[Kind]:
    for node in nodes:
        if isinstance(node, ast.Tuple):
            yield from _kinds_named(node.elts, frame)
            continue
        value = value_of(node, frame)
        for each in value if type(value) is tuple else [value]:
            if isinstance(kind := each if isinstance(each, type) else type(each), type) and issubclass(
                kind, BaseException
            ):
                yield kind


def would_fail(ending: ast.stmt, frame: FrameType) -> bool:
    """An exit with a variable fails only if that is set."""
    status = exit_status(ending)
    if not isinstance(status, ast.Name | ast.Attribute):
        return True
    value = value_of(status, frame)
    return value != 0 if isinstance(value, int) else isinstance(value, str | BaseException)


def kind_raised(ending: ast.stmt, frame: FrameType) -> Kind:
    match ending:
        case ast.Raise(None):
            return sys.exc_info()[0] or RuntimeError
        case ast.Raise(ast.Call(raised)) | ast.Raise(ast.expr() as raised):
            return next(_kinds_named([raised], frame), Exception)
        case ast.Expr(ast.Call() as call) if called_name(call) == "fail":
            return AssertionError
    return SystemExit


def is_control_flow(kind: Kind, frames: dict[FrameRecord, FrameType]) -> bool:
    """Is the exception a way to go on, and no failure? A loop that it ends would never end if it were waived."""
    if issubclass(kind, AssertionError) or kind.__name__ == "Failed":
        return False
    skips = getattr(sys.modules.get("unittest"), "SkipTest", ())
    if issubclass(kind, (StopIteration, StopAsyncIteration, skips)) or not issubclass(kind, (Exception, SystemExit)):
        return True
    if next(iter(frames.values())).f_code.co_name in _PROTOCOLS:
        return True
    for record, frame in frames.items():
        for outer in enclosing_in_scope(site := record.sites[0]):
            is_guarded = any(encloses(statement, site) for statement in _guarded_by(outer))
            if is_guarded and (goes_on := _goes_on_after(kind, outer, frame)) is not None:
                return goes_on
    return False


def _guarded_by(node: ast.AST) -> list[ast.stmt]:
    return node.body if isinstance(node, (ast.Try, ast.With)) else []


def _goes_on_after(kind: Kind, guard: ast.AST, frame: FrameType) -> bool | None:
    """None if the statement lets the exception through. A handler of every exception is taken to report failures."""
    for item in getattr(guard, "items", ()):
        call = item.context_expr
        suppressed = call.args if isinstance(call, ast.Call) and called_name(call) == "suppress" else []
        if issubclass(kind, tuple(_kinds_named(suppressed, frame))):
            return True
    for handler in getattr(guard, "handlers", ()):
        caught = tuple(_kinds_named([handler.type], frame)) if handler.type else (BaseException,)
        if issubclass(kind, caught):
            if endings_of(handler.body):
                return None
            takes_all = Exception in caught or BaseException in caught
            return not takes_all or any(isinstance(node, ast.Break) for node in ast.walk(handler))
    return None
