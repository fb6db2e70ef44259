"""Notes each time that host code reads uncomputed data."""

import ast
import contextlib
import threading
from collections.abc import Iterator

from drydock.capture.checks.branches import check_around
from drydock.capture.checks.frame_records import FrameRecord, add_read, current_records
from drydock.capture.checks.usage import Use, Uses
from drydock.capture.journal import journal
from drydock.capture.storage import note_host_has_uncomputed

_WARNING = (
    "this reads data that a kernel may have written, but kernels do not run during a build,"
    " so later launches may differ from those on a GPU"
)
_LEFT_OUT = (
    "this reads values from a tensor too large to keep in a run without data, so they are made up,"
    " and what depends on them may differ from a run on a GPU"
)


class _Checking(threading.local):
    """Active while a function such as `assert_close` runs. Its reads are counted, and give no warning."""

    is_active = False
    reads = 0

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        was_active, earlier = self.is_active, self.reads
        self.is_active, self.reads = True, 0
        try:
            yield
        finally:
            self.is_active, self.reads = was_active, self.reads + earlier * was_active


checking = _Checking()
_uses: dict[tuple[tuple[ast.expr, ...], ...], Use] = {}


def note_uncomputed_read(*, decides_shape: bool = False, left_out: bool = False) -> None:
    if checking.is_active:
        checking.reads += 1
        if left_out:
            journal.waive()
        return
    note_host_has_uncomputed()
    frames = current_records()
    records = list(frames)
    add_read(records, decides_shape)
    if left_out:
        _report_left_out(records)
        return
    call_chain = tuple(record.sites for record in records)
    if call_chain not in _uses:
        _uses[call_chain] = Uses(frames).of_sites(records[0].sites) if records else Use.OTHER
    if _uses[call_chain] is not Use.REPORTED:
        journal.last_read = journal.current_location()
    if _uses[call_chain] is Use.OTHER:
        journal.warn(_WARNING)


def warn_of_steering() -> None:
    """What was read for a check has turned out to choose the program's way."""
    journal.last_read = journal.current_location()
    journal.warn(_WARNING)


def _report_left_out(records: list[FrameRecord]) -> None:
    """Report every read of made-up values. A check of them proves nothing, and printing them misleads."""
    if line := next(filter(None, map(check_around, records[0].sites if records else ())), None):
        journal.waive(line)
    else:
        journal.last_left_out = journal.current_location()
        journal.warn(_LEFT_OUT)
