"""Works forward from a read of uncomputed data to see what the script does with the value."""

import ast
import builtins
import dataclasses
import enum
import inspect
from collections.abc import Iterable
from types import FrameType

from drydock.capture.checks.bindings import COLLECTING_METHODS, bind, locals_of, reaching
from drydock.capture.checks.branches import check_around, endings_of_helper
from drydock.capture.checks.frame_records import FrameRecord
from drydock.capture.checks.syntax import (
    Function,
    Scope,
    arguments_for,
    called_name,
    nodes_in,
    parameters_of,
    parent_of,
    root_name,
    scope_of,
    start_of,
    tree_of,
)
from drydock.capture.files import is_user_code

_REPORTING_CALLS = {"print", "pprint", "write", "dump", "debug", "info", "warn", "warning", "error", "critical"}
_EXITS = {"exit", "quit", "fail"}
# The functions of these modules launch no kernel, so an argument matters only through the result.
_CALCULATING_MODULES = {"torch", "numpy", "math", "statistics", "json"}
_CALCULATING_METHODS = {"format", "join"}


class Use(enum.IntEnum):
    REPORTED = 0  # only printed or checked
    ENDS_RUN = 1  # decides whether the script raises or exits
    OTHER = 2


class Uses:
    """One search, over the running `frames`. In doubt, the answer is `Use.OTHER`."""

    def __init__(self, frames: dict[FrameRecord, FrameType]) -> None:
        self._frames = frames
        self._seen: set[ast.AST] = set()

    def of_sites(self, sites: Iterable[ast.expr]) -> Use:
        return _worst(Use.OTHER if _is_launch(site) else self._of_value(site) for site in sites)

    def _of_value(self, node: ast.AST) -> Use:
        if node in self._seen or _is_report(node) or check_around(node):
            return Use.REPORTED
        self._seen.add(node)
        match parent := parent_of(node):
            case ast.Raise() | ast.Expr():
                return Use.REPORTED
            case ast.Call():
                return self._of_operand(parent, node)
            case ast.keyword() if isinstance(call := parent_of(parent), ast.Call):
                return self._of_operand(call, node)
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() | ast.Return():
                return self._of_statement(parent, is_conditional=False)
            case ast.NamedExpr(target):
                return max(self._of_target(target, parent.value), self._of_value(parent))
            case ast.If():
                return self._of_block([*parent.body, *parent.orelse])
            case ast.For(target, source):
                return max(self._of_target(target, source), self._of_block(parent.body))
            case ast.comprehension(target):
                names = {name.id for name in ast.walk(target) if isinstance(name, ast.Name)}
                uses = (name for name in _loads_in(parent_of(parent)) if name.id in names)
                return _worst(map(self._of_value, [*uses, parent_of(parent)]))
            case ast.IfExp(test, body, orelse) if node is test:
                return max(self._of_calls(body), self._of_calls(orelse), self._of_value(parent))
            case ast.Yield():
                return self._of_result(scope_of(parent))
            case ast.Lambda():
                return Use.OTHER
            case ast.expr():
                return self._of_value(parent)
        return Use.OTHER

    def _of_operand(self, call: ast.Call, operand: ast.AST) -> Use:
        if _is_report(call):
            return Use.REPORTED
        if called_name(call) in _EXITS:
            return Use.ENDS_RUN
        if (operand is call.func and isinstance(operand, ast.Attribute)) or self._only_calculates(call):
            return self._of_value(call)
        if called_name(call) in COLLECTING_METHODS and isinstance(call.func, ast.Attribute):
            return max(self._of_target(call.func, call), self._of_value(call))
        if function := self._definition_of(call):
            names = [name for name in parameters_of(function) if operand in arguments_for(call, function, name)]
            uses = [name for name in _loads_in(function) if name.id in names]
            return _worst(map(self._of_value, [*uses, call]))
        return Use.OTHER

    def _of_target(self, target: ast.expr, value: ast.expr) -> Use:
        scope = scope_of(value)
        uses: list[ast.Name] = []
        for binding in bind(target, value):
            is_mutated_argument = binding.target and binding.name in parameters_of(scope)
            if is_mutated_argument or binding.name not in locals_of(scope):
                return Use.OTHER
            uses += (use for use in _loads_in(scope) if use.id == binding.name and _may_see(use, value, scope))
        return _worst(map(self._of_value, uses))

    def _of_block(self, statements: Iterable[ast.stmt]) -> Use:
        """The use of a value that decides whether these statements run."""
        return _worst(self._of_statement(statement, is_conditional=True) for statement in statements)

    def _of_statement(self, statement: ast.stmt, *, is_conditional: bool) -> Use:
        if is_conditional and statement in self._seen:
            return Use.REPORTED
        self._seen.add(statement)
        match statement:
            case ast.Pass() | ast.Assert():
                return Use.REPORTED
            case ast.Raise():
                return Use.ENDS_RUN
            case ast.If(test, body, orelse):
                return max(self._of_calls(test), self._of_block([*body, *orelse]))
            case ast.Expr(ast.Call() as call) if called_name(call) in COLLECTING_METHODS:
                return self._of_operand(call, call)
            case ast.Expr(value):
                return self._of_calls(value)
            case ast.Assign(targets, value):
                stored = _worst(self._of_target(target, value) for target in targets)
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                stored = self._of_target(target, value)
            case ast.Return():
                return self._of_return(statement, is_conditional)
            case _:
                return Use.OTHER
        return max(stored, self._of_calls(value)) if is_conditional else stored

    def _of_return(self, statement: ast.Return, is_conditional: bool) -> Use:
        scope = scope_of(statement)
        if not is_conditional:
            return self._of_result(scope)
        skipped = (later for later in scope.body if start_of(later) > start_of(statement))
        return max(self._of_result(scope), self._of_calls(statement), self._of_block(skipped))

    def _of_result(self, scope: Scope) -> Use:
        # A function that is not running was entered from a call whose result this search follows anyway.
        running = (record for record in self._frames if record.scope is scope)
        return _worst(self.of_sites(record.call_sites) if record.call_sites else Use.OTHER for record in running)

    def _of_calls(self, node: ast.AST) -> Use:
        """The use of a value that decides whether the calls in this node are made."""
        if _is_report(node):
            return Use.REPORTED
        if isinstance(node, ast.Call) and not self._only_calculates(node):
            function = self._definition_of(node)
            ends_run = called_name(node) in _EXITS or (function and endings_of_helper(function))
            return Use.ENDS_RUN if ends_run else Use.OTHER
        return _worst(map(self._of_calls, ast.iter_child_nodes(node)))

    def _lookup(self, name: str | None) -> object:
        namespaces = (*(frame.f_globals for frame in self._frames.values()), vars(builtins))
        return next((namespace[name] for namespace in namespaces if name in namespace), None)

    def _only_calculates(self, call: ast.Call) -> bool:
        root = self._lookup(root_name(call.func))
        if inspect.ismodule(root):
            return root.__name__.partition(".")[0] in _CALCULATING_MODULES and ".ops." not in ast.unparse(call.func)
        is_builtin = isinstance(call.func, ast.Name) and getattr(root, "__module__", None) in ("builtins", "math")
        is_struct = isinstance(root, type) and (dataclasses.is_dataclass(root) or issubclass(root, tuple))
        return is_builtin or is_struct or called_name(call) in _CALCULATING_METHODS

    def _definition_of(self, call: ast.Call) -> Function | None:
        function = self._lookup(root_name(call.func))
        if inspect.ismodule(function):
            function = vars(function).get(called_name(call))
        elif not isinstance(call.func, ast.Name):
            return None
        if not inspect.isfunction(function) or not is_user_code(function.__code__.co_filename):
            return None
        tree = tree_of(function.__code__.co_filename)
        definitions = (node for node in (nodes_in(tree) if tree else ()) if isinstance(node, Function))
        return next((node for node in definitions if node.name == function.__code__.co_name), None)


def _worst(uses: Iterable[Use]) -> Use:
    return max(uses, default=Use.REPORTED)


def _is_report(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and (
        called_name(node) in _REPORTING_CALLS or called_name(node).startswith("assert")
    )


def _is_launch(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)


def _loads_in(outer: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(outer) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]


def _may_see(use: ast.Name, value: ast.expr, scope: Scope) -> bool:
    if (user := scope_of(use)) is not scope:
        return use.id not in locals_of(user)
    bindings, _ = reaching(scope, use.id, (), use)
    return any(binding.value in ast.walk(value) for binding in bindings)
