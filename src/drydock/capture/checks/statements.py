"""Decides whether a failed `assert`, or a branch that is about to fail, is waived."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType

from drydock.capture.checks.bindings import bindings_in
from drydock.capture.checks.branches import Branch, Condition, branches_in, endings_of, split_test, statements_in
from drydock.capture.checks.conditions import Conditions
from drydock.capture.checks.frame_records import FrameRecord, add_check, current_records, latest_records
from drydock.capture.checks.handlers import expectations, is_control_flow, kind_raised, meets_expectation, value_of
from drydock.capture.checks.origin import Origins
from drydock.capture.checks.reads import checking, warn_of_steering
from drydock.capture.checks.rewriting import conditions_of, with_waivers
from drydock.capture.checks.syntax import Position, ancestors, enclosing_in_scope, parent_of, root_name, tree_of
from drydock.capture.files import user_frames
from drydock.capture.journal import journal
from drydock.capture.storage import holds_uncomputed, is_tensor


@dataclass
class _Failure:
    is_waived: bool


class Statements:
    """What rewritten statements call."""

    def failure(self, condition: object, index: int) -> _Failure | None:
        holds = bool(condition)
        note_check()
        is_waived = (not holds or bool(expectations)) and _is_assert_waived(index, holds, _is_uncomputed(condition))
        return None if holds else _Failure(is_waived)

    def branch(self, condition: object, wanted: bool, line: int, column: int, index: int) -> _Failure | None:
        holds = bool(condition) == wanted
        note_check()
        # Until uncomputed data has been read, no branch can depend on it.
        may_be_derived = (not holds or bool(expectations)) and bool(latest_records) and not checking.is_active
        is_waived = may_be_derived and _is_branch_waived((line, column), index, holds, _is_uncomputed(condition))
        return None if holds else _Failure(is_waived)

    def passes(self, failure: _Failure | None, line: int) -> bool:
        if failure and failure.is_waived:
            journal.waive(line)
        return not failure or failure.is_waived

    def is_excused(self, line: int) -> bool:
        return bool(latest_records) and not checking.is_active and _is_helper_waived(line)

    def executable(self, source: object, function: object, flags: int) -> object:
        return with_waivers(source, flags) if function is exec else source


def note_check() -> None:
    if latest_records:
        add_check(list(current_records()))


def _is_uncomputed(condition: object) -> bool:
    return is_tensor(condition) and holds_uncomputed(condition)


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
    if any(is_control_flow(kind, frames) for kind in kinds):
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
    kinds = [kind_raised(ending, own) for helper in helpers for ending in endings_of(helper.body)]
    record, frame = next(iter(frames.items()))
    call = next((parent_of(site) for site in record.sites if isinstance(parent_of(site), ast.Expr)), None)
    if frame is not own.f_back or not call or not isinstance(branch := parent_of(call), ast.If):
        return False
    conditions, parts = Conditions(frames, branch), split_test(branch.test, call in branch.orelse)
    if not any(map(conditions.is_derived, parts)) or any(map(conditions.fails_by_size, parts)):
        return False
    if meets_expectation(kinds) or any(is_control_flow(kind, frames) for kind in kinds):
        return False
    if is_waived := conditions.would_pass(parts):
        journal.waived_checks[journal.location(frame.f_code.co_filename, branch.lineno)] = None
    return is_waived


def _only_picks_how(
    frames: dict[FrameRecord, FrameType], branch: Branch, failed: Condition, branches: Sequence[Branch]
) -> bool:
    """Is this the `if strict:` inside an `if not close:`? Its condition is a setting, and checks nothing itself."""
    record, frame = next(iter(frames.items()))
    match failed.node:
        case ast.Name(name):
            values = (binding.value for binding in bindings_in(record.scope) if binding.name == name)
            is_setting = all(isinstance(value, ast.Constant) for value in values)
        case ast.Attribute() if root := root_name(failed.node):
            is_setting = not is_tensor(value_of(ast.Name(root), frame))
        case _:
            return False
    checks = [other.holder for other in branches]
    around = (outer for outer in enclosing_in_scope(branch.holder) if isinstance(outer, ast.If) and outer not in checks)
    return is_setting and any(Origins(frames).is_derived(record, outer.test) for outer in around)
