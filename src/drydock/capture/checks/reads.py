"""Host code reading tensor data."""

import threading


class _Reads(threading.local):
    uncomputed = 0


counts = _Reads()


def note_read(uncomputed: bool, *, decides_shape: bool = False) -> None:
    counts.uncomputed += uncomputed
