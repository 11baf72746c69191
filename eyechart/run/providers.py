"""The hosted providers: where each is, and which key may be sent where."""

from __future__ import annotations

import os
import re
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from eyechart.errors import InputError


class Provider(NamedTuple):
    url: str
    url_variable: str  # as its own SDK reads it
    key_variables: tuple[str, ...]
    protocol: str

    def configured_url(self) -> str:
        return os.environ.get(self.url_variable) or self.url


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",), "openai-chat/1"),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), "anthropic-messages/1"
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini/1",
    ),
    "sie": Provider("https://api.superlinked.com", "SIE_BASE_URL", ("SIE_API_KEY",), "sie/1"),
}


def split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        # A backslash is where parsers disagree about which host is meant.
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and not re.search(r"[\s\\]", parts.netloc)
        ):
            return parts
    except ValueError:
        pass
    raise InputError("a base URL looks like http://localhost:8000/v1")  # the bad one may hold a key


def origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def is_this_machine(url: SplitResult) -> bool:
    try:
        return url.hostname == "localhost" or ip_address(url.hostname or "").is_loopback
    except ValueError:
        return False


def is_own(provider: Provider, url: SplitResult) -> bool:
    return origin(url) == origin(urlsplit(provider.url))


def usual_keys(provider: Provider) -> list[str]:
    return [key for variable in provider.key_variables if (key := os.environ.get(variable, "").strip())]


def key_for(provider: Provider, url: SplitResult, variable: str | None) -> str | None:
    """The key to send to `url`. A provider's key goes to no stranger unless the user names its variable."""
    if variable:
        key = os.environ.get(variable, "").strip()
        if not key:
            # A key given here by mistake is not repeated.
            raise InputError(
                f"{variable if variable.isupper() else 'the variable in api_key_env'} is not set"
            )
    else:
        own = is_own(provider, url)
        meant = own or is_this_machine(url) or origin(url) == origin(split_url(provider.configured_url()))
        key = next(iter(usual_keys(provider)), "") if meant else ""
        if own and not key and not url.query:
            raise InputError(f"no key: set {provider.key_variables[0]}")
    if not (key.isascii() and key.isprintable()):
        raise InputError("the key holds a character that no key has, such as a line break")
    return key or None
