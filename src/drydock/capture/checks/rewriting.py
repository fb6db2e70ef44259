"""Compiles source so that a failing check asks whether it is waived.

`assert a and b, message` becomes `assert HOOK.passes(HOOK.failure(a, 0) or HOOK.failure(b, 1), LINE), message`, and
the test of `if not a or b: raise` becomes `not HOOK.passes(HOOK.branch(a, True, ...) or HOOK.branch(b, ...), LINE)`.
A status and a loop's items go through `HOOK.status(value, ...)` and `HOOK.items(value, ...)`.
A function that can only fail starts with `if HOOK.is_excused(LINE): return`.
Positions are kept and the file is untouched, so tracebacks and Triton, which parses the file, see the original.
"""

import __future__

import ast
import contextlib
import re
from pathlib import Path
from types import CodeType

from drydock.capture.checks.blocks import spell_choices_as_if, statements_in
from drydock.capture.checks.branches import Branch, Form, endings_of_helper, find_branches
from drydock.capture.checks.syntax import start_of
from drydock.capture.collector import without_collection
from drydock.capture.files import executed_texts, is_installed, is_user_code, loaded_sources

HOOK = "__drydock_asserts__"
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag  # the one flag that `exec` takes from its caller
_ASSERT = re.compile(rb"\bassert\b")
_FAILS = re.compile(rb"\braise\b|(?:exit|quit|fail|exec)\s*\(|\n[ \t]+case\b")
# Nearly every file of a library raises something, and compiling them all would add seconds to a build.
_READS_VALUES = re.compile(rb"AssertionError|\.(?:allclose|isclose|equal|isnan|isinf|isfinite|any|all|item|abs)\(")


def may_hold_check(source: bytes, filename: str) -> bool:
    if _ASSERT.search(source):
        return True
    return bool(_FAILS.search(source) and (not is_installed(filename) or _READS_VALUES.search(source)))


# A tree has no cycles, but enough nodes to start collections that visit every object of torch's.
@without_collection()
def compile_with_waivers(source: str | bytes, filename: str, flags: int = 0) -> CodeType:
    try:
        tree = compile(source, filename, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        # A null byte or a bad encoding is reported without the file's name.
        if getattr(error, "filename", None):
            raise
        raise SyntaxError(f"{error.args[0]}. Save the file as UTF-8 text.", (filename, 1, 1, None)) from None
    assert isinstance(tree, ast.Module)
    spell_choices_as_if(tree)
    for branch in find_branches(tree):
        _replace(branch.holder, branch.test, _branch_with_waiver(branch))
        if loop := branch.search:
            loop.iter = _hook("items", loop.iter, loop.iter, *start_of(branch.test), True)
    for statement in list(statements_in(tree)):
        match statement:
            case ast.FunctionDef() if endings_of_helper(statement):
                _add_early_return(statement)
            case ast.ImportFrom("__future__", names) if any(alias.name == "annotations" for alias in names):
                flags |= LAZY_ANNOTATIONS
            case ast.Assert(test):
                failures = [_hook("failure", test, part, index) for index, part in enumerate(conditions_of(test))]
                statement.test = _passes(test, failures, statement.lineno)
            case ast.Expr(ast.Call(ast.Name("exec") as function, [text, *_]) as call) if not is_installed(filename):
                if not isinstance(text, ast.Starred):
                    call.args[0] = _hook("executable", text, text, function, flags)
    code: CodeType = compile(tree, filename, "exec", flags, dont_inherit=True)
    return code


def conditions_of(test: ast.expr) -> list[ast.expr]:
    """Split a conjunction, so that a failure is judged by the part that failed."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return [condition for value in test.values for condition in conditions_of(value)]
    return [test]


def _hook(method: str, place: ast.expr, *arguments: ast.expr | int) -> ast.expr:
    # A method call takes the position of its name if that ends on a later line, so the name gets no extent.
    start = ast.copy_location(ast.Pass(), place)
    start.end_lineno, start.end_col_offset = place.lineno, place.col_offset
    hook = ast.copy_location(ast.Name(HOOK, ast.Load()), start)
    function = ast.copy_location(ast.Attribute(hook, method, ast.Load()), start)
    values = [ast.copy_location(ast.Constant(each), start) if isinstance(each, int) else each for each in arguments]
    return ast.copy_location(ast.Call(function, values, []), place)


def _passes(test: ast.expr, failures: list[ast.expr], line: int) -> ast.expr:
    first_failure = ast.copy_location(ast.BoolOp(ast.Or(), failures), test) if len(failures) > 1 else failures[0]
    return _hook("passes", test, first_failure, line)


def _add_early_return(helper: ast.FunctionDef) -> None:
    index = int(ast.get_docstring(helper) is not None)
    place = ast.copy_location(ast.Constant(None), helper.body[index])
    guard = ast.If(_hook("is_excused", place, helper.lineno), [ast.copy_location(ast.Return(None), place)], [])
    helper.body.insert(index, ast.copy_location(guard, place))


def _replace(holder: ast.AST, old: ast.expr, new: ast.expr) -> None:
    for node in ast.walk(holder):
        for name, value in ast.iter_fields(node):
            if value is old:
                setattr(node, name, new)
                return
            if isinstance(value, list) and old in value:
                value[value.index(old)] = new
                return


def _branch_with_waiver(branch: Branch) -> ast.expr:
    test = branch.test
    if branch.form is not Form.TEST:
        return _hook(branch.form.name.lower(), test, test, *start_of(test))
    failures = [
        _hook("branch", node, node, wanted, *start_of(test), index)
        for index, (node, wanted) in enumerate(branch.conditions)
    ]
    passes = _passes(test, failures, branch.holder.lineno)
    return passes if branch.wanted else ast.copy_location(ast.UnaryOp(ast.Not(), passes), test)


def with_waivers(source: object, flags: int) -> object:
    """What to `exec` in place of text, or of a file's code. Errors in the text are left for `exec` to raise."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if isinstance(source, CodeType) and is_user_code(path := source.co_filename):
            text, flags = Path(path).read_bytes(), source.co_flags & LAZY_ANNOTATIONS
            if compile(text, path, "exec", flags, dont_inherit=True) == source:
                loaded_sources.append(path)
                return compile_with_waivers(text, path, flags)
        elif isinstance(source, str) and may_hold_check(source.encode(), ""):
            executed_texts[name := f"<string {len(executed_texts) + 1}>"] = source
            return compile_with_waivers(source, name, flags)
    return source
