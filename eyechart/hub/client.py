"""Listing and downloading a published folder: in parallel, resumably, each file checked as it lands.

The token goes to the Hub's own origin and nowhere else. A listing says only how large a file is and what it
hashes to, and never where it is written.
"""

from __future__ import annotations

import logging
import os
import re
import shutil
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import NamedTuple
from urllib import request
from urllib.parse import quote, urljoin, urlsplit

from eyechart.core.files import Json, decode, get
from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.hub.pins import Address, user_cache
from eyechart.store.writing import file_pin
from eyechart.version import VERSION

TIMEOUT_SECONDS = 20
MOST_REDIRECTS = 10
PAUSES = (0.5, 2, 8)  # seconds before each new try after a fault of the server
MOST_LIMITS = 6  # rate limits that one request waits out
LONGEST_WAIT = 600  # seconds; the Hub's window is 300

WORKERS = 8
MOST_PAGES = 1000
MOST_PAGE_BYTES = 64 << 20
MOST_STALLS = 3  # tries in a row that bring nothing new

_log = logging.getLogger(__name__)


class Hub:
    def __init__(self, token: str | None = None) -> None:
        self.endpoint = endpoint()
        self.stopped = threading.Event()  # ends every wait and download
        self._token = _checked(token or _own_token())
        # No handler for redirects: urllib's would hand the token to any host.
        self._opener = request.OpenerDirector()
        for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler):
            self._opener.add_handler(handler())

    def tree_url(self, source: Address) -> str:
        tree = f"{self.endpoint}/api/datasets/{source.dataset}/tree/{source.revision}/{quote(source.path)}"
        return tree.rstrip("/") + "?recursive=true"

    def file_url(self, source: Address, name: str) -> str:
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
        _log.info("waiting %d s for the Hub's rate limit", seconds)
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
    home = os.environ.get("HF_HOME") or user_cache() / "huggingface"
    saved = Path(os.path.expandvars(os.environ.get("HF_TOKEN_PATH") or Path(home, "token"))).expanduser()
    if not token and os.path.isfile(saved):
        token = saved.read_text(encoding="latin-1")
    return token


def _checked(token: str) -> str:
    # http.client would refuse it too, with the token in its message.
    if not re.fullmatch(r"[!-~]*", token.strip()):
        raise InputError("the Hugging Face token holds a space or a character that no token has")
    return token.strip()


class Remote(NamedTuple):
    size: int
    pin: str | None  # None where the Hub lists no digest of the content


def list_files(hub: Hub, source: Address) -> dict[str, Remote]:
    """By name within the study."""
    found = {}
    url, prefix = hub.tree_url(source), source.path_of("")
    for _ in range(MOST_PAGES):
        with hub.get(url, source.url) as response:
            try:
                for entry in decode(response.read(MOST_PAGE_BYTES)):
                    if get(entry, "type", str) == "file" and get(entry, "path", str).startswith(prefix):
                        found[entry["path"][len(prefix) :]] = Remote(
                            get(entry, "size", int), _listed_pin(entry)
                        )
            except (OSError, HTTPException, KeyError, TypeError, ValueError):
                raise IncompleteError(f"{source.url}: the Hub's answer is not a whole listing") from None
            following = re.search(r'<([^<>]+)>\s*;\s*rel="?next', response.headers.get("Link", ""))
        if not following:
            return found
        url = urljoin(url, following[1])
    raise IncompleteError(f"{source.url}: the listing is past the limit of {MOST_PAGES:,} pages")


def _listed_pin(entry: Json) -> str | None:
    # For a large file, `oid` is that of a pointer to it.
    if entry.get("lfs"):
        return f"sha256:{entry['lfs']['oid']}"
    return (
        f"git-sha1:{entry['oid']}"
        if len(get(entry, "oid", str, "")) == 40 and not entry.get("xetHash")
        else None
    )


def download(hub: Hub, source: Address, wanted: Mapping[str, Remote], folder: Path) -> None:
    """The first failure stops the others. Whatever has arrived is kept for the next try."""
    had = sum((folder / name).stat().st_size for name in wanted if (folder / name).exists())
    needed = sum(max(remote.size, 0) for remote in wanted.values()) - had
    if needed > shutil.disk_usage(folder).free:
        raise IncompleteError(f"{source.url}: {needed // 10**6:,} MB more will not fit in {folder.parent}")
    with ThreadPoolExecutor(WORKERS) as pool:
        jobs = [pool.submit(_download, hub, source, name, wanted[name], folder / name) for name in wanted]
        try:
            for job in as_completed(jobs):
                job.result()
        except BaseException:
            hub.stopped.set()
            pool.shutdown(cancel_futures=True)
            raise


def _download(hub: Hub, source: Address, name: str, remote: Remote, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    stalls = 0
    resumed = path.stat().st_size
    while (had := path.stat().st_size) < remote.size:
        if stalls == MOST_STALLS or hub.stopped.is_set():
            raise IncompleteError(f"{source.url}/{name}: the download broke off; fetch again to resume")
        _continue(hub, source, name, remote, path)
        stalls = 0 if path.stat().st_size > had else stalls + 1
    if remote.pin and (actual := file_pin(path, remote.pin.partition(":")[0])) != remote.pin:
        path.unlink()
        if not resumed:
            raise EvidenceError(f"{source.url}/{name}: changed: it should be {remote.pin}, and is {actual}")
        _download(hub, source, name, remote, path)  # what an earlier try left may be the part at fault


def _continue(hub: Hub, source: Address, name: str, remote: Remote, path: Path) -> None:
    """Add what one request brings, and never more than the listed size."""
    had = path.stat().st_size
    headers = {"Range": f"bytes={had}-"} if had else {}
    response = hub.get(hub.file_url(source, name), f"{source.url}/{name}", headers)
    with response, path.open("ab" if response.status == 206 else "wb") as file:
        while not hub.stopped.is_set():
            try:
                chunk = response.read1(min(1 << 20, remote.size - file.tell()))
            except (OSError, HTTPException):
                break
            if not chunk:
                break
            file.write(chunk)
