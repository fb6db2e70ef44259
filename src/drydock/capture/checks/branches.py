"""Finds the checks that are written as a branch, such as `if not close: raise ...`, from their syntax alone."""

import ast
import enum
import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from drydock.capture.checks.blocks import Function, blocks_in, is_compiled, statements_in
from drydock.capture.checks.statuses import Statuses, assigned, exit_status, is_failing, terms_of
from drydock.capture.checks.syntax import (
    Loop,
    Position,
    ancestors,
    called_name,
    enclosing_in_scope,
    parameters_of,
    start_of,
)

_CATCHERS = r"(?i)suppress|raises|subtest"
_YIELDS = (ast.Yield, ast.YieldFrom)
_JUMPS = (ast.Return, ast.Break, ast.Continue, *_YIELDS)
# Any other call that gives a status, as `pytest.main()` does, may report a failure that owes nothing to data.
_COUNTS = ("len", "sum", "any", "item", "numel", "count_nonzero", "abs")


class Condition(NamedTuple):
    node: ast.expr
    wanted: bool = True


class Form(enum.Enum):
    """What a waiver does."""

    TEST = enum.auto()  # turns a condition round
    STATUS = enum.auto()  # makes a number 0
    ITEMS = enum.auto()  # leaves a loop nothing to iterate over


@dataclass(frozen=True)
class Branch:
    """Unless the `test` in `holder` is as `wanted`, the program runs `block` and fails at one of the `endings`."""

    holder: ast.stmt | ast.expr
    test: ast.expr
    wanted: bool
    block: Sequence[ast.stmt]
    endings: Sequence[ast.stmt]
    form: Form = Form.TEST
    search: ast.For | None = None  # it fails only if the test does so for this loop's last item

    @property
    def conditions(self) -> list[Condition]:
        if self.form is Form.ITEMS:
            return [Condition(ast.Call(ast.Name("len"), [self.test], []), False)]
        return split_test(self.test, self.wanted) if self.form is Form.TEST else [Condition(self.test, False)]


