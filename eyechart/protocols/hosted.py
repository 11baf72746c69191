"""What an API over HTTP adds to a protocol: how to ask, and what to do about a response that holds no reply.

Unlike reading, these may change from release to release, since a study keeps each request as it was sent.
"""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from base64 import b64decode
from typing import Any, Literal, NamedTuple

from eyechart.protocols.base import Json, Protocol, Reply
from eyechart.protocols.parts import at, body_of, objects, words

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|_(?:spend|usage)_limit_(?:exceeded|reached)"
    r"|credit balance is too low"
)
_BAD_KEY = re.compile(r"API key (?:not valid|expired)|invalid_api_key|authentication_error")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|invalid model", re.IGNORECASE)


class Image(NamedTuple):
    media_type: str
    data: str  # its base64, or what stands in for that

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class Question(NamedTuple):
    model: str  # as its provider names it
    prompt: str
    image: Image | None


class Fault(NamedTuple):
    """Why an attempt had no reply, and what follows from that.

    `retry` it; retry and `slow` down; `skip` this call; or `stop` the model, whose every call would fail.
    """

    action: Literal["retry", "slow", "skip", "stop"]
    message: str
    attempts: int = 6
    unreachable: bool = False


class Hosted(Protocol):
    question_keys: frozenset[str]  # those of a body that hold the model, the prompt and the image
    context_keys: frozenset[str] = frozenset()  # those that would show the model anything else
    resend_lost = True  # whether a call may be sent again when its connection broke
    max_image_bytes: int | None = None
    max_image_side: int | None = None

    @abstractmethod
    def endpoint(self, base: str, model: str) -> str:
        """The path to post to, from that of the base URL."""

    @abstractmethod
    def question(self, question: Question) -> Json:
        """The part of a body that is under `question_keys`."""

    @abstractmethod
    def cap(self, model: str, max_tokens: int) -> Json:
        """The fields that limit a reply's length."""

    @abstractmethod
    def reasoning(self, model: str, max_tokens: int) -> Json:
        """The fields that turn reasoning on. Raises ValueError if the cap leaves it no room."""

    @abstractmethod
    def read_body(self, body: Json, response: Json) -> Reply | None:
        """The reply in the body of a 200."""

    def headers(self, fields: Json) -> dict[str, str]:
        return {"accept": "application/json", "content-type": "application/json"}

    def authorization(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def continues_at(self, status: int, location: str) -> bool:
        """Whether a redirect within the origin leads to the result of this very call."""
        return False

    def read_reply(self, response: Json) -> Reply | None:
        body = body_of(response)
        return (
            self.read_body(body, response) if response.get("status") == 200 and type(body) is dict else None
        )

    def fault(self, response: Json) -> Fault:
        """For a response that holds no reply."""
        status: int = response["status"]
        error = error_in(body_of(response))
        said = words(error.get("message"))
        codes = " ".join(
            map(words, (error.get("type"), error.get("code"), at(error, "details", "error_code")))
        )
        message = f"HTTP {status}: {said or codes.strip() or _no_reply(response)}"
        if status == 200 and type(error.get("code")) is int:
            status = error["code"]
        headers = response["headers"]
        if cause := _lasting_cause(status, f"{codes} {said}", headers):
            return Fault("stop", f"{cause} ({message})")
        advice = headers.get("x-should-retry")
        if advice == "false":
            return Fault("skip", message)
        if status in (402, 429) or "rate_limit" in codes:
            return Fault("slow", message, attempts=8)
        passing = advice == "true" or status < 300 or status in (408, 409) or status >= 500
        return Fault("retry" if passing else "skip", message)


def error_in(body: Any) -> Json:
    """The error of a response, wherever this server puts it."""
    body = (objects(body) or [body])[0]
    choices = objects(at(body, "choices"))
    found = at(body, "error") or at(body, "detail") or (choices and choices[0].get("error")) or body
    if isinstance(found, str):
        return {"message": found}
    return found if isinstance(found, dict) else {}


def _no_reply(response: Json) -> str:
    """A gateway's page, or an error in no usual place, is quoted as it came."""
    if "body" in response:
        body = json.dumps(response["body"], ensure_ascii=False)
    else:
        body = " ".join(b64decode(response["body_base64"]).decode("utf-8", "replace").split())
    return f"no reply in the response: {body}" if body else "an empty response"


def _lasting_cause(status: int, said: str, headers: Json) -> str | None:
    if status in (401, 403) or _BAD_KEY.search(said):
        return "the key was refused"
    if _SPENT.search(said) or (status == 402 and "retry-after" not in headers):
        return "the credit is spent"
    if status in (404, 405) or (status < 500 and _NO_MODEL.search(said)):
        return "no such model at this URL"
    return "the server redirects, so give its new URL" if 300 <= status < 400 else None


def versioned(base: str) -> str:
    """For APIs whose SDKs take a base URL without the version, which people often add."""
    return base if re.search(r"/v\d\w*$", base) else f"{base}/v1"
