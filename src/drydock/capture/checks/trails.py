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
    callee: "Trail | None" = None


@dataclass
class _Visit:
    """The last check that ran under an expression, and when the evaluation before that one ended."""

    callee: object = None
    time: int = 0
    previous_time: int = 0


@dataclass(eq=False)
class Trail:
    """Kept in the frame's `f_trace`, the one place that lives exactly as long as a frame and keeps no local alive."""

    scope: Scope
    tracer: Any
    caller: "Trail | None" = None
    # Where the frame was when it was last seen, and where its caller was then.
    sites: tuple[ast.expr, ...] = ()
    call_sites: tuple[ast.expr, ...] = ()
    reads: dict[ast.expr, Read] = field(default_factory=dict)
    visits: dict[tuple[ast.expr, ...], _Visit] = field(default_factory=dict)

    def __call__(self, frame: FrameType, event: str, argument: object) -> "Trail":
        if self.tracer:
            self.tracer = self.tracer(frame, event, argument) or self.tracer
        return self

    def previous_visit(self) -> int:
        """When a check last ran during an earlier evaluation of the current expression, or 0."""
        return self.visits.get(self.sites, _Visit()).previous_time


# The last call of each function that read uncomputed data. It may have stored the value where others can reach it.
latest_trails: dict[Scope, Trail] = {}


def current_trails() -> dict[Trail, FrameType]:
    """The trails of this thread's frames, innermost first."""
    trails = dict(_trails_on_stack())
    for trail, caller in itertools.pairwise(trails):
        trail.caller, trail.call_sites = caller, caller.sites
    return trails


def _trails_on_stack() -> Iterator[tuple[Trail, FrameType]]:
    for frame in user_frames():
        if frame.f_code.co_name not in _INLINE_CODE and (sites := sites_of(frame)):
            trail = frame.f_trace
            if not isinstance(trail, Trail):
                trail = frame.f_trace = Trail(scope_of(sites[0]), tracer=trail)
            trail.sites = sites
            yield trail, frame


def record_read(trails: list[Trail], decides_shape: bool) -> None:
    time = next(_clock)
    for callee, trail in zip([None, *trails], trails, strict=False):
        latest_trails[trail.scope] = trail
        for site in trail.sites:
            read = trail.reads.setdefault(site, Read())
            read.time = time
            if callee:
                read.callee = callee
            else:
                read.is_direct = True
                read.decides_shape |= decides_shape


def record_check(trails: list[Trail]) -> None:
    time = next(_clock)
    for callee, trail in zip([object(), *trails], trails, strict=False):
        visit = trail.visits.setdefault(trail.sites, _Visit())
        if visit.callee is not callee:
            visit.callee, visit.previous_time = callee, visit.time
        visit.time = time
