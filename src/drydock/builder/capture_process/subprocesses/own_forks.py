"""Keeps the front end's forks from a script that waits for any child of its own."""

import functools
import os
from collections.abc import Callable
from typing import Any

own_forks: set[int] = set()


def _passing_over_ours(wait: Callable[..., Any], takes_number: bool) -> Callable[..., Any]:
    @functools.wraps(wait)
    def wait_for_the_scripts(*arguments: Any, **keywords: Any) -> Any:
        while True:
            result = wait(*arguments, **keywords)
            is_ours = result[0] in own_forks
            own_forks.discard(result[0])
            if not is_ours or (takes_number and arguments[:1] > (0,)):
                return result

    return wait_for_the_scripts


def hide_own_forks() -> None:
    for name in ("wait", "wait3", "wait4", "waitpid"):
        setattr(os, name, _passing_over_ours(getattr(os, name), takes_number=name in ("wait4", "waitpid")))
