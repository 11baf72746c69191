"""Knows where each hosted provider is, which key may be sent where, and what a plan says of its models.

Unlike a protocol, all of this may change between releases, since a plan stores what came of it.
It uses only the standard library, for `run --show`.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from eyechart.core.files import Json
from eyechart.core.protocols import PROTOCOLS, at
from eyechart.core.records import EMPTY, LIKELIEST, Model
from eyechart.errors import InputError
from eyechart.run.secrets import Secrets, path_tokens, public_url, url_secrets
from eyechart.settings import DETAILS, OPENAI_MODELS, PROVIDER_URLS
from eyechart.store.writing import encode

# A cap is sent unasked only where the API needs one.
MAX_TOKENS = 8192
MAX_TOKENS_REASONING = 16_384
MAX_TOKENS_SIE = 4096  # it refuses a cap above the model's own, which is this for most
MAX_TOKENS_LIKELIEST = 16  # only the start of the reply counts
_LOGPROBS = {"logprobs": True, "top_logprobs": 20, "temperature": 0}  # 20 is the most that servers give

_CAPS = (
    ("max_tokens",),
    ("max_completion_tokens",),
    ("max_output_tokens",),
    ("max_new_tokens",),
    ("generationConfig", "maxOutputTokens"),
)
CAP_KEYS = frozenset(path[-1] for path in _CAPS)
_VERSION = re.compile(r"(?<!\d)(\d)(?:[-.](\d))?(?!\d)")  # of claude-opus-4-6, claude-3-7-sonnet or gpt-5.4
_ONLY_ON_RESPONSES = re.compile(r"-(pro|codex|cyber|daybreak|deep-research|healthcare|law|rosalind)\b")
_ONLY_ON_V1BETA = re.compile(r"-(latest|preview|exp)\b")
_LEAST_THINKING_BUDGET = 1024
_CREDENTIALS = ("api_key", "api-key", "apikey", "authorization")
_ONE_WHOLE_REPLY = {
    ("stream",): False,
    ("background",): False,
    ("n",): 1,
    ("generationConfig", "candidateCount"): 1,
}


class ImageLimits(NamedTuple):
    images: float = math.inf  # in one request
    image_bytes: float = math.inf
    request_bytes: float = math.inf  # of all the images in one request
    side: float = math.inf  # in pixels
    side_among_many: float = math.inf  # in a request with more than `many` images
    many: int = 20


class Provider(NamedTuple):
    url: str
    url_variable: str  # as its own SDK reads it
    key_variables: tuple[str, ...]
    protocol: str
    limits: ImageLimits
    key_header: str = "authorization"
    account_headers: Mapping[str, str] = EMPTY  # that say whom a key bills, each with its variable

    def configured_url(self) -> str:
        return os.environ.get(self.url_variable) or self.url

    def authorization(self, key: str) -> dict[str, str]:
        return {self.key_header: f"Bearer {key}" if self.key_header == "authorization" else key}


# Anthropic, Gemini and SIE limit the base64, which is a third larger than the image.
PROVIDERS = {
    "openai": Provider(
        PROVIDER_URLS["openai"],
        "OPENAI_BASE_URL",
        ("OPENAI_API_KEY",),
        "openai-chat/3",
        ImageLimits(1500, 20 << 20),
        account_headers={"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"},
    ),
    "anthropic": Provider(
        PROVIDER_URLS["anthropic"],
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY",),
        "anthropic-messages/3",
        ImageLimits(600, (10 << 20) * 3 // 4, side=8000, side_among_many=2000),
        "x-api-key",
        {"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
    ),
    "gemini": Provider(
        PROVIDER_URLS["gemini"],
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini/3",
        ImageLimits(3600, request_bytes=(20 << 20) * 3 // 4),
        "x-goog-api-key",
    ),
    "sie": Provider(
        PROVIDER_URLS["sie"],
        "SIE_BASE_URL",
        ("SIE_API_KEY",),
        "sie/2",
        ImageLimits(16, 16 << 20, (24 << 20) * 3 // 4),
    ),
}


class Server:
    """Says where the hosted model `provider:name` is asked, and which secrets must not be recorded."""

    def __init__(self, name: str, settings: Mapping[str, Any], planned_name: str) -> None:
        self.name, self.settings = planned_name, settings
        self.provider_name, _, self.bare_name = name.partition(":")
        self.provider = PROVIDERS[self.provider_name]
        self.url = split_url(settings.get("base_url") or self.provider.configured_url())
        self.official = is_official(self.provider, self.url)
        # Whether it is another maker's model, on a server that only speaks OpenAI's protocol.
        self.compatible = self.provider_name == "openai" and not (
            self.official or OPENAI_MODELS.match(self.bare_name)
        )
        named_key = os.environ.get(settings.get("api_key_env", ""), "").strip()
        tokens = [token for token in path_tokens(self.url) if token not in self.bare_name]
        self.secrets = Secrets([named_key, *usual_keys(self.provider), *url_secrets(self.url), *tokens])
        self.public_url = public_url(self.url, self.secrets, tokens)

    def key(self) -> str | None:
        """Raises InputError if one is needed and missing."""
        try:
            return key_for(self.provider, self.url, self.settings.get("api_key_env"))
        except InputError as error:
            raise InputError(f"{self.name}: {error.message}") from None

    def headers(self) -> dict[str, str]:
        """Returns the headers that carry the key and its account. They are never recorded."""
        key = self.key()
        headers = self.provider.authorization(key) if key else {}
        if is_trusted(self.provider, self.url) or key in usual_keys(self.provider):
            for header, variable in self.provider.account_headers.items():
                if value := os.environ.get(variable, "").strip():
                    if not (value.isascii() and value.isprintable()):
                        raise InputError(f"{variable} holds a character that no id has, such as a line break")
                    headers[header] = value
        return headers

    def address(self, planned_url: str) -> str | None:
        """Returns a plan's URL with the base URL's secrets put back, or None if it is not under that URL."""
        base, planned = urlsplit(self.public_url), split_url(planned_url)
        # A plan of format 1 holds a token in the path as it is.
        prefix = (self.url if planned.path.startswith(self.url.path) else base).path.rstrip("/")
        if (
            origin(planned) != origin(base)
            or planned.query != base.query
            or not planned.path.startswith(prefix)
        ):
            return None
        path = self.url.path.rstrip("/") + planned.path.removeprefix(prefix)
        return self.url._replace(netloc=base.netloc, path=path, fragment="").geturl()

    def planned(self, reasoning: bool, text_only: bool = False) -> Model:
        """Returns the model as a new plan holds it, for prompts that do or do not turn its reasoning on.

        `text_only` says that some of the run's calls have no image.
        """
        protocol = PROTOCOLS[self._protocol(reasoning, text_only)]
        api = protocol.name.partition("/")[0]
        try:
            cap = self.settings.get("max_tokens", self._default_cap(reasoning))
            fields = self._fields(api, MAX_TOKENS_LIKELIEST if self._wants_logprobs else cap, reasoning)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None
        base, detail = urlsplit(self.public_url), self.settings.get("detail")
        if detail and detail not in DETAILS[self.provider_name]:
            raise InputError(f"{self.name}: its detail is {' or '.join(DETAILS[self.provider_name])}")
        path = _path(self.provider_name, api, base.path.rstrip("/"), self.bare_name, detail)
        settings = {"url": base._replace(path=path).geturl(), "max_tokens": cap_in(fields), "fields": fields}
        return Model(self.name, protocol, {**settings, **({"detail": detail} if detail else {})})

    @property
    def _wants_logprobs(self) -> bool:
        return self.settings.get("answer") == LIKELIEST

    def _protocol(self, reasoning: bool, text_only: bool) -> str:
        if self.provider_name == "sie" and text_only:  # its own API applies no chat template without an image
            return "openai-chat/3"
        if self.provider_name != "openai":
            return self.provider.protocol
        summaries = self.official and reasoning and "reasoning_fields" not in self.settings
        responses_only = not self.compatible and _ONLY_ON_RESPONSES.search(self.bare_name)
        return f"openai-{self.settings.get('api', 'responses' if summaries or responses_only else 'chat')}/3"

    def _default_cap(self, reasoning: bool) -> int | None:
        if self.provider_name == "sie":
            return MAX_TOKENS_SIE
        if self.provider_name == "anthropic":
            return MAX_TOKENS_REASONING if reasoning else MAX_TOKENS
        return None

    def _cap(self, api: str, max_tokens: int) -> Json:
        if api == "gemini":
            return {"generationConfig": {"maxOutputTokens": max_tokens}}
        # OpenAI's reasoning models reject the old name, and Ollama ignores the new one. At Azure, a model
        # goes by the name of its deployment.
        azure = str(self.url.hostname).endswith(".azure.com") or self.url.path.startswith("/openai/")
        azure = azure or "api-version=" in self.url.query
        takes_new_name = self.official or azure or OPENAI_MODELS.match(self.bare_name)
        names = {
            "openai-chat": "max_completion_tokens" if takes_new_name else "max_tokens",
            "openai-responses": "max_output_tokens",
            "sie": "max_new_tokens",
        }
        return {names.get(api, "max_tokens"): max_tokens}

    def _fields(self, api: str, max_tokens: int | None, reasoning: bool) -> Json:
        """Returns all of a request's body but the conversation."""
        user_fields, switch = self.settings.get("fields", {}), self.settings.get("reasoning_fields")
        # Chat Completions has two names for the cap, which may not both be sent.
        user_cap = api == "openai-chat" and user_fields.keys() & {"max_tokens", "max_completion_tokens"}
        fields = {} if user_cap or max_tokens is None else self._cap(api, max_tokens)
        if api == "openai-responses":  # or OpenAI keeps the images for 30 days
            fields["store"] = False
        fields = _merged({**fields, **(_LOGPROBS if self._wants_logprobs else {})}, user_fields)
        if reasoning and switch is None and self.provider_name != "sie":  # SIE has no switch
            switch = _reasoning(api, self.bare_name, cap_in(fields) or 0)
        if reasoning and switch:
            fields = _merged(fields, switch)
        for path, usual in _ONE_WHOLE_REPLY.items():
            if at(fields, *path) not in (None, usual):
                raise ValueError(
                    f"the field '{path[-1]}' cannot be used: a call has one reply, in one response"
                )
        if self.secrets.without_keys(encode(fields)) != encode(fields) or fields.keys() & _CREDENTIALS:
            raise ValueError("its fields hold a key, and fields are recorded; use api_key_env")
        return fields


