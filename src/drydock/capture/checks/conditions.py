"""Judges the conditions of an `assert` or a branch that has failed."""

import ast
import re
from collections.abc import Sequence
from types import FrameType

from drydock.capture.checks.bindings import bindings_in
from drydock.capture.checks.branches import Condition, split_test
from drydock.capture.checks.frame_records import FrameRecord
from drydock.capture.checks.origin import SIZE, Origins
from drydock.capture.checks.reads import checking
from drydock.capture.checks.sizes import differ_in_size
from drydock.capture.checks.syntax import called_name, nodes_in
from drydock.capture.storage import holds_uncomputed

# An operand that calls only these can be evaluated a second time.
_CONVERSIONS = {
    "tolist",
    "cpu",
    "numpy",
    "detach",
    "flatten",
    "view",
    "reshape",
    "list",
    "tuple",
    "range",
    "int",
    "float",
    "approx",
}


def _list_wanted_empty(condition: Condition) -> str | None:
    match condition:
        case (ast.Name(name) | ast.Call(ast.Name("len"), [ast.Name(name)]), False):
            return name
        case (
            ast.Compare(ast.Name(name), [operator], [ast.List([])])
            | ast.Compare(ast.Call(ast.Name("len"), [ast.Name(name)]), [operator], [ast.Constant(0)]),
            wanted,
        ) if isinstance(operator, ast.Eq if wanted else (ast.NotEq, ast.Gt)):
            return name
    return None


def _pattern_of(text: ast.AST) -> str:
    """It matches each string that the expression may give."""
    match text:
        case ast.Constant(str(value)):
            return re.escape(value)
        case ast.JoinedStr(parts):
            return "".join(map(_pattern_of, parts))
        case ast.List([]):
            return "(?!)"
    return ".*"


class Conditions:
    def __init__(self, frames: dict[FrameRecord, FrameType], statement: ast.AST) -> None:
        self._frames, self._statement = frames, statement
        self._record, self._frame = next(iter(frames.items()))

    def _evaluate(self, node: ast.expr) -> object:
        code = compile(ast.Expression(node), self._frame.f_code.co_filename, "eval", dont_inherit=True)
        return eval(code.replace(co_name="<lambda>"), {**self._frame.f_globals, **self._frame.f_locals})

    def _compares_other_sizes(self, condition: Condition) -> bool:
        match condition:
            case (ast.Compare(left, [ast.Eq()], [right]), True) | (ast.Compare(left, [ast.NotEq()], [right]), False):
                calls = (node for node in ast.walk(condition.node) if isinstance(node, ast.Call))
                if all(called_name(call) in _CONVERSIONS for call in calls):
                    try:
                        with checking.active():
                            return differ_in_size(self._evaluate(left), self._evaluate(right))
                    except Exception:  # such as a private name, which only its class's code can spell
                        return False
        return False

    def is_derived(self, condition: Condition) -> bool:
        """Did uncomputed data decide this condition?"""
        if isinstance(condition.node, ast.Constant):
            return Origins(self._frames).is_controlled(self._record, self._statement)
        if not Origins(self._frames).is_derived(self._record, condition.node):
            return False
        return not self.fails_by_size(condition) and not self._lists_real_failure(condition)

    def _lists_real_failure(self, condition: Condition) -> bool:
        """A script may collect its failures and check the list. Each message's text shows which branch added it."""
        name = _list_wanted_empty(split_test(*condition)[0])
        if not name or type(messages := self._frame.f_locals.get(name)) is not list:
            return False
        returns = (node for node in nodes_in(self._record.scope) if isinstance(node, ast.Return))
        if any(Origins(self._frames).is_controlled(self._record, node) for node in returns):
            return False
        real, doubtful = ["(?!)"], ["(?!)"]
        for binding in (one for one in bindings_in(self._record.scope) if one.name == name):
            is_text = isinstance(binding.value, (ast.Constant, ast.JoinedStr))
            is_real = is_text and not Origins(self._frames).is_controlled(self._record, binding.value, collects=True)
            (real if is_real else doubtful).append(_pattern_of(binding.value))
        return any(
            re.fullmatch("|".join(real), message, re.DOTALL)
            and not re.fullmatch("|".join(doubtful), message, re.DOTALL)
            for message in messages
            if isinstance(message, str)
        )

    def fails_by_size(self, condition: Condition) -> bool:
        is_derived = Origins(self._frames).is_derived
        return self._compares_other_sizes(condition) and not is_derived(self._record, condition.node, (SIZE,))

    def would_pass(self, skipped: Sequence[Condition]) -> bool:
        """Evaluate the conditions after a waived one, as a GPU would. Only what no data explains fails them."""
        for condition, wanted in skipped:
            if Origins(self._frames).is_derived(self._record, condition) or "super()" in ast.unparse(condition):
                continue
            try:
                with checking.active():
                    value = self._evaluate(condition)
                    if not (bool(value) == wanted or checking.reads or holds_uncomputed(value)):
                        return False
            except (RuntimeError, ValueError):  # as for dtypes, devices and shapes
                if not checking.reads:
                    raise
            except Exception:  # it relied on the condition that was waived
                continue
        return True
