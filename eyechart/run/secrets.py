"""Keeping secrets out of studies, logs and messages, however a server spells them back."""

from __future__ import annotations

import os
import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from urllib.parse import SplitResult, unquote

REDACTED = "[redacted]"
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_PUBLIC_PARAMETERS = ("api-version", "api_version")
_PLAIN_SEGMENT = re.compile(r".{0,7}|[a-z]{1,12}([-_][a-z]{1,12})?")
_COLLECTIONS = ("deployments", "endpoints", "locations", "models", "projects", "serving-endpoints")


class Secrets:
    """A placeholder key such as EMPTY or "anything" is a `word`: a model may say it without any leak."""

    def __init__(self, secrets: Iterable[str]) -> None:
        found = sorted({secret for secret in secrets if len(secret) >= 4}, key=len, reverse=True)
        words = [s for s in found if len(s) < 8 or (len(s) < 16 and (s.isalpha() or s.isdigit()))]
        keys = [secret for secret in found if secret not in words]
        spellings = [*map(_spellings, keys), *(re.escape(core) for key in keys for core in _in_base64(key))]
        # Even a word is a key where it follows the name of one.
        spellings += [rf"(?:(?<=Bearer )|(?<=key=)){_spellings(word)}" for word in words]
        self._keys = _either(spellings)
        self._words = _either([rf"(?<![\w\\]){_spellings(word)}(?!\w)" for word in words])

    def without_keys(self, data: bytes) -> bytes:
        return self._keys.sub(REDACTED.encode(), data) if self._keys else data

    def without_words(self, data: bytes) -> bytes:
        return self._words.sub(REDACTED.encode(), data) if self._words else data

    def scrub(self, text: str) -> str:
        data = text.encode("utf-8", "replace")
        return self.without_words(self.without_keys(data)).decode("utf-8", "replace")


def environment_secrets() -> Secrets:
    """For the errors of a Python callable, which may wrap any API."""
    return _secrets(tuple(value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)))


_secrets = cache(Secrets)


def url_secrets(url: SplitResult) -> list[str]:
    """Whatever in a URL may be a credential: the user, the password and the values in the query."""
    user, password = unquote(url.username or ""), unquote(url.password or "")
    values = [unquote(pair.split("=", 1)[-1]) for pair in url.query.split("&") if not _is_public(pair)]
    return [password or user, *([f"{user}:{password}"] if password else []), *values]


def path_tokens(url: SplitResult) -> list[str]:
    """The segments of a path that may be a credential: all but short ones, words and resources' names."""
    segments = url.path.split("/")
    return [
        unquote(segment)
        for before, segment in zip(segments, segments[1:])
        if before not in _COLLECTIONS and not _PLAIN_SEGMENT.fullmatch(segment)
    ]


def public_url(url: SplitResult, secrets: Secrets, tokens: Collection[str]) -> str:
    pairs = [
        pair if _is_public(pair) else re.sub(r"^([^=]*=(?!=*$))?.*", rf"\1{REDACTED}", pair)
        for pair in url.query.split("&")
        if pair
    ]
    path = "/".join(REDACTED if unquote(segment) in tokens else segment for segment in url.path.split("/"))
    path = secrets.without_keys(path.encode()).decode()
    return SplitResult(url.scheme, url.netloc.rpartition("@")[2], path, "&".join(pairs), "").geturl()


def _is_public(pair: str) -> bool:
    return pair.partition("=")[0] in _PUBLIC_PARAMETERS


def _either(patterns: list[str]) -> re.Pattern[bytes] | None:
    return re.compile("|".join(patterns).encode()) if patterns else None


def _spellings(secret: str) -> str:
    """Each character as it is, or escaped as JSON (once or twice), a URL or HTML would have it."""
    return "".join(
        rf"(?:{re.escape(char)}|\\{{1,4}}(?i:u{ord(char):04x})"
        + ("" if char.isascii() and char.isalnum() else _escapes(char))
        + ")"
        for char in secret
    )


def _escapes(char: str) -> str:
    quoted = "".join(f"%{byte:02x}" for byte in char.encode())
    return rf"|\\{{1,4}}{re.escape(char)}|(?i:{quoted}|&#x{ord(char):x};)|&#{ord(char)};"


def _in_base64(key: str) -> Iterator[str]:
    """The base64 that the key alone decides, for each of the three places where it can start."""
    data = key.encode()
    for skipped in range(3):
        whole = data[skipped:]
        yield b64encode(whole[: len(whole) // 3 * 3]).decode()
