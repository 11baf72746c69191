"""One attempt at one call over HTTP: what came back, made safe to store, and what it means."""

from __future__ import annotations

import re
import time
from base64 import b64encode
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode
from eyechart.protocols.base import Json, Reply
from eyechart.protocols.hosted import Fault
from eyechart.protocols.parts import shallow
from eyechart.recording.endpoint import Endpoint, Server
from eyechart.recording.models import Model
from eyechart.recording.providers import is_this_machine, key_for, origin
from eyechart.recording.wire import BROKEN, MAX_RESPONSE_BYTES, NOT_SENT, Received, TooLargeError, Wire
from eyechart.text import printable
from eyechart.version import VERSION

TIMEOUT = 600.0
MAX_FAILURE_BYTES = 64 << 10  # all of a call's failures share its line in the study
MAX_HOPS = 20

# Others can hold cookies, account names and signed links.
_KEPT_HEADERS = re.compile(
    r"content-type|date|server|retry-after(-ms)?|x-should-retry|(x-|x-sie-)?request-id|openai-version"
    r"|x-sie-(error-code|model-revision)"
)


class Result(NamedTuple):
    """Either a reply or a fault."""

    response: Json | None
    reply: Reply | None = None
    fault: Fault | None = None
    retry_after: float = 0.0


class Client:
    """The connections to one model. Safe to share between threads."""

    def __init__(self, model: Model, server: Server, connections: int) -> None:
        try:
            self._key = key_for(server.provider, server.url, model.settings.get("api_key_env"))
        except InputError as error:
            raise InputError(f"{model.name}: {error.message}") from None
        self._server = server
        self._timeout: float = model.settings.get("timeout", TIMEOUT)
        self._wire = Wire(server.url, connections + 1)
        self._headers = {"user-agent": f"eyechart/{VERSION}"}
        if server.url.username:
            login = f"{unquote(server.url.username)}:{unquote(server.url.password or '')}"
            self._headers["authorization"] = f"Basic {b64encode(login.encode()).decode()}"

    def close(self) -> None:
        self._wire.close()

    def is_alive(self, seconds: float) -> bool:
        """Whether the server answers anything at all, asked without a key."""
        try:
            self._wire.send("GET", self._wire.root, {}, None, seconds)
        except (*BROKEN, TooLargeError) as error:
            return not isinstance(_causes(error)[-1], TimeoutError)
        return True

    def post(self, endpoint: Endpoint, payload: bytes) -> Result:
        try:
            answer = self._exchange(endpoint, payload)
        except TooLargeError:
            return Result(
                None, fault=Fault("skip", f"a response is past the limit of {MAX_RESPONSE_BYTES >> 20} MB")
            )
        except BROKEN as error:
            return Result(None, fault=self._safe(self._lost(endpoint, error)))
        secrets, protocol = self._server.secrets, endpoint.protocol
        headers = {
            name: secrets.scrub(value)[:1000]
            for name, value in answer.headers.items()
            if _KEPT_HEADERS.fullmatch(name)
        }
        head = {"status": answer.status, "headers": headers}
        data = self._wire.secrets.without_keys(secrets.without_keys(answer.data))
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

    def _exchange(self, endpoint: Endpoint, payload: bytes) -> Received:
        protocol = endpoint.protocol
        headers = {
            **endpoint.headers,
            **(protocol.authorization(self._key) if self._key else {}),
            **self._headers,
        }
        answer = self._wire.send("POST", endpoint.url, headers, payload, self._timeout)
        for _ in range(MAX_HOPS):
            location = answer.headers.get("location", "")
            if not protocol.continues_at(answer.status, location) or not self._is_here(location):
                break
            answer = self._wire.send("GET", urljoin(endpoint.url, location), headers, None, self._timeout)
        return answer

    def _is_here(self, location: str) -> bool:
        try:
            target = urlsplit(urljoin(self._wire.root, location))
            return "\\" not in location and origin(target) == origin(self._server.url)
        except ValueError:
            return False

    def _lost(self, endpoint: Endpoint, error: BaseException) -> Fault:
        causes = _causes(error)
        # The first cause is the plainest, and unlike the last does not quote the URL.
        said = str(causes[-1]) or type(causes[-1]).__name__
        if any(isinstance(cause, NOT_SENT) for cause in causes):
            return Fault("retry", f"cannot connect to {self._wire.root}: {said}", unreachable=True)
        if "CERTIFICATE_VERIFY_FAILED" in said or "CA certificate bundle" in said:
            return Fault("stop", f"the certificate of {self._wire.root} is not trusted: {said}")
        if isinstance(causes[-1], TimeoutError):
            said = f"no reply within {self._timeout:g} s"
        return Fault("retry" if endpoint.protocol.resend_lost else "skip", f"the call was lost: {said}")

    def _safe(self, fault: Fault) -> Fault:
        message = self._wire.secrets.scrub(self._server.secrets.scrub(fault.message[:MAX_FAILURE_BYTES]))
        if fault.action == "stop" and not self._key and message.startswith("the key"):
            variable = self._server.provider.key_variables[0]
            hint = (
                f"set {variable}"
                if is_this_machine(self._server.url)
                else "name its variable with --api-key-env"
            )
            message = f"no key was sent: {hint}{message.removeprefix('the key was refused')}"
        return fault._replace(message=printable(message, 400))


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    return causes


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
