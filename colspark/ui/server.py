"""Serves the live page: on loopback alone, and nothing but reads."""

from __future__ import annotations

import errno
import logging
import re
import shlex
import socketserver
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from colspark.core.errors import ColsparkError
from colspark.core.sockets import has_hung_up
from colspark.ui import page, views
from colspark.ui.event_log import EventLogWriter
from colspark.ui.history import History

log = logging.getLogger("colspark")

ADDRESS = "127.0.0.1"
# As in Spark, so that a second application takes the next port.
PORT_RETRIES = 16
# A site that points its own name at 127.0.0.1 could read the page, but its requests carry that name.
# Any port will do, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# A browser opens six connections to a server for all its tabs, so only this many may wait for the end.
MAX_WAITING = 4
# The longest that a program's end is held up by a page that is slow to take its last views.
LAST_VIEWS_SECONDS = 5.0


class PageServer(socketserver.ThreadingTCPServer):
    """Unlike `HTTPServer`, this base class looks up no host name."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, history: History, first_port: int, writer: EventLogWriter | None = None) -> None:
        self.history = history
        self._writer = writer
        # Each open page that waits for the application's end holds one of the places.
        self.places = threading.Semaphore(MAX_WAITING)
        self.is_closing = threading.Event()
        last_port = min(first_port + PORT_RETRIES, 65535)
        for port in range(first_port, last_port + 1):
            try:
                super().__init__((ADDRESS, port), _Handler)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or port == last_port:
                    raise ColsparkError(
                        f"Cannot serve the web page on ports {first_port} to {port}: {error.strerror}."
                        " Set spark.ui.port to another, or to 0 for any free one."
                    ) from error
        self.url = f"http://{ADDRESS}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), name="colspark-page", daemon=True).start()

    def application(self, now: float | None) -> views.View:
        log_file = self._writer and self._writer.path
        command = log_file and shlex.join(["colspark", "report", str(log_file)])
        return views.application(self.history, now) | {"report_command": command}

    def close(self) -> None:
        """The pages that are open get every view first, so that they go on working."""
        self.is_closing.set()
        deadline = time.monotonic() + LAST_VIEWS_SECONDS
        for _ in range(MAX_WAITING):
            self.places.acquire(timeout=max(0, deadline - time.monotonic()))
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A request for the web page failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    # Frees the thread of a connection that a browser opens ahead and never uses.
    timeout = 30

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open this page as 127.0.0.1 or localhost")
        elif path == "/":
            self._send(page.render({}), "text/html")
        elif path == "/api/end":
            self._send_last_views()
        elif (view := self._view(path)) is not None:
            self._send(page.to_json(view), "application/json")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _view(self, path: str) -> views.View | None:
        if path == "/api/application":
            return self.server.application(time.time())
        if match := re.fullmatch(r"/api/jobs/([0-9]{1,18})", path):
            return views.job(self.server.history, int(match[1]), time.time())
        return None

    def _send_last_views(self) -> None:
        """One server-sent event, when the application ends. A browser that gets none asks again."""
        server, stream = self.server, "text/event-stream"
        if not server.places.acquire(blocking=False):
            self._send("", stream)
            return
        try:
            while not server.is_closing.wait(1):
                if has_hung_up(self.connection):
                    return
            last_views = views.everything(server.history) | {"application": server.application(None)}
            self._send(f"data: {page.to_json(last_views)}\n\n", stream)
        finally:
            server.places.release()

    def _send(self, text: str, content_type: str) -> None:
        body = text.encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
