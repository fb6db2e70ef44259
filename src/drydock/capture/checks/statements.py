"""Decides whether a failed `assert`, or a branch that is about to fail, is waived."""

import ast
import contextlib
import itertools
import numbers
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, GeneratorType
from typing import Any

from drydock.capture.checks.audit_hooks import auditing
from drydock.capture.checks.bindings import bindings_in
from drydock.capture.checks.blocks import statements_in
from drydock.capture.checks.branches import Branch, Condition, branches_in, endings_of_helper, split_test
from drydock.capture.checks.conditions import Conditions
from drydock.capture.checks.frame_records import FrameRecord, add_check, current_records, latest_records
from drydock.capture.checks.handlers import (
    expectations,
    is_control_flow,
    kind_raised,
    meets_expectation,
    value_of,
    would_fail,
)
from drydock.capture.checks.origin import Origins
from drydock.capture.checks.reads import checking, warn_of_steering
from drydock.capture.checks.rewriting import conditions_of, with_waivers
from drydock.capture.checks.syntax import (
    Position,
    ancestors,
    enclosing_in_scope,
    parent_of,
    root_name,
    sites_of,
    tree_of,
)
from drydock.capture.files import user_frames
from drydock.capture.journal import journal
from drydock.capture.storage import holds_uncomputed, is_tensor


@dataclass
class _Failure:
    is_waived: bool


class _Search(Iterator[object]):
    """The items of a loop that fails when they run out."""

    def __init__(self, values: Iterable[object]) -> None:
        self._remaining, self._ahead = iter(values), list[object]()

    def __next__(self) -> object:
        return self._ahead.pop() if self._ahead else next(self._remaining)

    def has_more(self) -> bool:
        self._ahead = self._ahead or list(itertools.islice(self._remaining, 1))
        return bool(self._ahead)


# By the id of the loop's frame, and where its test starts.
_searches = weakref.WeakValueDictionary[tuple[int, Position], _Search]()


class Statements:
    """What rewritten statements call."""

    def failure(self, condition: object, index: int) -> _Failure | None:
        holds = bool(condition)
        if auditing.is_in_hook:
            return None if holds else _Failure(False)
        note_check()
        is_waived = (not holds or bool(expectations)) and _is_assert_waived(index, holds, _is_uncomputed(condition))
        return None if holds else _Failure(is_waived)

    def branch(self, condition: object, wanted: bool, line: int, column: int, index: int) -> _Failure | None:
        return _branch_failure((line, column), index, bool(condition) == wanted, _is_uncomputed(condition))

    def status(self, value: Any, line: int, column: int) -> Any:
        """A waived one keeps its type, since an exit fails with any 0 that is no `int`."""
        is_number = isinstance(value, numbers.Number) or getattr(value, "shape", None) == ()
        failure = self.branch(value, False, line, column, 0) if is_number else None
        return value * 0 if failure and self.passes(failure, line) else value

    def items(self, values: Iterable[object], line: int, column: int, is_search: bool = False) -> Iterable[object]:
        if auditing.is_in_hook:
            return values
        if is_search:
            _searches[id(next(user_frames(), None)), (line, column)] = search = _Search(values)
            return search
        remaining = iter(values)
        # A filter reads the data only now, and from no expression of the loop's own.
        is_filter = isinstance(remaining, filter) or (
            isinstance(remaining, GeneratorType) and _is_filtering_generator((line, column))
        )
        with checking.active() if is_filter else contextlib.nullcontext():
            first = list(itertools.islice(remaining, 1))
            is_uncomputed = is_filter and checking.reads > 0
        failure = _branch_failure((line, column), 0, not first, is_uncomputed)
        return () if self.passes(failure, line) else itertools.chain(first, remaining)

    def passes(self, failure: _Failure | None, line: int) -> bool:
        if failure and failure.is_waived:
            journal.waive(line)
        return not failure or failure.is_waived

    def is_excused(self, line: int) -> bool:
        return bool(latest_records) and not (checking.is_active or auditing.is_in_hook) and _is_helper_waived(line)

    def executable(self, source: object, function: object, flags: int) -> object:
        return with_waivers(source, flags) if function is exec else source


def note_check() -> None:
    if latest_records:
        add_check(list(current_records()))


def _is_uncomputed(condition: object) -> bool:
    return is_tensor(condition) and holds_uncomputed(condition)


def _is_filtering_generator(position: Position) -> bool:
    frame = next(user_frames(), None)
    tree = tree_of(frame.f_code.co_filename) if frame else None
    source = getattr(branches_in(tree).get(position), "test", None) if tree else None
    return isinstance(source, ast.GeneratorExp) and any(loop.ifs for loop in source.generators)


def _branch_failure(position: Position, index: int, holds: bool, is_uncomputed: bool) -> _Failure | None:
    if auditing.is_in_hook:
        return None if holds else _Failure(False)
    note_check()
    # Until uncomputed data has been read, no branch can depend on it.
    may_be_derived = (not holds or bool(expectations)) and (is_uncomputed or bool(latest_records))
    is_waived = may_be_derived and not checking.is_active and _is_branch_waived(position, index, holds, is_uncomputed)
    return None if holds else _Failure(is_waived)


def _is_assert_waived(index: int, holds: bool, is_uncomputed: bool) -> bool:
    frames = current_records()
    sites = next(iter(frames)).sites if frames else ()
    statement = next((node for site in sites for node in ancestors(site) if isinstance(node, ast.Assert)), None)
    if statement is None:
        return is_uncomputed and not meets_expectation([AssertionError])
    failed, *skipped = map(Condition, conditions_of(statement.test)[index:])
    conditions = Conditions(frames, statement)
    if not (is_uncomputed or conditions.is_derived(failed)):
        return False
    return not meets_expectation([AssertionError]) and not holds and conditions.would_pass(skipped)


