"""Finds the checks that are written as a branch, such as `if not close: raise ...`, from their syntax alone."""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from drydock.capture.checks.syntax import Function, Loop, Position, ancestors, called_name, enclosing_in_scope, start_of

_EXITS = ("exit", "quit", "_exit", "SystemExit")
# Numba compiles a function's bytecode, and a kernel's identity reads a constexpr_function's.
_COMPILING_DECORATORS = ("jit", "njit", "vectorize", "guvectorize", "cfunc", "constexpr_function")
_CATCHERS = r"(?i)suppress|raises|subtest"
_YIELDS = (ast.Yield, ast.YieldFrom)
_JUMPS = (ast.Return, ast.Break, ast.Continue, *_YIELDS)


class Condition(NamedTuple):
    node: ast.expr
    wanted: bool = True


@dataclass(frozen=True)
class Branch:
    """Unless the test is as `wanted`, the program runs `block` and fails at one of the `endings`."""

    holder: ast.If | ast.IfExp | ast.UnaryOp
    wanted: bool
    block: Sequence[ast.stmt]
    endings: Sequence[ast.stmt]

    @property
    def field(self) -> str:
        return "operand" if isinstance(self.holder, ast.UnaryOp) else "test"

    @property
    def test(self) -> ast.expr:
        test: ast.expr = getattr(self.holder, self.field)
        return test

    @property
    def conditions(self) -> list[Condition]:
        return split_test(self.test, self.wanted)


def split_test(test: ast.expr, wanted: bool) -> list[Condition]:
    """Split the test into parts that must each be as wanted, so that a failure is judged by the part that failed."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return split_test(test.operand, not wanted)
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
        return [condition for value in test.values for condition in split_test(value, wanted)]
    return [Condition(test, wanted)]


def blocks_in(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Walking these is much faster than `ast.walk`, which visits every expression."""
    for field in ("body", "orelse", "finalbody"):
        yield getattr(node, field, [])
    for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield part.body


def statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    for block in blocks_in(node):
        for statement in block:
            yield statement
            yield from statements_in(statement)


def _status_of(statement: ast.stmt, returns_status: bool) -> ast.expr | None:
    """The process's exit status, if the statement gives one."""
    match statement:
        case ast.Expr(ast.Call() as call) | ast.Raise(ast.Call() as call) if called_name(call) in _EXITS:
            return call.args[0] if call.args else ast.Constant(0)
        case ast.Raise(ast.Name("SystemExit")):
            return ast.Constant(0)
        case ast.Return(value) if returns_status:
            return value
    return None


def _is_failing(status: ast.expr) -> bool | None:
    """None if the source does not say."""
    match status:
        case ast.Constant(value):
            return value not in (None, 0)
        case ast.UnaryOp(ast.USub(), value) | ast.BinOp(ast.Constant(str()) as value):
            return _is_failing(value)
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(str()))):
            return True
    return None


def endings_of(block: Sequence[ast.stmt], returns_status: bool = False) -> list[ast.stmt]:
    """The statements at which the block fails, or none if there may be another way out of it."""
    for index, statement in enumerate(block):
        if endings := _own_endings(statement, returns_status):
            earlier = (node for before in block[:index] for node in _jumps_out_of(before))
            return [] if any(earlier) else endings
    return []


def _own_endings(statement: ast.stmt, returns_status: bool) -> list[ast.stmt]:
    if status := _status_of(statement, returns_status):
        return [statement] if _is_failing(status) else []
    match statement:
        case ast.Raise():
            return [statement]
        case ast.Expr(ast.Call() as call) if called_name(call) == "fail":
            return [statement]
        case ast.With(items, body) if not any(re.search(_CATCHERS, ast.unparse(item)) for item in items):
            return endings_of(body, returns_status)
        case ast.If(_, body, [_, *_] as orelse) if first := endings_of(body, returns_status):
            return [*first, *second] if (second := endings_of(orelse, returns_status)) else []
    return []


def _jumps_out_of(statement: ast.stmt) -> Iterator[ast.AST]:
    kinds = (ast.Return, *_YIELDS) if isinstance(statement, Loop) else _JUMPS
    return (node for node in ast.walk(statement) if isinstance(node, kinds))


