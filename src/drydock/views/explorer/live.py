"""A page that follows a watch. The stages appear at once; SASS and passes follow from a thread."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from drydock.schema.errors import DrydockError
from drydock.schema.kernel import Contents
from drydock.views.explorer.catalogue import Catalogue
from drydock.views.explorer.page import Status, render, save_page
from drydock.views.explorer.server import PageServer
from drydock.views.printing import printable, warn
from drydock.views.tables import counted

_QUIET_SECONDS = 0.2  # the browser gets the processor first


class LivePage:
    def __init__(self, output: Path, title: str, catalogue: Catalogue, port: int) -> None:
        self._output = output
        self._title = title
        self._catalogue = catalogue
        self._contents = Contents(())
        self._data = catalogue.page_data(self._contents)
        self._status = Status(building=True)
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._has_work = threading.Event()
        self._closing = threading.Event()
        self._server = PageServer(port)
        self._publish()
        self._completer = threading.Thread(target=self._complete, daemon=True)
        self._completer.start()
        self.url = self._server.url

    def building(self) -> None:
        self._began = time.monotonic()
        with self._lock:
            self._status = replace(self._status, building=True)
            self._publish()

    def built(self, contents: Contents, warnings: Sequence[str]) -> None:
        with self._lock:
            self._data = self._catalogue.page_data(contents)
            self._contents, self._status = contents, Status(warnings=list(map(printable, warnings)))
            self._publish()
        self._has_work.set()
        variants = counted(sum(len(kernel.variants) for kernel in contents.kernels), "variant")
        warn(f"{self._output}: {variants} in {time.monotonic() - self._began:.2f} s")
        self._began = time.monotonic()

    def failed(self, message: str) -> None:
        """The last good build stays, below the error."""
        with self._lock:
            self._status = Status(error=printable(message))
            self._publish()
        warn(message)

    def close(self) -> None:
        self._closing.set()
        self._has_work.set()
        self._server.close()
        self._completer.join(5)

    def _publish(self) -> None:
        self._server.publish(partial(render, self._title, self._data, self._status))
        if self._contents.kernels and not self._status.building:
            try:
                save_page(self._output, self._title, self._data)
            except DrydockError as error:
                warn(f"warning: {error}")

    def _note(self, message: str) -> None:
        if not self._closing.wait(_QUIET_SECONDS):  # Ctrl-C reaches the compiler before it reaches us
            warn(message)

    def _complete(self) -> None:
        while self._has_work.wait() and not self._closing.wait(_QUIET_SECONDS):
            self._has_work.clear()
            contents = self._contents
            try:
                for ends_batch in self._catalogue.complete(contents, self._note):
                    while self._status.building and not self._closing.wait(_QUIET_SECONDS):
                        pass  # a build gets the processor first too
                    with self._lock:
                        if self._contents is not contents or self._closing.is_set():
                            break
                        if ends_batch:
                            self._data = self._catalogue.page_data(contents)
                            self._publish()
            except DrydockError as error:  # the bundle was overwritten in place
                self._note(f"warning: {error}")
            if self._closing.is_set():
                return