def _is_branch_waived(position: Position, index: int, holds: bool, is_uncomputed: bool) -> bool:
    if not (frames := current_records()):
        return False
    record, frame = next(iter(frames.items()))
    tree = tree_of(frame.f_code.co_filename)
    branches = branches_in(tree) if tree else {}
    if (branch := branches.get(position)) is None or record.scope not in ancestors(branch.test):
        return False
    failed, *skipped = branch.conditions[index:]
    conditions = Conditions(frames, branch.holder)
    if not (
        is_uncomputed or conditions.is_derived(failed) or _only_picks_how(frames, branch, failed, [*branches.values()])
    ):
        return False
    kinds = [kind_raised(ending, frame) for ending in branch.endings]
    if meets_expectation(kinds) or holds:
        return False
    if branch.search and (search := _searches.get((id(frame), position))) and search.has_more():
        return False
    if any(is_control_flow(kind, frames) for kind in kinds) or not all(
        would_fail(one, frame) for one in branch.endings
    ):
        warn_of_steering()
        return False
    return conditions.would_pass(skipped)


def _is_helper_waived(line: int) -> bool:
    """A function that only fails was called. The check is the branch that called it, which has been taken already."""
    own = next(user_frames(), None)
    frames = {record: frame for record, frame in current_records().items() if frame is not own}
    tree = tree_of(own.f_code.co_filename) if own else None
    if not (own and tree and frames):
        return False
    helpers = (one for one in statements_in(tree) if isinstance(one, ast.FunctionDef) and one.lineno == line)
    endings = [ending for helper in helpers for ending in endings_of_helper(helper)]
    record, frame = next(iter(frames.items()))
    if (caller := own.f_back) and caller.f_back is frame and caller.f_code.co_name.endswith("comp>"):
        frame = frames[record] = caller  # up to Python 3.11 a comprehension has a frame, and it has no record
    calls = [site for site in sites_of(frame) if isinstance(site, ast.Call)]
    named = [call for call in calls if getattr(value_of(call.func, frame), "__code__", None) is own.f_code]
    guard = next(filter(None, map(_guard_of, named or calls)), None)
    if frame is not own.f_back or not guard or not all(would_fail(ending, own) for ending in endings):
        return False
    holder, ways = guard
    if not any(map(Conditions(frames, holder).explain, ways)):
        return False
    kinds = [kind_raised(ending, own) for ending in endings]
    if meets_expectation(kinds) or any(is_control_flow(kind, frames) for kind in kinds):
        return False
    journal.waived_checks[journal.location(frame.f_code.co_filename, holder.lineno)] = None
    return True


def _guard_of(call: ast.Call) -> tuple[ast.stmt | ast.expr, list[list[Condition]]] | None:
    """What has led to the call, and each list of conditions that would have kept it from doing so."""
    match (statement := parent_of(call)), parent_of(statement):
        case ast.BoolOp(operator, [*tests, last]) as choice, _ if last is call:
            return choice, [split_test(test, isinstance(operator, ast.Or)) for test in tests]
        case ast.Expr(), ast.If(test, _, orelse) as branch:
            return branch, [split_test(test, statement in orelse)]
        case ast.Expr(), ast.For(_, source, body) as loop if statement in body:
            return loop, [[Condition(ast.Call(ast.Name("len"), [source], []), False)]]
    return None


def is_call_waived(names: Sequence[str], kind: type[BaseException], condition: object) -> bool:
    """One of torch's functions has asserted the condition. Only a call from the user's own code is a check."""
    frames = current_records()
    if checking.is_active or not frames:
        return False
    record, frame = next(iter(frames.items()))
    for call in (site for site in record.sites if isinstance(site, ast.Call)):
        if (name := getattr(value_of(call.func, frame), "__name__", "")) in names:
            note_check()
            at = int(name.endswith("_with"))  # these take the error's type first
            named = (one.value for one in call.keywords if one.arg in ("cond", "condition", "i"))
            if test := next(itertools.chain(call.args[at : at + 1], named), None):
                conditions, parts = Conditions(frames, call), split_test(test, True)
                if _is_uncomputed(condition):
                    is_explained = len(parts) == 1 or conditions.would_pass(parts)
                else:
                    is_explained = conditions.explain(parts)
                if is_explained:
                    return not meets_expectation([kind]) and not is_control_flow(kind, frames)
    return False


def _only_picks_how(
    frames: dict[FrameRecord, FrameType], branch: Branch, failed: Condition, branches: Sequence[Branch]
) -> bool:
    """Is this the `if strict:` inside an `if not close:`? Its condition is a setting, and checks nothing itself."""
    record, frame = next(iter(frames.items()))
    match setting := failed.node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(str())]):
            setting = left
    match setting:
        case ast.Name(name):
            values = (binding.value for binding in bindings_in(record.scope) if binding.name == name)
            is_setting = all(isinstance(value, ast.Constant) for value in values)
        case ast.Attribute() if root := root_name(setting):
            is_setting = not is_tensor(value_of(ast.Name(root), frame))
        case _:
            return False
    checks = [other.holder for other in branches]
    around = (outer for outer in enclosing_in_scope(branch.holder) if isinstance(outer, ast.If) and outer not in checks)
    return is_setting and any(Origins(frames).is_derived(record, outer.test) for outer in around)
