"""One attempt at one call over HTTP: what came back, made safe to store, and what it means.

A session would look proxies up and parse cookies on every call, and would follow redirects. So the
environment is read once, and prepared requests go straight to the adapter.
"""

from __future__ import annotations

import re
import socket
import time
from base64 import b64encode
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode
from eyechart.protocols.base import Json, Reply
from eyechart.protocols.hosted import Fault
from eyechart.protocols.parts import shallow
from eyechart.recording.endpoint import Endpoint, Server
from eyechart.recording.models import Model
from eyechart.recording.providers import is_this_machine, key_for, origin
from eyechart.recording.redaction import Secrets, url_secrets
from eyechart.text import printable
from eyechart.version import VERSION

TIMEOUT = 600.0
CONNECT_TIMEOUT = 5.0
MAX_RESPONSE_BYTES = 8 << 20
MAX_FAILURE_BYTES = 64 << 10  # all of a call's failures share its line in the study
MAX_HOPS = 20

# Others can hold cookies, account names and signed links.
_KEPT_HEADERS = re.compile(
    r"content-type|date|server|retry-after(-ms)?|x-should-retry|(x-|x-sie-)?request-id|openai-version"
    r"|x-sie-(error-code|model-revision)"
)
_BROKEN = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors
_NOT_SENT = (
    urllib3.exceptions.ConnectTimeoutError,
    urllib3.exceptions.ProxyError,
)  # refusals are among the first


class Result(NamedTuple):
    """Either a reply or a fault."""

    response: Json | None
    reply: Reply | None = None
    fault: Fault | None = None
    retry_after: float = 0.0


class _TooLargeError(Exception):
    pass


class _Adapter(HTTPAdapter):
    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        # Routers drop a connection that is silent while a model thinks for minutes, and its reply with it.
        keep_alive = [
            (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        ]
        if hasattr(socket, "TCP_KEEPIDLE"):
            keep_alive.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30))
        super().init_poolmanager(*args, socket_options=keep_alive, **options)


