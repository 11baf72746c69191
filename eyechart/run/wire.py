"""Bytes to and from one server, within a time and a size. It follows no redirect and keeps no cookie.

requests finds the proxy and the certificates and sets the connections up, once. A session would do that again
for every call, which costs more than all the rest of recording it.
"""

from __future__ import annotations

import logging
import socket
import time
from functools import cached_property
from typing import Any, NamedTuple, cast
from urllib.parse import SplitResult, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from eyechart.recording.providers import is_this_machine
from eyechart.recording.redaction import Secrets, url_secrets

CONNECT_TIMEOUT = 5.0
MAX_RESPONSE_BYTES = 8 << 20

BROKEN = (OSError, urllib3.exceptions.HTTPError)
NOT_SENT = (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError)  # a refusal is the first
THREAD = "eyechart-lane"  # the name of those that send

# Routers drop a connection that is silent while a model thinks for minutes, and its reply with it.
_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
if hasattr(socket, "TCP_KEEPIDLE"):
    _SOCKET_OPTIONS.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30))

# urllib3 logs whole URLs, and a URL can hold a key.
for _logger in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda line: line.threadName != THREAD)


class Received(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    data: bytes


class TooLargeError(Exception):
    pass


class _Patient(urllib3.connection.HTTPConnection):
    """Quick to give up on connecting, and then as patient with an upload as with the reply."""

    def connect(self) -> None:
        seconds = cast(float, self.timeout)
        self.timeout = min(CONNECT_TIMEOUT, seconds)
        super().connect()
        self.timeout = seconds
        self.sock.settimeout(seconds)


class Wire:
    def __init__(self, url: SplitResult, connections: int) -> None:
        self.root = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._adapter = HTTPAdapter(pool_maxsize=connections)
        with requests.Session() as session:
            found = session.merge_environment_settings(self.root, {}, None, None, None)
        # A proxy cannot reach this machine's loopback, and would see its key.
        proxy = None if is_this_machine(url) else requests.utils.select_proxy(self.root, found["proxies"])
        self._verify = found["verify"]
        self._proxies = {"all": proxy} if proxy else {}
        self._targets: dict[str, str] = {}
        self.secrets = Secrets(url_secrets(urlsplit("//" + proxy.rpartition("//")[2])) if proxy else [])

    def close(self) -> None:
        self._adapter.close()

    def send(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> Received:
        """Raises one of BROKEN, or TooLargeError."""
        deadline = time.monotonic() + seconds
        answer = self._pool.urlopen(
            method,
            self._target(url),
            body,
            headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=seconds,
            preload_content=False,
        )
        data = bytearray()
        try:
            while chunk := answer.read1(1 << 16, decode_content=True):
                data += chunk
                if len(data) > MAX_RESPONSE_BYTES:
                    raise TooLargeError
                # The socket's timeout is for each read, which a server that trickles spaces never reaches.
                if time.monotonic() > deadline and not answer.closed:
                    raise TimeoutError
        except BaseException:
            answer.close()
            raise
        finally:
            answer.release_conn()
        return Received(
            answer.status, {name.lower(): value for name, value in answer.headers.items()}, bytes(data)
        )

    @cached_property
    def _pool(self) -> Any:
        request = requests.Request("GET", self.root).prepare()
        pool: Any = self._adapter.get_connection_with_tls_context(request, self._verify, self._proxies)
        self._adapter.cert_verify(pool, self.root, self._verify, None)  # type: ignore[no-untyped-call]
        pool.ConnectionCls = type("Connection", (_Patient, pool.ConnectionCls), {})
        pool.conn_kw["socket_options"] = _SOCKET_OPTIONS
        return pool

    def _target(self, url: str) -> str:
        """What the request line names: the path, or for a plain proxy the whole URL."""
        if url not in self._targets:
            self._targets[url] = self._adapter.request_url(
                requests.Request("GET", url).prepare(), self._proxies
            )
        return self._targets[url]
