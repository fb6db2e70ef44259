"""Remembers, for each call of a user's function, which of its expressions read uncomputed data."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from drydock.capture.checks.syntax import Scope, scope_of, sites_of
from drydock.capture.files import user_frames

_clock = itertools.count(1)
_INLINE_CODE = ("<lambda>", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


@dataclass
class Read:
    """What evaluating one expression did."""

    time: int = 0
    is_direct: bool = False
    decides_shape: bool = False
    callee: "FrameRecord | None" = None


@dataclass
class _Visit:
    """When a check last ran inside an expression, in the latest evaluation and in the one before."""

    callee: object = None
    time: int = 0
    previous_time: int = 0


@dataclass(eq=False)
class FrameRecord:
    """The reads of one frame. It is stored in `f_trace`, which dies with the frame and keeps no local alive."""

    scope: Scope
    tracer: Any
    caller: "FrameRecord | None" = None
    # Where the frame was when it was last seen, and where its caller was then.
    sites: tuple[ast.expr, ...] = ()
    call_sites: tuple[ast.expr, ...] = ()
    reads: dict[ast.expr, Read] = field(default_factory=dict)
    # For each call that compared two arrays: did their shapes differ, every time?
    unequal_shapes: dict[ast.expr, bool] = field(default_factory=dict)
    visits: dict[tuple[ast.expr, ...], _Visit] = field(default_factory=dict)

    def __call__(self, frame: FrameType, event: str, argument: object) -> "FrameRecord":
        if self.tracer:
            self.tracer = self.tracer(frame, event, argument) or self.tracer
        return self

    def previous_visit(self) -> int:
        """When a check last ran during an earlier evaluation of the current expression, or 0."""
        return self.visits.get(self.sites, _Visit()).previous_time


# The last call of each function that read uncomputed data. It may have stored the value where others can reach it.
latest_records: dict[Scope, FrameRecord] = {}


def current_records() -> dict[FrameRecord, FrameType]:
    """The records of this thread's frames, innermost first."""
    records = dict(_records_on_stack())
    for record, caller in itertools.pairwise(records):
        record.caller, record.call_sites = caller, caller.sites
    return records


def _records_on_stack() -> Iterator[tuple[FrameRecord, FrameType]]:
    for frame in user_frames():
        if frame.f_code.co_name not in _INLINE_CODE and (sites := sites_of(frame)):
            record = frame.f_trace
            if not isinstance(record, FrameRecord):
                record = frame.f_trace = FrameRecord(scope_of(sites[0]), tracer=record)
            record.sites = sites
            yield record, frame


def add_read(records: list[FrameRecord], decides_shape: bool) -> None:
    time = next(_clock)
    for callee, record in zip([None, *records], records, strict=False):
        latest_records[record.scope] = record
        for site in record.sites:
            read = record.reads.setdefault(site, Read())
            read.time = time
            if callee:
                read.callee = callee
            else:
                read.is_direct = True
                read.decides_shape |= decides_shape


def add_check(records: list[FrameRecord]) -> None:
    time = next(_clock)
    for callee, record in zip([object(), *records], records, strict=False):
        visit = record.visits.setdefault(record.sites, _Visit())
        if visit.callee is not callee:
            visit.callee, visit.previous_time = callee, visit.time
        visit.time = time
