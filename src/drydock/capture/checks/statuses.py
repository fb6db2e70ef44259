"""Finds the statements that decide the exit status: an exit, and each `return` or assignment whose value reaches one.

Each is judged where it stands. So one that a shape has made fail still counts, whatever else the variable gathers.
"""

import ast
import re
from collections.abc import Iterator

from drydock.capture.checks.blocks import Function, statements_in
from drydock.capture.checks.syntax import called_name, parameters_of

_EXITS = ("exit", "quit", "_exit", "SystemExit")
# Another object's `exit` may take anything, so no variable is followed from it.
_PYTHONS_EXIT = re.compile(r"(_*(sys|os|builtins)\.)?\w+")
_Scope = Function | ast.Module
_Source = tuple[_Scope, ast.stmt, ast.expr]  # a statement, in its scope, and the value that it gives


def exit_status(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Expr(ast.Call() as call) | ast.Raise(ast.Call() as call) if called_name(call) in _EXITS:
            return call.args[0] if call.args else ast.Constant(0)
        case ast.Raise(ast.Name("SystemExit")):
            return ast.Constant(0)
    return None


def _is_pythons_exit(statement: ast.stmt) -> bool:
    call = getattr(statement, "exc", None) or getattr(statement, "value", None)
    return isinstance(call, ast.Call) and bool(_PYTHONS_EXIT.fullmatch(ast.unparse(call.func)))


def is_failing(status: ast.expr) -> bool | None:
    """None if the source does not say."""
    match status:
        case ast.Constant(value):
            return value not in (None, 0)
        case ast.UnaryOp(ast.USub(), value) | ast.BinOp(ast.Constant(str()) as value):
            return is_failing(value)
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(str()))):
            return True
    return None


def terms_of(status: ast.expr) -> list[ast.expr]:
    """The parts of a status, any of which fails the run unless it is 0."""
    match status:
        case ast.BoolOp(ast.Or(), terms) | ast.Call(ast.Name("int" | "bool" | "max"), terms, []):
            pass
        case ast.Call(ast.Name("min"), [term, ast.Constant(int(most))] | [ast.Constant(int(most)), term]) if most > 0:
            terms = [term]
        case ast.BinOp(term, ast.Mod(), ast.Constant(256)) | ast.BinOp(term, ast.BitAnd(), ast.Constant(255)):
            terms = [term]
        case ast.BinOp(left, ast.Add() | ast.BitOr(), right) if is_failing(status) is None:
            terms = [left, right]
        case ast.IfExp(_, body, orelse) if None in (is_failing(body), is_failing(orelse)):
            terms = [body, orelse]
        case _:
            return [status]
    return [inner for term in terms for inner in terms_of(term)]


def assigned(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """The variable, attribute or item that a statement sets or adds to, and the value."""
    match statement:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            return ast.unparse(target), value
        case ast.AugAssign(target, ast.Add() | ast.BitOr(), value):
            return ast.unparse(target), value
    return None


def _own(scope: _Scope) -> Iterator[ast.stmt]:
    return statements_in(scope, inner_scopes=False)


def _shares(scope: _Scope, name: str) -> bool:
    """Is that the module's variable there, or one that is shared with the function around it?"""
    declared = (one.names for one in _own(scope) if isinstance(one, ast.Global | ast.Nonlocal))
    return isinstance(scope, ast.Module) or any(name in names for names in declared)


class Statuses:
    def __init__(self, tree: ast.Module) -> None:
        self.given: dict[ast.stmt, ast.expr] = {}
        # Exits with a name that this file sets to a constant or not at all. Its value says whether they fail.
        self.named: set[ast.stmt] = set()
        self._tree = tree
        self._scopes: list[_Scope] = [tree, *(one for one in statements_in(tree) if isinstance(one, Function))]
        for scope in self._scopes:
            for statement in _own(scope):
                if (status := exit_status(statement)) and _is_pythons_exit(statement):
                    self._add(scope, statement, status)

    def _add(self, scope: _Scope, statement: ast.stmt, status: ast.expr) -> None:
        if statement in self.given:
            return
        self.given[statement] = status
        sources = [source for term in terms_of(status) for source in self._sources_of(scope, term)]
        is_fixed = len(sources) < 2 and all(is_failing(value) is not None for _, _, value in sources)
        if is_fixed and exit_status(statement) and isinstance(status, ast.Name | ast.Attribute):
            self.named.add(statement)
        for source in sources:
            self._add(*source)

    def _sources_of(self, scope: _Scope, term: ast.expr) -> Iterator[_Source]:
        match term:
            case ast.Call(ast.Name(name)):
                yield from self._returns(name)
            case ast.Name(name):
                own = self._assignments([scope], name)
                if name in parameters_of(scope):
                    yield from (*own, *self._arguments(scope, name))
                elif own and not _shares(scope, name):
                    inner = (one for one in statements_in(scope) if isinstance(one, Function) and _shares(one, name))
                    yield from (*own, *self._assignments([*inner], name))
                else:
                    yield from self._assignments([one for one in self._scopes if _shares(one, name)], name)
            case ast.Attribute() | ast.Subscript():
                in_method = [f"self.{term.attr}"] if isinstance(term, ast.Attribute) else []
                for target in dict.fromkeys([ast.unparse(term), *in_method]):
                    yield from self._assignments(self._scopes, target)

    def _returns(self, name: str) -> Iterator[_Source]:
        for function in (one for one in self._tree.body if isinstance(one, Function) and one.name == name):
            returns = (one for one in _own(function) if isinstance(one, ast.Return))
            yield from ((function, one, one.value) for one in returns if one.value)

    def _assignments(self, scopes: list[_Scope], target: str) -> list[_Source]:
        found: list[_Source] = []
        for scope, statement in ((one, own) for one in scopes for own in _own(one)):
            match statement:
                case ast.Assign([ast.Tuple(items)], value) if target in (names := [*map(ast.unparse, items)]):
                    returned = self._returns(ast.unparse(value.func)) if isinstance(value, ast.Call) else ()
                    for inner, giver, whole in ((scope, statement, value), *returned):
                        if isinstance(whole, ast.Tuple) and len(whole.elts) == len(names):
                            found.append((inner, giver, whole.elts[names.index(target)]))
                case _ if (pair := assigned(statement)) and pair[0] == target:
                    found.append((scope, statement, pair[1]))
        return found

    def _arguments(self, function: _Scope, parameter: str) -> Iterator[_Source]:
        """As in `finish(int(not close))`."""
        if not isinstance(function, Function) or function not in self._tree.body:
            return
        positional = [one.arg for one in (*function.args.posonlyargs, *function.args.args)]
        for scope in self._scopes:
            for statement in _own(scope):
                match statement:
                    case ast.Expr(ast.Call(ast.Name(function.name), args, keywords)):
                        passed = dict(zip(positional, args, strict=False)) | {one.arg: one.value for one in keywords}
                        if parameter in passed and not any(isinstance(one, ast.Starred) for one in args):
                            yield scope, statement, passed[parameter]