def _path(provider: str, api: str, base: str, model: str, detail: str | None) -> str:
    """Returns the path to post to, given that of the base URL."""
    if provider == "openai":
        method = "/responses" if api == "openai-responses" else "/chat/completions"
        return base.removesuffix(method) + method
    base = base.removesuffix("/messages") if api == "anthropic-messages" else base
    # These SDKs take a base URL without the version, which people often add.
    version = (
        "v1beta" if api == "gemini" and (_ONLY_ON_V1BETA.search(model) or detail == "ultra_high") else "v1"
    )
    versioned = base if re.search(r"/v\d\w*$", base) else f"{base}/{version}"
    return (
        versioned
        + {
            "anthropic-messages": "/messages",
            "openai-chat": "/chat/completions",
            "gemini": f"/{model if '/' in model else 'models/' + model}:generateContent",
            "sie": "/generate/" + model.replace("/", "__"),
        }[api]
    )


def cap_in(fields: Mapping[str, Any]) -> int | None:
    """Returns the cap on a reply that these fields of a request set, or None."""
    return max((cap for path in _CAPS if type(cap := at(fields, *path)) is int and cap > 0), default=None)


def cap_of(settings: Json) -> int | None:
    """Returns the cap of a planned model, hosted or local, or None."""
    return cap_in(settings.get("fields", settings))


