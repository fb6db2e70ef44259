"""Finds and navigates the syntax of running code."""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FrameType

from drydock.capture.checks.blocks import Function as Function
from drydock.capture.checks.blocks import spell_choices_as_if
from drydock.capture.files import executed_texts

Scope = Function | ast.ClassDef | ast.Module
Loop = ast.For | ast.AsyncFor | ast.While
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Position = tuple[int, int]

_parents: dict[ast.AST, ast.AST] = {}


@functools.cache
def tree_of(filename: str) -> ast.Module | None:
    try:
        tree = ast.parse(executed_texts.get(filename) or Path(filename).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None
    spell_choices_as_if(tree)
    _parents.update((child, node) for node in ast.walk(tree) for child in ast.iter_child_nodes(node))
    return tree


def parent_of(node: ast.AST) -> ast.AST:
    return _parents[node]


def ancestors(node: ast.AST) -> Iterator[ast.AST]:
    while node in _parents:
        node = _parents[node]
        yield node


def encloses(outer: ast.AST, node: ast.AST) -> bool:
    return outer is node or outer in ancestors(node)


def scope_of(node: ast.AST) -> Scope:
    """The scope whose frame evaluates the node. Decorators and default values belong to the outer one."""
    return next(
        outer
        for inner, outer in itertools.pairwise([node, *ancestors(node)])
        if isinstance(outer, Scope) and inner in outer.body
    )


def enclosing_in_scope(node: ast.AST) -> Iterator[ast.AST]:
    return itertools.takewhile(lambda outer: not isinstance(outer, Scope), ancestors(node))


@functools.cache
def nodes_in(scope: Scope) -> list[ast.AST]:
    """The scope's own nodes, without those of the functions and classes that it defines."""
    nodes: list[ast.AST] = list(scope.body)
    for node in nodes:
        if not isinstance(node, Scope):
            nodes.extend(ast.iter_child_nodes(node))
    return nodes


def start_of(node: ast.expr | ast.stmt) -> Position:
    return node.lineno, node.col_offset


def end_of(node: ast.expr | ast.stmt) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def called_name(call: ast.Call) -> str:
    """The last part of what is called: `allclose` for `torch.allclose(a, b)`."""
    return call.func.id if isinstance(call.func, ast.Name) else getattr(call.func, "attr", "")


def root_name(node: ast.AST) -> str | None:
    """`a` for `a.b[0].c`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def parameters_of(scope: Scope) -> list[str]:
    if not isinstance(scope, Function):
        return []
    declared = scope.args
    every = (*declared.posonlyargs, *declared.args, declared.vararg, *declared.kwonlyargs, declared.kwarg)
    return [parameter.arg for parameter in every if parameter]


def arguments_for(call: ast.Call, function: Function, parameter: str) -> list[ast.expr]:
    """The expressions of a call that may be bound to one parameter."""
    if named := [keyword.value for keyword in call.keywords if keyword.arg == parameter]:
        return named
    unpacked = [keyword.value for keyword in call.keywords if keyword.arg is None]
    positional = [declared.arg for declared in (*function.args.posonlyargs, *function.args.args)]
    is_method = isinstance(parent_of(function), ast.ClassDef) and positional[:1] in (["self"], ["cls"], ["ctx"])
    if is_method and parameter == positional.pop(0):
        return [call.func.value if isinstance(call.func, ast.Attribute) else call.func]
    if parameter in positional and not any(isinstance(argument, ast.Starred) for argument in call.args):
        index = positional.index(parameter)
        return call.args[index : index + 1] or unpacked
    if function.args.kwarg and parameter == function.args.kwarg.arg:
        return [keyword.value for keyword in call.keywords]
    return unpacked if parameter in (declared.arg for declared in function.args.kwonlyargs) else call.args


def sites_of(frame: FrameType) -> tuple[ast.expr, ...]:
    """The expression that a frame is evaluating. Python 3.10 has no columns, so there it is all on the line."""
    code = frame.f_code
    return _sites_at(code.co_filename, code, frame.f_lasti, frame.f_lineno)


@functools.cache
def _sites_at(filename: str, code: CodeType, offset: int, line: int) -> tuple[ast.expr, ...]:
    if (tree := tree_of(filename)) is None:
        return ()
    positions: Iterable[Sequence[int | None]] = getattr(code, "co_positions", tuple)()
    first, last, column, end_column = next(itertools.islice(positions, offset // 2, None), [None] * 4)
    if first is None or last is None or column is None or end_column is None:
        return _sites_on_line(tree, line)
    innermost: ast.AST = tree
    for node in (node for node in ast.walk(tree) if isinstance(node, (ast.expr, ast.stmt))):
        if start_of(node) <= (first, column) and (last, end_column) <= end_of(node):
            # Python 3.11 gives the parts of an f-string the position of the whole.
            innermost = innermost if _is_string_part(node, innermost) else node
    return (innermost,) if isinstance(innermost, ast.expr) else tuple(_heads_of(innermost))


def _is_string_part(node: ast.AST, outer: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(outer, (ast.JoinedStr, ast.FormattedValue))


def _heads_of(statement: ast.AST) -> Iterator[ast.expr]:
    """What a statement itself tests, iterates over or unpacks."""
    for field in ("test", "iter", "value"):
        if isinstance(head := getattr(statement, field, None), ast.expr):
            yield head


def _sites_on_line(tree: ast.Module, line: int) -> tuple[ast.expr, ...]:
    def may_read(node: ast.expr) -> bool:
        is_test = node is getattr(parent_of(node), "test", None)
        return is_test or isinstance(node, (ast.Call, ast.Subscript, ast.FormattedValue))

    expressions = (node for node in ast.walk(tree) if isinstance(node, ast.expr))
    return tuple(node for node in expressions if node.lineno <= line <= end_of(node)[0] and may_read(node))
