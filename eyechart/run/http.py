"""Makes one attempt at a call over HTTP, within a time and a size, and makes its response safe to store.

It follows no redirect to another origin and keeps no cookie. Requests go straight to a requests adapter: the
proxy and the certificates are looked up once, since doing so for each call costs more than recording it.
"""

from __future__ import annotations

import http.client
import io
import logging
import re
import socket
import time
import uuid
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from eyechart.core.files import Json, decode
from eyechart.core.likeliest import openings
from eyechart.core.protocols import body_of, shallow
from eyechart.core.records import LIKELIEST, Call, Image, Model, Response
from eyechart.run.budget import LOST
from eyechart.run.faults import Fault, fault_of
from eyechart.run.providers import Server, is_this_machine, is_trusted, origin
from eyechart.run.secrets import Secrets, url_secrets
from eyechart.store.writing import encode
from eyechart.text import printable
from eyechart.version import VERSION

TIMEOUT = 600.0
CONNECT_TIMEOUT = 5.0
MAX_RESPONSE_BYTES = 8 << 20
MAX_FAILURE_BYTES = 64 << 10  # all of a call's failures share its line in the study
MAX_HOPS = 20
SLOWEST_UPLOAD = 50_000  # bytes a second, for the time that a batch's file is given
THREAD = "eyechart-http"  # the name of the threads that send

_MARK = uuid.uuid4().hex  # stands around an image's number in a request; no text can hold it
_BROKEN = (OSError, urllib3.exceptions.HTTPError)  # requests' own errors are OSErrors
_NOT_SENT = (urllib3.exceptions.ConnectTimeoutError, urllib3.exceptions.ProxyError)  # a refusal is the first
# Other headers can hold cookies, account names and signed links.
_KEPT_HEADERS = re.compile(
    r"content-type|date|server|retry-after(-ms)?|x-should-retry|(x-|x-sie-)?request-id|openai-version"
    r"|x-sie-(error-code|model-revision)"
)
# Routers drop a connection that is silent while a model thinks for minutes, and its reply with it.
_SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1), (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
if hasattr(socket, "TCP_KEEPIDLE"):
    _SOCKET_OPTIONS.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30))

# urllib3 logs whole URLs, and a URL can hold a key.
for _logger in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda line: line.threadName != THREAD)


class Result(NamedTuple):
    """Holds what came of an attempt. It has a fault unless `read` has a reply."""

    response: Json | None  # as it is recorded
    read: Response = Response()
    fault: Fault | None = None


