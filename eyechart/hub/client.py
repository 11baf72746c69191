"""GET requests to the Hub. The token goes to the Hub's own origin and nowhere else."""

from __future__ import annotations

import logging
import os
import re
import threading
from collections.abc import Callable, Mapping
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib import request
from urllib.parse import quote, urljoin, urlsplit

from eyechart.errors import IncompleteError, InputError
from eyechart.evidence.hub.source import Source, user_cache
from eyechart.version import VERSION

TIMEOUT_SECONDS = 20
MOST_REDIRECTS = 10
PAUSES = (0.5, 2, 8)  # seconds before each new try after a fault of the server
MOST_LIMITS = 6  # rate limits that one request waits out
LONGEST_WAIT = 600  # seconds; the Hub's window is 300

_log = logging.getLogger(__name__)


class Hub:
    def __init__(self, say: Callable[[str], None], token: str | None = None) -> None:
        """`say` is given each line of progress."""
        self.endpoint = endpoint()
        self.say = say
        self.stopped = threading.Event()  # ends every wait and download
        self._token = _checked(token or _own_token())
        # No handler for redirects: urllib's would hand the token to any host.
        self._opener = request.OpenerDirector()
        for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler):
            self._opener.add_handler(handler())

    def tree_url(self, source: Source) -> str:
        tree = f"{self.endpoint}/api/datasets/{source.dataset}/tree/{source.revision}/{quote(source.path)}"
        return tree.rstrip("/") + "?recursive=true"

    def file_url(self, source: Source, name: str) -> str:
        path = quote(source.path_of(name))
        return f"{self.endpoint}/datasets/{source.dataset}/resolve/{source.revision}/{path}"

    def get(self, url: str, what: str, headers: Mapping[str, str] | None = None) -> HTTPResponse:
        """A successful response, still to be read. Messages name `what`, as a URL can hold a signature."""
        pauses, limits = iter(PAUSES), 0
        while True:
            response = self._follow(url, what, headers or {})
            if response.status in (200, 206):
                return response
            response.close()
            code = response.headers.get("X-Error-Code", "")
            answer = f"{what}: the Hub answered {response.status} {code}".rstrip()
            if code == "EgressLimitReached":
                raise IncompleteError(f"{answer}: its download quota is used up, so try again later")
            if response.status == 429:
                limits += 1
                self._wait_out(response, answer, limits)
            elif response.status in (401, 403, 404):
                hint = "HF_TOKEN cannot read it" if self._token else "it is private and needs HF_TOKEN"
                raise InputError(f"{answer}: it is not there, or {hint}")
            elif response.status >= 500 and (pause := next(pauses, None)) is not None:
                self._sleep(pause)
            else:
                raise IncompleteError(f"{answer}; fetch again to resume")

    def _wait_out(self, response: HTTPResponse, answer: str, limits: int) -> None:
        headers = response.headers
        stated = re.search(r"\bt=([0-9]{1,9})", headers.get("RateLimit", "")) or re.fullmatch(
            r"([0-9]{1,9})", headers.get("Retry-After", "").strip()
        )
        seconds = int(stated[1]) if stated else 2**limits
        if limits > MOST_LIMITS or seconds > LONGEST_WAIT:
            raise IncompleteError(f"{answer}: its rate limit has not lifted; fetch again later to resume")
        self.say(f"waiting {seconds} s for the Hub's rate limit")
        self._sleep(seconds)

    def _sleep(self, seconds: float) -> None:
        if self.stopped.wait(seconds):
            raise IncompleteError("the fetch was stopped")

    def _follow(self, url: str, what: str, headers: Mapping[str, str]) -> HTTPResponse:
        try:
            for _ in range(MOST_REDIRECTS):
                response = self._send(url, headers)
                _log.debug("%s: %s", what, response.status)
                if response.status not in (301, 302, 303, 307, 308):
                    return response
                response.close()
                url = urljoin(url, response.headers.get("Location", ""))
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            host = urlsplit(url).hostname
            raise IncompleteError(f"{what}: cannot reach {host} ({reason}); check the network") from None
        except ValueError:
            raise IncompleteError(f"{what}: the Hub pointed to something that is not a web address") from None
        raise IncompleteError(f"{what}: the Hub redirected more than {MOST_REDIRECTS} times")

    def _send(self, url: str, headers: Mapping[str, str]) -> HTTPResponse:
        origin = urlsplit(url)[:2]
        if origin[0] not in ("http", "https"):
            raise ValueError
        sent = {"User-Agent": f"eyechart/{VERSION}", **headers}
        if self._token and origin == urlsplit(self.endpoint)[:2]:
            sent["Authorization"] = f"Bearer {self._token}"
        response: HTTPResponse = self._opener.open(
            request.Request(url, headers=sent), timeout=TIMEOUT_SECONDS
        )
        return response


def endpoint() -> str:
    url = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    if not re.fullmatch(r"https?://[^/@\s]+(?:/\S*)?", url):
        raise InputError("HF_ENDPOINT must be an address such as https://huggingface.co")
    return url


def _own_token() -> str:
    """HF_TOKEN, or else the one that `hf auth login` saved, so that a publisher can fetch a private study."""
    token = os.environ.get("HF_TOKEN", "")
    saved = Path(os.environ.get("HF_HOME") or user_cache() / "huggingface").expanduser() / "token"
    if not token and os.path.isfile(saved):
        token = saved.read_text(encoding="latin-1")
    return token


def _checked(token: str) -> str:
    # http.client would refuse it too, with the token in its message.
    if not re.fullmatch(r"[!-~]*", token.strip()):
        raise InputError("the Hugging Face token holds a space or a character that no token has")
    return token.strip()
