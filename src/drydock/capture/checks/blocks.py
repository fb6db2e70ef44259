"""Walks statements, and spells each other way to choose between them as an `if`, so that only that needs judging.

    close or die()          if close: pass
                            else: die()

    match total():          SUBJECT = total()
        case 8: ...         if SUBJECT == 8: ...
        case _: ...         else: ...

The code that runs and the tree that explains it get the same spelling, with the source's positions.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import TypeVar

Function = ast.FunctionDef | ast.AsyncFunctionDef
_Node = TypeVar("_Node", bound=ast.AST)

# Numba compiles a function's bytecode, and a kernel's identity reads a constexpr_function's.
_COMPILING_DECORATORS = ("jit", "njit", "vectorize", "guvectorize", "cfunc", "constexpr_function")
_MAX_CASES = 100  # each nests one level deeper, so a long table would exhaust the stack


class _NoCondition(Exception):
    """The pattern tests a type or a length, which no data decides."""


def blocks_in(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Walking these is much faster than `ast.walk`, which visits every expression."""
    for field in ("body", "orelse", "finalbody"):
        yield getattr(node, field, [])
    for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield part.body


def statements_in(node: ast.AST, *, inner_scopes: bool = True) -> Iterator[ast.stmt]:
    for block in blocks_in(node):
        for statement in block:
            yield statement
            if inner_scopes or not isinstance(statement, Function | ast.ClassDef):
                yield from statements_in(statement, inner_scopes=inner_scopes)


def is_compiled(node: ast.AST) -> bool:
    names = (each.func if isinstance(each, ast.Call) else each for each in getattr(node, "decorator_list", ()))
    return any(getattr(name, "id", getattr(name, "attr", "")) in _COMPILING_DECORATORS for name in names)


def spell_choices_as_if(node: ast.AST) -> None:
    for block in blocks_in(node):
        block[:] = [plain for statement in block for plain in _as_if(statement)]
        for statement in block:
            if not is_compiled(statement):
                spell_choices_as_if(statement)


def _spanning(node: _Node, first: ast.AST, last: ast.AST | None = None) -> _Node:
    ast.copy_location(node, first)
    vars(node).update({name: getattr(last or first, name) for name in ("end_lineno", "end_col_offset")})
    return node


def _name_at(name: str, place: ast.expr | ast.pattern, context: ast.expr_context) -> ast.Name:
    """It has no extent, so that no instruction of the source's is taken for it."""
    line, column = place.lineno, place.col_offset
    return ast.Name(name, context, lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)


def _joined(operator: ast.boolop, parts: Sequence[ast.expr]) -> ast.expr:
    return _spanning(ast.BoolOp(operator, [*parts]), parts[0], parts[-1]) if len(parts) > 1 else parts[0]


def _as_if(statement: ast.stmt) -> list[ast.stmt]:
    def arm(value: ast.expr) -> list[ast.stmt]:
        return [_spanning(ast.Expr(value), value)]

    match statement:
        case ast.Expr(ast.IfExp(test, body, orelse)):
            return [_spanning(ast.If(test, arm(body), arm(orelse)), statement)]
        case ast.Expr(ast.BoolOp(operator, [*tests, last])):
            nothing: list[ast.stmt] = [_spanning(ast.Pass(), _name_at("", last, ast.Load()))]
            arms = (arm(last), []) if isinstance(operator, ast.And) else (nothing, arm(last))
            return [_spanning(ast.If(_joined(operator, tests), *arms), statement)]
        case ast.Match(_, cases) if len(cases) <= _MAX_CASES:
            try:
                return _match_as_if(statement)
            except _NoCondition:
                pass
    return [statement]


def _match_as_if(statement: ast.Match) -> list[ast.stmt]:
    """Each item of a tuple is a subject of its own, so that a failure is judged by the item that failed."""
    subject = statement.subject
    values = subject.elts if isinstance(subject, ast.Tuple) else [subject]
    if any(isinstance(value, ast.Starred) for value in values):
        raise _NoCondition
    names = [f"__subject_{value.lineno}_{value.col_offset}__" for value in values]
    pairs = zip(names, values, strict=True)
    kept = [_spanning(ast.Assign([_name_at(name, one, ast.Store())], one), one) for name, one in pairs]
    if isinstance(subject, ast.Name) and not any(case.guard for case in statement.cases):  # a guard may set it
        names, kept = [subject.id], []
    subjects = names if isinstance(subject, ast.Tuple) else names[0]
    is_list = isinstance(subject, ast.Call) and getattr(subject.func, "attr", "") == "tolist"
    rest: list[ast.stmt] = []
    for case in reversed(statement.cases):
        pattern, captures = case.pattern, list[ast.stmt]()
        if isinstance(pattern, ast.MatchAs) and pattern.name and not pattern.pattern and isinstance(subjects, str):
            target, value = _name_at(pattern.name, pattern, ast.Store()), _name_at(subjects, pattern, ast.Load())
            captures, tests = [_spanning(ast.Assign([target], value), pattern)], []
        else:
            tests = _tests_for(_as_list_value(pattern) if is_list else pattern, subjects)
        if tests := [*tests, *filter(None, [case.guard])]:
            rest = [*captures, _spanning(ast.If(_joined(ast.And(), tests), case.body, rest), pattern, statement)]
        else:
            rest = [*captures, *case.body]
    return [*kept, *rest]


def _as_list_value(pattern: ast.pattern) -> ast.pattern:
    """A list matches a sequence of values if it equals them."""
    if isinstance(pattern, ast.MatchSequence):
        items = [_as_list_value(item) for item in pattern.patterns]
        values = [item.value for item in items if isinstance(item, ast.MatchValue)]
        if len(values) == len(items):
            return _spanning(ast.MatchValue(_spanning(ast.List(values, ast.Load()), pattern)), pattern)
    return pattern


def _tests_for(pattern: ast.pattern, subject: str | list[str]) -> list[ast.expr]:
    """The pattern matches if all of them hold."""
    match pattern, subject:
        case ast.MatchAs(None, None), _:
            return []
        case ast.MatchValue(value), str(name):
            return [_spanning(ast.Compare(_name_at(name, pattern, ast.Load()), [ast.Eq()], [value]), pattern)]
        case ast.MatchSingleton(constant), str(name):
            value = _spanning(ast.Constant(constant), pattern)
            return [_spanning(ast.Compare(_name_at(name, pattern, ast.Load()), [ast.Is()], [value]), pattern)]
        case ast.MatchSequence(items), list(names) if len(items) == len(names):
            return [test for item, name in zip(items, names, strict=True) for test in _tests_for(item, name)]
        case ast.MatchOr(options), _ if all(ways := [_tests_for(option, subject) for option in options]):
            return [_joined(ast.Or(), [_joined(ast.And(), way) for way in ways])]
    raise _NoCondition