class Received(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    data: bytes


class RequestError(Exception):
    """A request to a batch interface has failed. `status` is that of its response, if it had one."""

    def __init__(self, fault: Fault, status: int = 0) -> None:
        super().__init__(fault.message)
        self.fault, self.status = fault, status
        self.lasting = fault.action in ("skip", "stop")
        # Whether it is certain that the server did not carry it out.
        unsent = not status and (fault.unreachable or fault.action == "stop")
        self.refused = unsent or (400 <= status < 500 and status not in (408, 409, 499))


class _TooLargeError(Exception):
    pass


class _TimedReader(io.RawIOBase):
    """Times all reads together, since a server that trickles never reaches the timeout of one read."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket, self._file = sock, sock.makefile("rb", buffering=0)
        self._deadline = time.monotonic() + (sock.gettimeout() or TIMEOUT)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _TimedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        untimed, self.fp = self.fp, io.BufferedReader(_TimedReader(sock))
        untimed.close()


@cache
def _timed(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _TimedResponse})


class _Adapter(HTTPAdapter):
    """Its connections are kept alive, and their read timeout covers a whole response with its headers."""

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        pool.ConnectionCls = _timed(type(pool).ConnectionCls)
        return pool

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options, socket_options=_SOCKET_OPTIONS)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, **options, socket_options=_SOCKET_OPTIONS)


class Client:
    """Holds the connections to one model's server. Threads may share it."""

    def __init__(self, server: Server, connections: int) -> None:
        self.server, self._key, url = server, server.key(), server.url
        self._root = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._timeout: float = server.settings.get("timeout", TIMEOUT)
        self._connect_timeout = CONNECT_TIMEOUT
        self._headers = server.headers()
        self._headers["user-agent"] = f"eyechart/{VERSION}"
        if url.username:
            login = f"{unquote(url.username)}:{unquote(url.password or '')}"
            self._headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._adapter = _Adapter(pool_maxsize=connections + 1)
        with requests.Session() as environment:
            settings = environment.merge_environment_settings(self._root, {}, None, None, None)
        # A proxy cannot reach this machine's loopback, and would see its key.
        proxy = None if is_this_machine(url) else requests.utils.select_proxy(self._root, settings["proxies"])
        self._verify: Any = settings["verify"]
        self._proxies = {"all": proxy} if proxy else {}
        self._proxy_secrets = Secrets(
            url_secrets(urlsplit("//" + proxy.rpartition("//")[2])) if proxy else []
        )
        self._prepared: dict[str, requests.PreparedRequest] = {}  # by planned URL

    def close(self) -> None:
        self._adapter.close()

    def is_alive(self, seconds: float) -> bool:
        """Returns whether the server answers anything at all, asked without a key."""
        try:
            self._send(requests.Request("GET", self._root).prepare(), seconds)
        except (*_BROKEN, _TooLargeError) as error:
            return not isinstance(_causes(error)[-1], TimeoutError)
        return True

    def payload(self, call: Call, read_image: Callable[[Image], bytes]) -> tuple[Json, bytes]:
        """Returns the headers and the body that the call's protocol writes, with the images in it."""
        model, images = call.arm.model, list[Image]()

        def mark(image: Image) -> str:
            images.append(image)
            return f"{_MARK}{len(images) - 1}{_MARK}"

        request = model.protocol.request(model, call.conversation, mark)
        assert request
        # The base64 goes in last, since looking in it for characters to escape takes longer than sending it.
        pieces = encode(request["body"]).split(_MARK.encode())
        pieces[1::2] = [b64encode(read_image(images[int(number)])) for number in pieces[1::2]]
        return request["headers"], b"".join(pieces)

    def post(self, model: Model, headers: Json, body: bytes) -> Result:
        try:
            received = self._exchange(model.settings["url"], {**headers, **self._headers}, body)
        except _TooLargeError:
            limit = MAX_RESPONSE_BYTES >> 20
            return Result(None, fault=Fault("skip", f"{LOST}: its response is past the limit of {limit} MB"))
        except _BROKEN as error:
            return Result(None, fault=self.safe(self._lost(error)))
        return self.read(model, received)

    def read(self, model: Model, received: Received) -> Result:
        """Returns what came of a call, sent alone or in a batch."""
        secrets = self.server.secrets
        headers = {
            name: secrets.scrub(value)[:1000]
            for name, value in received.headers.items()
            if _KEPT_HEADERS.fullmatch(name)
        }
        head = {"status": received.status, "headers": headers}
        data = self._proxy_secrets.without_keys(secrets.without_keys(received.data))
        response, cleaner = {**head, **_stored(data)}, secrets.without_words(data)
        read = model.protocol.read(response, model.settings)
        if read.reply is None:
            fault = self.safe(fault_of(self.server.provider_name, response))
            return Result({**head, **_stored(cleaner[:MAX_FAILURE_BYTES])}, read, fault)
        if model.answer == LIKELIEST and read.ending != "refused" and not openings(response):
            fault = Fault("stop", "its server returns no log-probabilities, so leave out --why or --answer")
            return Result({**head, **_stored(cleaner[:MAX_FAILURE_BYTES])}, read._replace(reply=None), fault)
        # A placeholder key is taken out too, unless that would change the reply.
        if cleaner != data:
            scrubbed = {**head, **_stored(cleaner)}
            same = model.protocol.read(scrubbed, model.settings) == read
            response = scrubbed if same and openings(scrubbed) == openings(response) else response
        return Result(response, read)

    def request(
        self, method: str, url: str, headers: Json, body: bytes | IO[bytes] | None, *, keyed: bool = True
    ) -> Received:
        """Send one request to a batch interface. Raises RequestError unless it succeeds."""
        size = 0 if body is None or isinstance(body, bytes) else body.seek(0, io.SEEK_END)
        if body is not None and not isinstance(body, bytes):
            body.seek(0)
        headers = {**headers, **self._headers} if keyed else headers
        with self._as_request_error():
            request = requests.Request(method, url, headers, data=body).prepare()
            return self._accepted(self._send(request, self._timeout + size / SLOWEST_UPLOAD))

    def lines(self, url: str, headers: Json) -> Iterator[bytes]:
        """Yields a download's lines as they come. One past the limit on a response comes in pieces."""
        with self._as_request_error():
            request = requests.Request("GET", url, {**headers, **self._headers}).prepare()
            with self._open(request, max(self._timeout, TIMEOUT)) as response:
                if response.status_code != 200:
                    self._accepted(self._whole(response))
                response.raw.decode_content, response.raw.auto_close = True, False
                reader = io.BufferedReader(response.raw)
                yield from iter(lambda: reader.readline(MAX_RESPONSE_BYTES), b"")

    def holds_a_key(self, text: str) -> bool:
        return self.server.secrets.without_keys(text.encode()) != text.encode()

    def _accepted(self, received: Received) -> Received:
        if received.status >= 300:
            data = self._proxy_secrets.without_keys(self.server.secrets.without_keys(received.data))
            response = {"status": received.status, "headers": received.headers, **_stored(data)}
            raise RequestError(self.safe(fault_of(self.server.provider_name, response)), received.status)
        return received

    @contextmanager
    def _as_request_error(self) -> Iterator[None]:
        try:
            yield
        except _TooLargeError:
            raise RequestError(Fault("skip", "a response is past the limit on its size")) from None
        except _BROKEN as error:
            raise RequestError(self.safe(self._lost(error))) from None

    def _exchange(self, planned_url: str, headers: Json, body: bytes) -> Received:
        if planned_url not in self._prepared:
            url = self.server.address(planned_url)
            self._prepared[planned_url] = requests.Request("POST", url).prepare()
        request = self._prepared[planned_url].copy()
        request.headers.update(headers)
        request.prepare_body(body, None)
        received = self._send(request, self._timeout)
        for _ in range(MAX_HOPS):
            onward = self._continuation(request.url or "", received)
            if not onward:
                break
            received = self._send(requests.Request("GET", onward, headers).prepare(), self._timeout)
        return received

    def _continuation(self, url: str, received: Received) -> str | None:
        """Returns where SIE keeps the result of a long call, if it redirects there within its origin."""
        location = received.headers.get("location", "")
        if self.server.provider_name != "sie" or received.status != 303:
            return None
        try:
            target = urljoin(url, location)
            same_origin = "\\" not in location and origin(urlsplit(target)) == origin(self.server.url)
        except ValueError:
            return None
        return target if same_origin and "__modal_attempt_token" in location else None

    def _send(self, request: requests.PreparedRequest, seconds: float) -> Received:
        """Raises one of _BROKEN, or _TooLargeError."""
        return self._whole(self._open(request, seconds))

    def _whole(self, response: requests.Response) -> Received:
        data, raw = bytearray(), response.raw
        try:
            while chunk := raw.read1(1 << 16, decode_content=True):
                data += chunk
                if len(data) > MAX_RESPONSE_BYTES:
                    raise _TooLargeError
        except BaseException:
            raw.close()
            raise
        finally:
            raw.release_conn()
        return Received(response.status_code, dict(response.headers.lower_items()), bytes(data))

    def _open(self, request: requests.PreparedRequest, seconds: float) -> requests.Response:
        """requests holds the upload to the connect timeout too, which a large image on a slow line outlasts.

        The server never had the whole of such a request, so it is sent again, and it and all later requests
        get the full time.
        """
        connect = min(self._connect_timeout, seconds)
        timeout: Any = urllib3.Timeout(total=seconds, connect=connect)
        try:
            return self._adapter.send(request, True, timeout, self._verify, proxies=self._proxies)
        except requests.ConnectionError as error:
            cause = error.args[0]
            stalled = isinstance(cause, urllib3.exceptions.ProtocolError) and isinstance(
                cause.args[-1], TimeoutError
            )
            if not stalled or connect == seconds:
                raise
        self._connect_timeout = max(seconds, self._timeout)
        if not isinstance(request.body, (bytes, str, type(None))):
            requests.utils.rewind_body(request)
        return self._open(request, seconds)

    def _lost(self, error: BaseException) -> Fault:
        causes = _causes(error)
        # The first cause is the plainest, and unlike the last does not quote the URL.
        message = str(causes[-1]) or type(causes[-1]).__name__
        if any(isinstance(cause, _NOT_SENT) for cause in causes):
            return Fault("retry", f"cannot connect to {self._root}: {message}", unreachable=True)
        if "CERTIFICATE_VERIFY_FAILED" in message or "CA certificate bundle" in message:
            return Fault("stop", f"the certificate of {self._root} is not trusted: {message}")
        if isinstance(causes[-1], TimeoutError):
            message = f"no reply within {self._timeout:g} s"
        # SIE may have gone on generating, and would bill the call twice.
        return Fault("skip" if self.server.provider_name == "sie" else "retry", f"{LOST}: {message}")

    def safe(self, fault: Fault) -> Fault:
        message = self._proxy_secrets.scrub(self.server.secrets.scrub(fault.message[:MAX_FAILURE_BYTES]))
        if fault.action == "stop" and not self._key and message.startswith("the key"):
            provider = self.server.provider
            trusted = is_trusted(provider, self.server.url)
            hint = f"set {provider.key_variables[0]}" if trusted else "name its variable with --api-key-env"
            message = f"no key was sent: {hint}{message.removeprefix('the key was refused')}"
        return fault._replace(message=printable(message, 400))


def parsed(data: bytes) -> Any:
    """Returns the data parsed as leniently as a recorded body is, or None if it is not JSON."""
    return body_of({"body_base64": b64encode(data)})


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    return causes


def _stored(data: bytes) -> Json:
    """Keeps strict JSON as it is, and as base64 anything else or what some Python finds nested too deep."""
    try:
        text = data.decode("utf-8")
        if shallow(text) == text:
            return {"body": decode(data)}
    except ValueError:
        pass
    return {"body_base64": b64encode(data).decode()}
