"""The server of the page. It shows one screen at a time, and takes one answer to it.

It listens on loopback, and answers a request only if that has the secret path and its own host and origin.
No path is looked up on the disk: there are the page's three files, and the images of the screens so far.
"""

from __future__ import annotations

import json
import logging
import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from eyechart.core.files import EyechartError, Json, decode, get, require
from eyechart.core.records import Image
from eyechart.page.screen import Answer, Screen

log = logging.getLogger(__name__)

MOST_BYTES = 1 << 20  # of an answer
_FILES = {"": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_DONE = "You have finished. Your answers are saved, and you can close this page."
_STOPPED = "eyechart has stopped. Your answers so far are saved, and its terminal says how to go on."


class Page:
    """The server starts, and a browser is opened, when the first screen is asked."""

    def __init__(self, invitation: str, read_image: Callable[[Image], bytes]) -> None:
        """`invitation` is logged with the address."""
        self._invitation, self._read_image = invitation, read_image
        self.finished = False  # its user sets this once nothing is left to ask
        self._server: _Server | None = None
        self._changed = threading.Condition()
        self._screen: Screen | None = None  # None from an answer until the next screen
        self._number = 0  # of the screen
        self._answer: Answer | None = None
        self._waiting = 0  # requests for the next screen
        self._images: dict[str, Image] = {}

    def __enter__(self) -> Page:
        return self

    def __exit__(self, *_: object) -> None:
        if self._server:
            self._show(Screen("eyechart", [("", _DONE if self.finished else _STOPPED)]))
            with self._changed:
                self._changed.wait_for(lambda: not self._waiting, 2)
            self._server.shutdown()
            self._server.server_close()

    def ask(self, screen: Screen) -> Answer:
        """The page waits from its answer until the next screen, so save the answer before asking again."""
        self._show(screen)
        self._server = self._server or self._start()
        with self._changed:
            while not self._answer:  # on Windows, Ctrl-C ends no wait without a limit
                self._changed.wait(0.5)
            return self._answer

    def _show(self, screen: Screen) -> None:
        with self._changed:
            self._images.update((image.name, image) for image in (*screen.images, *screen.upcoming))
            self._screen, self._number, self._answer = screen, self._number + 1, None
            self._changed.notify_all()

    def _start(self) -> _Server:
        server = _Server(self)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_address[1]}/{server.secret}/"
        log.warning("%s: %s", self._invitation, address)
        # Without a display, Python would start a text browser in this terminal.
        has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
        if has_display or sys.platform in ("darwin", "win32"):
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        return server

    def exchange(self, sent: Json | None, send: Callable[[Json], None]) -> None:
        """Take an answer, if it is the first to the screen that is shown, and `send` the screen after it."""
        with self._changed:
            taken = sent is not None and self._screen and get(sent, "number", int) == self._number
            if taken and sent and self._screen:
                self._answer, self._screen = self._screen.answer(sent), None
                self._changed.notify_all()
            self._waiting += 1
            while not self._screen:
                self._changed.wait()
            shown = {**self._screen.as_json(), "number": self._number, "late": bool(sent and not taken)}
        try:
            send(shown)
        finally:
            with self._changed:
                self._waiting -= 1
                self._changed.notify_all()

    def file(self, name: str) -> tuple[bytes, str] | None:
        """Returns the bytes and the media type of an image or a file of the page, or None."""
        if image := self._images.get(name):
            return self._read_image(image), image.media_type
        if name in _FILES:
            path = Path(__file__).with_name(name or "page.html")
            return path.read_bytes(), f"{_FILES[name]}; charset=utf-8"
        return None


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, page: Page) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.page, self.secret = page, secrets.token_urlsafe(24)

    def handle_error(self, *_: object) -> None:
        log.debug("a request failed", exc_info=True)  # as it does when a tab is closed


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if (name := self._name()) is None:
            return self._send(403, b"This is not the address that eyechart has printed.")
        if name == "screen":
            return self.server.page.exchange(None, self._send_screen)
        try:
            file = self.server.page.file(name)
        except (EyechartError, OSError) as error:
            log.warning("%s", error)
            file = None
        return self._send(200, *file) if file else self._send(404, b"There is no such file.")

    def do_POST(self) -> None:
        if self._name() != "screen" or "Origin" not in self.headers:
            return self._send(403, b"Only eyechart's own page may answer.")
        try:
            require(0 < (size := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES, "it is too long")
            require(isinstance(sent := decode(self.rfile.read(size)), dict), "it is no JSON object")
            return self.server.page.exchange(sent, self._send_screen)
        except ValueError as error:
            return self._send(400, f"The answer was not taken: {error}".encode(errors="replace"))

    def _name(self) -> str | None:
        """Returns the path after the secret, or None if the request could be another site's or user's."""
        host, port = self.headers.get("Host"), self.server.server_address[1]
        secret, slash, name = self.path.removeprefix("/").partition("/")
        trusted = (
            host in (f"127.0.0.1:{port}", f"localhost:{port}")
            and self.headers.get("Origin") in (None, f"http://{host}")
            and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        )
        return name if trusted and slash else None

    def _send_screen(self, screen: Json) -> None:
        self._send(200, json.dumps(screen).encode(), "application/json")

    def _send(self, status: int, body: bytes, media_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": media_type, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Nothing is logged, since each path holds the secret."""