def _status_branch(statement: ast.stmt, status: ast.expr) -> Branch | None:
    """As in `sys.exit(0 if close else 1)` and `sys.exit(not close)`."""
    match status:
        case ast.Call(ast.Name("int"), [value]):
            return _status_branch(statement, value)
        case ast.UnaryOp(ast.Not()):
            return Branch(status, True, (), [statement])
        case ast.IfExp(_, body, orelse) if {_is_failing(body), _is_failing(orelse)} == {True, False}:
            return Branch(status, not _is_failing(body), (), [statement])
    return None


def _if_branch(statement: ast.If, rest: list[ast.stmt], returns_status: bool) -> Branch | None:
    if endings := endings_of(statement.body, returns_status):
        return Branch(statement, False, statement.body, endings)
    leaves = isinstance(statement.body[-1], (ast.Return, ast.Continue, ast.Break))
    block = statement.orelse or (rest if leaves else [])
    return Branch(statement, True, block, endings) if (endings := endings_of(block, returns_status)) else None


def _search_branch(loop: Loop, rest: list[ast.stmt], returns_status: bool) -> Branch | None:
    """A loop whose last statement leaves it if all is well, and that fails when it runs out."""
    match loop.body[-1]:
        case ast.If(_, [*_, ast.Break() | ast.Return() as jump] as body, []) as last:
            block = loop.orelse or (rest if isinstance(jump, ast.Return) else [])
            if not endings_of(body, returns_status) and (endings := endings_of(block, returns_status)):
                return Branch(last, True, (), endings)
    return None


def _is_compiled(function: Function) -> bool:
    calls = (each if isinstance(each, ast.Call) else ast.Call(each, [], []) for each in function.decorator_list)
    return any(called_name(call) in _COMPILING_DECORATORS for call in calls)


def only_fails(function: Function) -> bool:
    """Is this a helper such as `die(message)`? One that is yet to be overridden is none."""
    endings = endings_of(function.body) if isinstance(function, ast.FunctionDef) and not _is_compiled(function) else []
    is_abstract = any("NotImplemented" in ast.unparse(ending) for ending in endings)
    return bool(endings) and not is_abstract and not any(isinstance(node, _YIELDS) for node in ast.walk(function))


def find_branches(tree: ast.Module) -> list[Branch]:
    statuses = (_status_of(statement, False) for statement in statements_in(tree))
    mains = {
        status.func.id for status in statuses if isinstance(status, ast.Call) and isinstance(status.func, ast.Name)
    }

    def search(node: ast.AST, returns_status: bool) -> Iterator[Branch | None]:
        for block in blocks_in(node):
            for after, statement in enumerate(block, 1):
                if isinstance(statement, Function):
                    if not _is_compiled(statement):
                        yield from search(statement, node is tree and statement.name in mains)
                    continue
                if isinstance(statement, ast.If):
                    yield _if_branch(statement, block[after:], returns_status)
                elif isinstance(statement, Loop):
                    yield _search_branch(statement, block[after:], returns_status)
                elif status := _status_of(statement, returns_status):
                    yield _status_branch(statement, status)
                yield from search(statement, returns_status)

    return list(filter(None, search(tree, False)))


@functools.cache
def branches_in(tree: ast.Module) -> dict[Position, Branch]:
    """By where each one's test starts."""
    return {start_of(branch.test): branch for branch in find_branches(tree)}


@functools.cache
def _parts_of_checks(tree: ast.Module) -> dict[ast.AST, int]:
    """The tests of branches that have one way to go on, and the statements that run only to fail."""
    branches = (branch for branch in branches_in(tree).values() if branch.block or branch.field == "operand")
    return {node: branch.holder.lineno for branch in branches for node in (branch.test, *branch.block)}


def check_around(node: ast.AST) -> int | None:
    """The line of the `assert` or the branch that the node is only a part of."""
    parts = _parts_of_checks([*ancestors(node)][-1])
    around = (node, *enclosing_in_scope(node))
    return next(
        filter(None, (each.lineno if isinstance(each, ast.Assert) else parts.get(each) for each in around)), None
    )