class Client:
    """The connections to one model. Safe to share between threads."""

    def __init__(self, model: Model, server: Server, connections: int) -> None:
        try:
            self._key = key_for(server.provider, server.url, model.settings.get("api_key_env"))
        except InputError as error:
            raise InputError(f"{model.name}: {error.message}") from None
        self._server = server
        self._timeout: float = model.settings.get("timeout", TIMEOUT)
        self._root = f"{server.url.scheme}://{server.url.netloc.rpartition('@')[2]}/"
        self._adapter = _Adapter(pool_maxsize=connections + 1)
        with requests.Session() as session:
            found = session.merge_environment_settings(self._root, {}, None, None, None)
        # A proxy cannot reach this machine's loopback, and would see its key.
        proxy = (
            None if is_this_machine(server.url) else requests.utils.select_proxy(self._root, found["proxies"])
        )
        self._options: dict[str, Any] = {
            "verify": found["verify"],
            "proxies": {"all": proxy} if proxy else {},
        }
        self._proxy_secrets = Secrets(
            url_secrets(urlsplit(proxy if proxy and "//" in proxy else f"//{proxy}"))
        )
        self._prepared: dict[tuple[str, ...], requests.PreparedRequest] = {}

    def close(self) -> None:
        self._adapter.close()

    def is_alive(self, seconds: float) -> bool:
        """Whether the server answers anything at all, asked without a key."""
        try:
            request = requests.Request("GET", self._root).prepare()
            self._adapter.send(request, timeout=seconds, **self._options).close()
        except _BROKEN as error:
            return not isinstance(error, requests.Timeout)
        return True

    def post(self, endpoint: Endpoint, payload: bytes) -> Result:
        try:
            answer, data = self._exchange(endpoint, payload)
        except _TooLargeError:
            return Result(
                None, fault=Fault("skip", f"a response is past the limit of {MAX_RESPONSE_BYTES >> 20} MB")
            )
        except _BROKEN as error:
            return Result(None, fault=self._safe(self._lost(endpoint, error)))
        secrets, protocol = self._server.secrets, endpoint.protocol
        headers = {
            name: secrets.scrub(value[:1000])
            for name, value in answer.headers.lower_items()
            if _KEPT_HEADERS.fullmatch(name)
        }
        head = {"status": answer.status_code, "headers": headers}
        data = self._proxy_secrets.without_keys(secrets.without_keys(data))
        response = {**head, **_stored(data)}
        reply = protocol.read_reply(response)
        cleaner = secrets.without_words(data)
        if reply is None:
            fault = self._safe(protocol.fault(response))
            return Result(
                {**head, **_stored(cleaner[:MAX_FAILURE_BYTES])}, None, fault, _retry_after(headers)
            )
        if cleaner != data and protocol.read_reply(scrubbed := {**head, **_stored(cleaner)}) == reply:
            response = scrubbed
        return Result(response, reply)

    def _exchange(self, endpoint: Endpoint, payload: bytes) -> tuple[requests.Response, bytes]:
        deadline = time.monotonic() + self._timeout
        request = self._prepare(endpoint).copy()
        request.body = payload
        request.headers["Content-Length"] = str(len(payload))
        for _ in range(MAX_HOPS + 1):
            timeout = (min(CONNECT_TIMEOUT, self._timeout), self._timeout)
            with self._adapter.send(request, stream=True, timeout=timeout, **self._options) as answer:
                data = _read(answer, deadline)
            location = answer.headers.get("location", "")
            if not endpoint.protocol.continues_at(answer.status_code, location) or not self._is_here(
                location
            ):
                break
            request.prepare_url(urljoin(endpoint.url, location), None)
            request.method, request.body = "GET", None
            request.headers.pop("Content-Length", None)
        return answer, data

    def _is_here(self, location: str) -> bool:
        try:
            target = urlsplit(urljoin(self._root, location))
            return "\\" not in location and origin(target) == origin(self._server.url)
        except ValueError:
            return False

    def _prepare(self, endpoint: Endpoint) -> requests.PreparedRequest:
        key = (endpoint.url, *endpoint.headers.values())
        if key not in self._prepared:
            headers = {**endpoint.headers, "user-agent": f"eyechart/{VERSION}"}
            if self._key:
                headers.update(endpoint.protocol.authorization(self._key))
            url = self._server.url
            login = (
                (unquote(url.username).encode(), unquote(url.password or "").encode())
                if url.username
                else None
            )
            self._prepared[key] = requests.Request("POST", endpoint.url, headers, auth=login).prepare()
        return self._prepared[key]

    def _lost(self, endpoint: Endpoint, error: BaseException) -> Fault:
        causes = [error]
        while cause := causes[-1].__cause__ or causes[-1].__context__:
            causes.append(cause)
        # The first cause is the plainest, and unlike the last does not quote the URL.
        said = str(causes[-1]) or type(causes[-1]).__name__
        if any(isinstance(cause, _NOT_SENT) for cause in causes):
            return Fault("retry", f"cannot connect to {self._root[:-1]}: {said}", unreachable=True)
        if "CERTIFICATE_VERIFY_FAILED" in said or "CA certificate bundle" in said:
            return Fault("stop", f"the certificate of {self._root[:-1]} is not trusted: {said}")
        if isinstance(causes[-1], TimeoutError):
            said = f"no reply within {self._timeout:g} s"
        return Fault("retry" if endpoint.protocol.resend_lost else "skip", f"the call was lost: {said}")

    def _safe(self, fault: Fault) -> Fault:
        message = self._proxy_secrets.scrub(self._server.secrets.scrub(fault.message[:MAX_FAILURE_BYTES]))
        if fault.action == "stop" and not self._key and message.startswith("the key"):
            variable = self._server.provider.key_variables[0]
            hint = (
                f"set {variable}"
                if is_this_machine(self._server.url)
                else "name its variable with --api-key-env"
            )
            message = f"no key was sent: {hint}{message.removeprefix('the key was refused')}"
        return fault._replace(message=printable(message, 400))


def _read(answer: requests.Response, deadline: float) -> bytes:
    """The timeout of requests is for each read, which a server that trickles spaces would never reach."""
    data = bytearray()
    while chunk := answer.raw.read1(1 << 16, decode_content=True):
        data += chunk
        if len(data) > MAX_RESPONSE_BYTES:
            raise _TooLargeError
        if time.monotonic() > deadline and not answer.raw.closed:
            raise TimeoutError
    return bytes(data)


def _stored(data: bytes) -> Json:
    """Strict JSON as it is. Anything else, or nested deeper than every Python can parse, as base64."""
    try:
        text = data.decode("utf-8")
        if shallow(text) == text:
            return {"body": decode(data)}
    except ValueError:
        pass
    return {"body_base64": b64encode(data).decode()}


def _retry_after(headers: dict[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]*)?", headers.get(name, "")):
            return float(headers[name]) * unit
    try:
        date = parsedate_tz(headers.get("retry-after"))
        return max(0.0, mktime_tz(date) - time.time()) if date else 0.0
    except (OverflowError, ValueError):
        return 0.0
