"""The contents of a script or a bundle: once, or again whenever it, or a module that it imports, is saved."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, Protocol

from drydock.builder.api import build_contents
from drydock.builder.paths import check_input
from drydock.bundle import read_bundle
from drydock.bundle.records import MAGIC
from drydock.bundle.sources import with_used_source
from drydock.jobs.pool.workers import Workers
from drydock.jobs.processes import private_folder
from drydock.jobs.reporting import Reporter
from drydock.jobs.request import BuildOptions, Progress
from drydock.schema.errors import DrydockError, UsageError
from drydock.schema.kernel import Contents
from drydock.views.explorer.watch.files import WatchedFiles
from drydock.views.explorer.watch.runner import Superseded, WarmRunner


class Page(Protocol):
    def building(self) -> None: ...

    def built(self, contents: Contents, warnings: Sequence[str]) -> None: ...

    def failed(self, message: str) -> None: ...


class _WatchReporter:
    """Keeps one build's warnings, and passes on only the notes that the last build did not have."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._earlier: list[str] = []
        self._notes: list[str] = []

    def note(self, message: str) -> None:
        self._notes.append(message)
        if message not in self._earlier:
            self._reporter.note(message)

    def progress(self, target: str, progress: Progress) -> None:
        """The page shows that a build is under way."""

    def restart(self) -> None:
        self._earlier, self._notes = self._notes or self._earlier, []

    def warnings(self) -> list[str]:
        return [note for note in self._notes if "warning: " in note]


def _watch_script(options: BuildOptions, reporter: Reporter, page: Page) -> NoReturn:
    notes, is_first = _WatchReporter(reporter), True
    with (
        private_folder() as folder,
        contextlib.closing(WarmRunner(Path(folder))) as runner,
    ):
        while True:
            runner.files = files = WatchedFiles(options.script.absolute())
            notes.restart()
            page.building()
            try:
                contents = build_contents(options, notes, runner).contents
                files.close(failed=False)
                page.built(contents, notes.warnings())
            except Superseded:
                is_first = False
                files.wait_for_save()
                continue
            except DrydockError as error:
                if is_first and isinstance(error, UsageError):  # no edit can fix the command line
                    raise
                files.close(failed=True)
                page.failed(str(error))
            is_first = False
            files.wait_for_change()


def _shareable(bundle: Path) -> Contents:
    return with_used_source(read_bundle(bundle))


def _watch_bundle(path: Path, page: Page) -> NoReturn:
    try:
        while True:
            files = WatchedFiles(path)
            try:
                page.built(_shareable(path), ())
            except DrydockError as error:
                page.failed(str(error))
            files.wait_for_change()
    finally:
        Workers.abort_all()  # the page may be compiling passes


def _names_bundle(options: BuildOptions) -> bool:
    if options.module:
        return False
    path = options.script
    check_input(path, "script or bundle")
    is_bundle = path.suffix == ".dock"
    with contextlib.suppress(OSError), path.open("rb") as file:
        is_bundle |= file.read(len(MAGIC)) == MAGIC
    if is_bundle and replace(options, jobs=None) != BuildOptions(path):
        raise UsageError(f"{path} is built already, so the options of a build do not apply. Name the script instead.")
    return is_bundle


def contents_of(options: BuildOptions, reporter: Reporter) -> Contents:
    """`options.script` may be a bundle."""
    return _shareable(options.script) if _names_bundle(options) else build_contents(options, reporter).contents


def watch_input(options: BuildOptions, reporter: Reporter, page: Page) -> NoReturn:
    """Runs until the process is interrupted. After that, the process can compile nothing more."""
    if _names_bundle(options):
        _watch_bundle(options.script, page)
    _watch_script(options, reporter, page)
