"""A model as a user names it: a provider, a name and a few settings. Nothing here does any I/O."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from eyechart.errors import InputError
from eyechart.protocols.openai_chat import OWN_MODELS
from eyechart.recording.providers import PROVIDERS
from eyechart.text import printable, unknown

MAX_CONCURRENCY = 1024

_BOTH = ("max_tokens", "fields")
HOSTED_SETTINGS = (*_BOTH, "base_url", "api_key_env", "concurrency", "timeout", "reasoning_fields", "price")
LOCAL_SETTINGS = (*_BOTH, "device", "dtype", "revision", "batch_size", "tiling", "preprocessing")


@dataclass(frozen=True)
class Model:
    name: str  # `provider:name`
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # a URL among them can hold a key
    function: Callable[[Any, str], str] | None = field(default=None, repr=False)

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def bare_name(self) -> str:
        return self.name.partition(":")[2]

    @property
    def hosted(self) -> bool:
        return self.provider in PROVIDERS


def load_model(name_or_callable: str | Callable[[Any, str], str], **settings: Any) -> Model:
    """A model by name, with settings as in a study file; or any `f(image, prompt) -> str`, and a `name`."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(name_or_callable, str):
        model = Model(full_name(name_or_callable, served="base_url" in settings), settings)
    elif callable(name_or_callable):
        own = getattr(name_or_callable, "__name__", type(name_or_callable).__name__)
        model = Model(f"python:{settings.pop('name', own)}", settings, name_or_callable)
    else:
        raise InputError("a model is a name, or a function of an image and a prompt that returns text")
    for key, value in settings.items():
        if key not in settings_of(model):
            raise InputError(f"{model.name}: {unknown('setting', key, settings_of(model) or ['name'])}")
        if key in _CHECKS and not _CHECKS[key][0](value):
            raise InputError(f"{model.name}: {key} must be {_CHECKS[key][1]}")
    return model


def settings_of(model: Model) -> tuple[str, ...]:
    if model.hosted:
        return (*HOSTED_SETTINGS, "api") if model.provider == "openai" else HOSTED_SETTINGS
    return LOCAL_SETTINGS if model.provider == "hf" else ()


def full_name(name: str, *, served: bool = False) -> str:
    """`provider:name`. With `served`, there is a base URL, so a name of no known family is that server's."""
    provider, colon, bare = name.partition(":")
    if not (colon and provider in (*PROVIDERS, "hf")):
        provider, bare = _provider_of(name, served), name
    # Two providers put the name in their URL.
    if (
        not bare
        or not bare.isprintable()
        or (provider in ("gemini", "sie") and re.search(r"[^\w./:@-]", bare))
    ):
        raise InputError(f"'{printable(name, 80)}' is not the name of a model")
    return f"{provider}:{bare}"


def _provider_of(name: str, served: bool) -> str:
    if name.startswith("python:"):
        raise InputError(f"{printable(name, 80)} is a Python function, so only Python can run or resume it")
    if "/" not in name and (family := re.match(r"(claude|gemini)-", name)):
        return "anthropic" if family[1] == "claude" else "gemini"
    if served or ("/" not in name and OWN_MODELS.match(name)):
        return "openai"
    if prefix := re.match(r"(\w{2,}):", name):
        raise InputError(unknown("provider", prefix[1], [*PROVIDERS, "hf"]))
    # Other tools spell hosted models so, and the Hub has none of them.
    if hosted := re.match(r"(?:openai|anthropic|google|gemini)/((?:gpt-(?!oss)|claude-|gemini-).*)", name):
        raise InputError(f"'{printable(name, 80)}' is a hosted model: write {full_name(hosted[1])}")
    if "/" in name or "\\" in name:
        return "hf"
    raise InputError(
        f"which provider serves '{printable(name, 80)}'? Write PROVIDER:NAME ({', '.join(PROVIDERS)}, hf)"
    )


def is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < math.inf


def is_count(value: object, most: float = math.inf) -> bool:
    return type(value) is int and 1 <= value <= most


def _is_json_object(value: object) -> bool:
    try:
        return (
            isinstance(value, dict) and json.loads(json.dumps(value, allow_nan=False)).keys() == value.keys()
        )
    except (TypeError, ValueError, RecursionError):
        return False


_CHECKS: dict[str, tuple[Callable[[Any], object], str]] = {
    "api": (lambda value: value in ("chat", "responses"), "chat or responses"),
    "api_key_env": (
        lambda value: isinstance(value, str) and re.fullmatch(r"[A-Za-z_]\w*", value),
        "the name of an environment variable, and not the key itself",
    ),
    "base_url": (lambda value: isinstance(value, str), "a URL"),
    "concurrency": (lambda value: is_count(value, MAX_CONCURRENCY), f"from 1 to {MAX_CONCURRENCY}"),
    "fields": (_is_json_object, "a mapping of JSON values"),
    "max_tokens": (is_count, "a whole number above 0"),
    "preprocessing": (_is_json_object, "a mapping of JSON values"),
    "price": (
        lambda value: (
            isinstance(value, dict)
            and value.keys() == {"input", "output"}
            and all(map(is_amount, value.values()))
        ),
        "an input and an output price, each for a million tokens",
    ),
    "reasoning_fields": (_is_json_object, "a mapping of JSON values"),
    "timeout": (lambda value: is_amount(value) and 0 < value <= 86_400, "seconds, above 0 and up to a day"),
}
