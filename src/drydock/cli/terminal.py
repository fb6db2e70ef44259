"""Results go to standard output; progress and warnings to standard error."""

import contextlib
import sys
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from drydock.views.printing import printable

if TYPE_CHECKING:
    from drydock.jobs import request

_UNWRAPPED = 10_000


def results() -> Console:
    """In a pipe nothing wraps, so that a line can be searched for."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else _UNWRAPPED)


class TerminalReporter:
    """A bar for each target on a terminal. Elsewhere, a line for each long phase."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        self._bars = Progress(*columns, console=self._console, transient=True, disable=not self._console.is_terminal)
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> "TerminalReporter":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._tasks and not self._bars.disable:
            with contextlib.suppress(OSError):  # the terminal has hung up
                self._bars.stop()

    def note(self, message: str) -> None:
        self._console.print(printable(message), markup=False, emoji=False, soft_wrap=True)

    def progress(self, target: str, progress: "request.Progress") -> None:
        if target not in self._tasks:
            self._bars.start()
            self._tasks[target] = self._bars.add_task(f"Compiling for {target}")
        if not progress.phase:
            self._bars.update(self._tasks[target], completed=progress.finished, total=progress.started)
            return
        text = printable(f"{progress.phase} for {target}")
        self._bars.update(self._tasks[target], description=text)
        if self._bars.disable:
            self.note(text)