def version_of(model: str) -> tuple[int, int] | None:
    match = _VERSION.search(model)
    return (int(match[1]), int(match[2] or 0)) if match else None


def _reasoning(api: str, model: str, max_tokens: int) -> Json:
    """Returns the fields that turn reasoning on. Raises ValueError if the cap leaves it no room."""
    if api == "anthropic-messages":
        return {"thinking": _thinking(model, max_tokens)}
    depth: Json = {"thinkingBudget": -1} if "gemini-2" in model else {"thinkingLevel": "HIGH"}
    switches: dict[str, Json] = {
        "openai-chat": {"reasoning_effort": "medium"},
        "openai-responses": {"reasoning": {"effort": "medium", "summary": "auto"}},
        "gemini": {"generationConfig": {"thinkingConfig": {"includeThoughts": True, **depth}}},
    }
    return switches[api]


def _thinking(model: str, max_tokens: int) -> Json:
    version = version_of(model)
    if version is None or version > (4, 6):
        return {"type": "adaptive", "display": "summarized"}
    if version == (4, 6):
        return {"type": "adaptive"}
    if max_tokens <= _LEAST_THINKING_BUDGET:
        raise ValueError(f"its reasoning needs max_tokens above {_LEAST_THINKING_BUDGET}")
    return {"type": "enabled", "budget_tokens": max(_LEAST_THINKING_BUDGET, max_tokens // 2)}


def _merged(base: Json, changes: Json) -> Json:
    """Mappings merge at every depth, unless their `type` differs, and a null takes a field out."""
    merged = dict(base)
    for key, value in changes.items():
        old = merged.pop(key, None)
        if isinstance(value, dict) and isinstance(old, dict) and value.get("type") in (None, old.get("type")):
            merged[key] = _merged(old, value)
        elif value is not None:
            merged[key] = value
    return merged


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


def is_official(provider: Provider, url: SplitResult) -> bool:
    return origin(url) == origin(urlsplit(provider.url))


def is_trusted(provider: Provider, url: SplitResult) -> bool:
    """Returns whether it is the provider's own origin, or the one that the environment puts in its place."""
    return is_official(provider, url) or origin(url) == origin(split_url(provider.configured_url()))


def usual_keys(provider: Provider) -> list[str]:
    return [key for variable in provider.key_variables if (key := os.environ.get(variable, "").strip())]


def key_for(provider: Provider, url: SplitResult, variable: str | None) -> str | None:
    """Returns the key to send to `url`. A provider's key goes elsewhere only if its variable is named."""
    if variable:
        key = os.environ.get(variable, "").strip()
        if not key:
            # A key given here by mistake is not repeated.
            raise InputError(
                f"{variable if variable.isupper() else 'the variable in api_key_env'} is not set"
            )
    else:
        key = next(iter(usual_keys(provider)), "") if is_trusted(provider, url) else ""
        if is_official(provider, url) and not key and not url.query:
            raise InputError(f"no key: set {provider.key_variables[0]}, or give --api-key-env")
    if not (key.isascii() and key.isprintable()):
        raise InputError("the key holds a character that no key has, such as a line break")
    return key or None
