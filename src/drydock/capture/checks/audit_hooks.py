"""Keeps the checks inside audit hooks from being followed.

A hook runs at each import, `id` and read of a frame. To follow its checks would be slow, and would call it again.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any

from drydock.capture.files import is_drydock

Hook = Callable[[str, tuple[Any, ...]], object]


class _Thread(threading.local):
    is_in_hook = False


auditing = _Thread()


def mark_audit_hooks() -> None:
    stock = sys.addaudithook

    def addaudithook(hook: Hook) -> None:
        def marked(event: str, arguments: tuple[Any, ...]) -> None:
            before, auditing.is_in_hook = auditing.is_in_hook, True
            try:
                hook(event, arguments)
            finally:
                auditing.is_in_hook = before

        # One of ours runs a subprocess's whole program, whose checks must be followed.
        stock(hook if is_drydock(sys._getframe(1).f_code.co_filename) else marked)

    sys.addaudithook = addaudithook
