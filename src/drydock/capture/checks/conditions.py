"""Judges the conditions of an `assert` or a branch that has failed."""

import ast
import contextlib
import itertools
import re
from collections.abc import Sequence
from types import FrameType

from drydock.capture.checks.bindings import Binding, bindings_in, reaching
from drydock.capture.checks.branches import Condition, split_test
from drydock.capture.checks.frame_records import FrameRecord
from drydock.capture.checks.origin import SIZE, Origins
from drydock.capture.checks.reads import checking
from drydock.capture.checks.sizes import differ_in_size
from drydock.capture.checks.syntax import called_name, enclosing_in_scope, end_of, nodes_in, parent_of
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
_QUERIES = {*_CONVERSIONS, "len", "size", "numel", "dim", "stride", "is_contiguous", "isinstance"}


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


def _as_flag(condition: Condition) -> Condition:
    """`count > 0` and `close is True` ask no more than `count` and `close` do."""
    match first := split_test(*condition)[0]:
        case ast.Compare(ast.Name() as flag, [operator], [ast.Constant(0 | True as value)]), wanted:
            if isinstance(operator, ast.Eq | ast.Is):
                return Condition(flag, wanted == bool(value))
            if isinstance(operator, ast.NotEq | ast.IsNot) or (isinstance(operator, ast.Gt) and not value):
                return Condition(flag, wanted != bool(value))
    return first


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
        self._flags: set[ast.expr] = set()  # those being followed, since in a loop two may set each other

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
        return not self._tests_a_value_for_none(condition.node) and not self._fails_whatever_the_data(condition)

    def _fails_whatever_the_data(self, condition: Condition) -> bool:
        is_set = self._was_set_without_data(*_as_flag(condition))
        return is_set or self._fails_by_size(condition) or self._lists_real_failure(condition)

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

    def _tests_a_value_for_none(self, node: ast.expr) -> bool:
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                return self._is_never_none(left)
        return False

    def _is_never_none(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            bindings, last = reaching(self._record.scope, node.id, (), node)
            values = [one.value for one in bindings if not isinstance(one.value, ast.Name) and not one.source]
            return bool(last) and len(values) == len(bindings) and all(map(self._is_never_none, values))
        is_read = isinstance(node, ast.Call) and called_name(node) in (*_CONVERSIONS, "item", "equal", "allclose")
        return is_read or isinstance(node, (ast.BinOp, ast.Compare))

    def _was_set_without_data(self, flag: ast.expr, wanted: bool) -> bool:
        """Is it a flag that several checks share, one of which has failed by itself?"""
        if not isinstance(flag, ast.Name) or flag in self._flags:
            return False
        self._flags.add(flag)
        bindings = reaching(self._record.scope, flag.id, (), flag)[0]
        try:
            return any(self._fails_by_itself(one, wanted) for one in bindings if not (one.source or one.target))
        finally:
            self._flags.remove(flag)

    def _fails_by_itself(self, binding: Binding, wanted: bool) -> bool:
        value, statement = binding.value, parent_of(binding.value)
        spoils = ast.BitAnd if wanted else (ast.BitOr, ast.Add)
        if not (binding.replaces or isinstance(getattr(statement, "op", None), spoils)):
            return False
        way = [statement, *enclosing_in_scope(statement)]
        branches = [(outer, inner) for inner, outer in itertools.pairwise(way) if isinstance(outer, ast.If)]
        if not all(self._surely(outer.test) == (inner in outer.body) for outer, inner in branches):
            return False
        if isinstance(value, ast.Constant):  # with no branch, it is only the value to start from
            return bool(branches) and bool(value.value) != wanted
        parts = split_test(value, wanted)
        is_combined = len(parts) > 1 or not binding.replaces
        if is_combined and any(self._surely(part.node) == (not part.wanted) for part in parts):
            return True
        flags = (part for part in parts if isinstance(part.node, ast.Name) and part.node.id != binding.name)
        return any(self._was_set_without_data(*flag) for flag in flags)

    def _surely(self, node: ast.expr) -> bool | None:
        """What an earlier expression gave, if it owes nothing to uncomputed data and can be evaluated again."""
        parts = list(ast.walk(node))
        names = {part.id for part in parts if isinstance(part, ast.Name)}
        later = (one for one in bindings_in(self._record.scope) if end_of(one.value) >= end_of(node))
        calls = (part for part in parts if isinstance(part, ast.Call))
        if any(one.name in names for one in later) or not all(called_name(call) in _QUERIES for call in calls):
            return None
        if Origins(self._frames).is_derived(self._record, node):
            return None
        with contextlib.suppress(Exception), checking.active():
            value = bool(self._evaluate(node))
            return None if checking.reads else value
        return None

    def _fails_by_size(self, condition: Condition) -> bool:
        is_derived = Origins(self._frames).is_derived
        return self._compares_other_sizes(condition) and not is_derived(self._record, condition.node, (SIZE,))

    def explain(self, parts: Sequence[Condition]) -> bool:
        """Some of these conditions have failed, and nobody saw which. Is uncomputed data the only cause?"""
        if not any(map(self.is_derived, parts)) or any(map(self._fails_whatever_the_data, parts)):
            return False
        return self.would_pass([one for one in parts if not Origins(self._frames).is_derived(self._record, one.node)])

    def would_pass(self, skipped: Sequence[Condition]) -> bool:
        """Evaluate the conditions after a waived one, as a GPU would. Only what no data explains fails them."""
        for condition, wanted in skipped:
            is_derived = Origins(self._frames, unevaluated=condition).is_derived(self._record, condition)
            if is_derived or "super()" in ast.unparse(condition):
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