def split_test(test: ast.expr, wanted: bool) -> list[Condition]:
    """Split the test into parts that must each be as wanted, so that a failure is judged by the part that failed."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return split_test(test.operand, not wanted)
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
        return [condition for value in test.values for condition in split_test(value, wanted)]
    return [Condition(test, wanted)]


@dataclass(frozen=True)
class _Context:
    """What the rest of a file says of a statement."""

    statuses: Mapping[ast.stmt, ast.expr] = field(default_factory=dict)
    named_exits: Collection[ast.stmt] = ()  # each fails unless its status turns out to be 0
    helpers: Mapping[str, list[ast.stmt]] = field(default_factory=dict)  # the endings of those that only fail


_ALONE = _Context()


def endings_of(block: Sequence[ast.stmt], context: _Context = _ALONE) -> list[ast.stmt]:
    """The statements at which the block fails, or none if there may be another way out of it."""
    for index, statement in enumerate(block):
        if endings := _own_endings(statement, context):
            earlier = (node for before in block[:index] for node in _jumps_out_of(before))
            return [] if any(earlier) else endings
    return []


def _own_endings(statement: ast.stmt, context: _Context) -> list[ast.stmt]:
    if status := exit_status(statement) or context.statuses.get(statement):
        return [statement] if is_failing(status) or statement in context.named_exits else []
    match statement:
        case ast.Raise():
            return [statement]
        case ast.Expr(ast.Call() as call) if called_name(call) == "fail":
            return [statement]
        case ast.Expr(ast.Call(ast.Name(name))):
            return context.helpers.get(name, [])
        case ast.With(items, body) if not any(re.search(_CATCHERS, ast.unparse(item)) for item in items):
            return endings_of(body, context)
        case ast.Try(body, [], _, last) if not any(node for one in last for node in _jumps_out_of(one)):
            return endings_of(body, context)
        case ast.While(ast.Constant(value), body) if value:
            return endings_of(body, context)
        case ast.If(_, body, [_, *_] as orelse) if first := endings_of(body, context):
            return [*first, *second] if (second := endings_of(orelse, context)) else []
    return []


def _jumps_out_of(statement: ast.stmt) -> Iterator[ast.AST]:
    kinds = (ast.Return, *_YIELDS) if isinstance(statement, Loop) else _JUMPS
    return (node for node in ast.walk(statement) if isinstance(node, kinds))


def _status_branch(statement: ast.stmt, term: ast.expr) -> Branch | None:
    """As in `sys.exit(0 if close else 1)`, `sys.exit(not close)` and `status += error > limit`."""
    match term:
        case ast.UnaryOp(ast.Not(), operand):
            return Branch(term, operand, True, (), [statement])
        case ast.IfExp(test, body, orelse) if {is_failing(body), is_failing(orelse)} == {True, False}:
            return Branch(term, test, not is_failing(body), (), [statement])
        case ast.BoolOp(ast.And(), [test, last]) if is_failing(last):
            return Branch(term, test, False, (), [statement])
        case ast.Call() if called_name(term) not in _COUNTS:
            return None
        case ast.Call() | ast.Compare() | ast.BinOp() | ast.BoolOp() if is_failing(term) is None:
            return Branch(statement, term, False, (), [statement], Form.STATUS)
    return None


def _value_branch(value: ast.IfExp, context: _Context) -> Branch | None:
    """As in `result = out if close else die()`."""
    for wanted, arm in ((False, value.body), (True, value.orelse)):
        if endings := _own_endings(ast.Expr(arm), context):
            return Branch(value, value.test, wanted, (), endings)
    return None


def _if_branch(statement: ast.If, rest: list[ast.stmt], context: _Context) -> Branch | None:
    leaves = isinstance(statement.body[-1], (ast.Return, ast.Continue, ast.Break))
    found = None
    for wanted, block in ((False, statement.body), (True, statement.orelse or (rest if leaves else []))):
        if endings := endings_of(block, context):
            found = Branch(statement, statement.test, wanted, block, endings)
            if not any(ending in context.named_exits for ending in endings):  # or the other way may be the failure
                break
    return found


def _reprieve_branch(statement: ast.If, before: list[ast.stmt], context: _Context) -> Branch | None:
    """As in `status = 1` and then `if close: status = 0`."""

    def settings(block: list[ast.stmt], failing: bool) -> dict[str, ast.stmt]:
        pairs = ((assigned(one), one) for one in block if one in context.statuses and isinstance(one, ast.Assign))
        return {pair[0]: one for pair, one in pairs if pair and is_failing(pair[1]) is failing}

    cleared = settings(statement.body, False)
    endings = [one for target, one in settings(before, True).items() if target in cleared] if cleared else []
    return Branch(statement, statement.test, True, (), endings) if endings else None


def _loop_branch(loop: Loop, context: _Context) -> Branch | None:
    """A loop that fails if it runs at all, as one over the mismatches does."""
    if isinstance(loop, ast.AsyncFor) or not (endings := endings_of(loop.body, context)):
        return None
    if isinstance(loop, ast.For):
        return Branch(loop, loop.iter, False, loop.body, endings, Form.ITEMS)
    return None if isinstance(loop.test, ast.Constant) else Branch(loop, loop.test, False, loop.body, endings)


def _search_branch(loop: Loop, rest: list[ast.stmt], context: _Context) -> Branch | None:
    """A loop that is left if all is well, and that fails when it runs out."""
    for statement in reversed(loop.body):
        match statement:
            case ast.If(test, [*_, ast.Break() | ast.Return() as jump] as body, []):
                block = loop.orelse or (rest if isinstance(jump, ast.Return) else [])
                if not endings_of(body, context) and (endings := endings_of(block, context)):
                    if isinstance(loop, ast.For):
                        return Branch(statement, test, True, (), endings, search=loop)
                    return None if _changes_in(loop, test) else Branch(statement, test, True, (), endings)
    return None


def _changes_in(loop: Loop, test: ast.expr) -> bool:
    """A later turn may then pass by itself, and nothing says which turn is the last."""
    names = (node for node in ast.walk(loop) if isinstance(node, ast.Name))
    changed = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return any(isinstance(node, ast.Name) and node.id in changed for node in ast.walk(test))


def endings_of_helper(function: Function) -> list[ast.stmt]:
    """Where a helper such as `die(message)` fails, if it can do nothing else. One yet to be overridden is none."""
    if not isinstance(function, ast.FunctionDef) or is_compiled(function):
        return []
    exits = ((one, exit_status(one)) for one in statements_in(function, inner_scopes=False))
    named = [one for one, status in exits if isinstance(status, ast.Name) and status.id in parameters_of(function)]
    endings = endings_of(function.body, _Context(named_exits=named))
    is_abstract = any("NotImplemented" in ast.unparse(ending) for ending in endings)
    is_helper = endings and not is_abstract and not any(isinstance(node, _YIELDS) for node in ast.walk(function))
    return endings if is_helper else []


def _branches_under(node: ast.AST, context: _Context) -> Iterator[Branch | None]:
    for block in blocks_in(node):
        for at, statement in enumerate(block):
            if isinstance(statement, ast.If):
                branch = _if_branch(statement, block[at + 1 :], context)
                yield branch or _reprieve_branch(statement, block[:at], context)
            elif isinstance(statement, Loop):
                yield _loop_branch(statement, context)
                yield _search_branch(statement, block[at + 1 :], context)
            elif status := context.statuses.get(statement) or exit_status(statement):
                branches = (_status_branch(statement, term) for term in terms_of(status))
                yield from (one for one in branches if one and (one.form is Form.TEST or statement in context.statuses))
            elif isinstance(value := getattr(statement, "value", None), ast.IfExp):
                yield _value_branch(value, context)
            if not is_compiled(statement):
                yield from _branches_under(statement, context)


def find_branches(tree: ast.Module) -> list[Branch]:
    statuses = Statuses(tree)
    functions = (one for one in tree.body if isinstance(one, ast.FunctionDef) and not one.decorator_list)
    helpers = {one.name: endings_of(one.body) for one in functions if endings_of_helper(one)}
    found: dict[ast.expr, Branch] = {}
    for branch in filter(None, _branches_under(tree, _Context(statuses.given, statuses.named, helpers))):
        found.setdefault(branch.test, branch)
    return list(found.values())


@functools.cache
def branches_in(tree: ast.Module) -> dict[Position, Branch]:
    """By where each one's test starts."""
    return {start_of(branch.test): branch for branch in find_branches(tree)}


@functools.cache
def _parts_of_checks(tree: ast.Module) -> dict[ast.AST, int]:
    """The tests of branches that have one way to go on, and the statements that run only to fail."""
    branches = (one for one in branches_in(tree).values() if one.block or not isinstance(one.holder, ast.If))
    return {node: branch.holder.lineno for branch in branches for node in (branch.test, *branch.block)}


def check_around(node: ast.AST) -> int | None:
    """The line of the `assert` or the branch that the node is only a part of."""
    parts = _parts_of_checks([*ancestors(node)][-1])
    around = (node, *enclosing_in_scope(node))
    return next(
        filter(None, (each.lineno if isinstance(each, ast.Assert) else parts.get(each) for each in around)), None
    )
