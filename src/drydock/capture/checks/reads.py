"""Notes each time that host code reads uncomputed data."""

import ast
import threading

from drydock.capture.checks.trails import current_trails, record_read
from drydock.capture.checks.usage import Use, Uses
from drydock.capture.journal import journal

_WARNING = (
    "this reads data that a kernel may have written, but kernels do not run during a build,"
    " so later launches may differ from those on a GPU"
)


class _Checking(threading.local):
    """Set while a function such as `assert_close` runs: its reads are its own business."""

    is_active = False
    reads = 0


checking = _Checking()
_uses: dict[tuple[tuple[ast.expr, ...], ...], Use] = {}


def note_uncomputed_read(*, decides_shape: bool = False) -> None:
    if checking.is_active:
        checking.reads += 1
        return
    live = current_trails()
    trails = list(live)
    record_read(trails, decides_shape)
    call_chain = tuple(trail.sites for trail in trails)
    if call_chain not in _uses:
        _uses[call_chain] = Uses(live).of_sites(trails[0].sites) if trails else Use.OTHER
    if _uses[call_chain] is not Use.REPORTED:
        journal.last_read = journal.current_place()
    if _uses[call_chain] is Use.OTHER:
        journal.warn(_WARNING)
