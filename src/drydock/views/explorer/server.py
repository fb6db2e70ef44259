"""Serves one page on loopback, at a path that other users of the machine cannot guess."""

import secrets
import socketserver
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from drydock.schema.errors import DrydockError

_LONGEST_WAIT = 25  # seconds
# A path is never used again, since whoever takes the port between two watches learns it from an open tab.
_ELSEWHERE = "Each `drydock explore --watch` has its own address. Open the one that it printed in its terminal"


class PageServer(socketserver.ThreadingTCPServer):
    """A request whose If-None-Match names the current version is held until there is another."""

    daemon_threads = True
    allow_reuse_address = True

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise DrydockError(f"cannot serve on port {port}: {error.strerror}. Choose another with --port.") from None
        self.page_path = f"/{secrets.token_urlsafe(12)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.page_path}"
        self._changed = threading.Condition()
        self._version, self._page = "", b""
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def publish(self, render: Callable[[str], bytes]) -> None:
        version = f'"{secrets.token_hex(8)}"'
        page = render(version)
        with self._changed:
            self._version, self._page = version, page
            self._changed.notify_all()

    def page_after(self, version: str | None) -> tuple[str, bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._version != version, _LONGEST_WAIT)
            return self._version, self._page

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a tab was closed
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def do_GET(self) -> None:
        # A site can point its own name at loopback. The port is not checked, since `ssh -L` may change it.
        host, _, port = self.headers.get("Host", "").partition(":")
        if host not in ("127.0.0.1", "localhost") or (port and not port.isdigit()):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        if not secrets.compare_digest(self.path.encode(), self.server.page_path.encode()):
            self.send_error(HTTPStatus.NOT_FOUND, "No page at this address", _ELSEWHERE)
            return
        known = self.headers.get("If-None-Match")
        version, page = self.server.page_after(known)
        self.send_response(HTTPStatus.NOT_MODIFIED if version == known else HTTPStatus.OK)
        self.send_header("ETag", version)
        self.send_header("Cache-Control", "no-store")
        if version == known:
            self.end_headers()
            return
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is for the build."""
