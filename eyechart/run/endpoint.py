"""From a hosted model's settings to its requests. Standard library only, for `run --show`."""

from __future__ import annotations

import os
from base64 import b64encode
from typing import NamedTuple, cast

from eyechart.errors import InputError
from eyechart.evidence.encoding import encode
from eyechart.protocols import find_protocol
from eyechart.protocols.base import Json
from eyechart.protocols.hosted import Hosted, Image, Question
from eyechart.protocols.openai_chat import OWN_MODELS
from eyechart.recording.models import Model
from eyechart.recording.providers import PROVIDERS, is_own, split_url, usual_keys
from eyechart.recording.redaction import Secrets, public_url, url_secrets

# Many models reason unasked, and the cap covers the reasoning too. Only tokens that are used are paid for.
MAX_TOKENS = 8192
MAX_TOKENS_REASONING = 16_384
# Other servers refuse a cap that does not fit in the model's context, which can be as small as 4,096.
MAX_TOKENS_COMPATIBLE = 2048
MAX_TOKENS_COMPATIBLE_REASONING = 8192

_ONE_WHOLE_REPLY = {"stream": False, "background": False, "n": 1}
_CREDENTIALS = ("api_key", "api-key", "apikey", "authorization")
_MARK = f"image-{os.urandom(16).hex()}"  # stands in for the base64, which JSON need not look through


class Server:
    """Where a hosted model is asked, and what must never be repeated about that."""

    def __init__(self, model: Model) -> None:
        self.provider = PROVIDERS[model.provider]
        self.url = split_url(model.settings.get("base_url") or self.provider.configured_url())
        self.own = is_own(self.provider, self.url)
        named = os.environ.get(model.settings.get("api_key_env", ""), "").strip()
        self.secrets = Secrets([named, *usual_keys(self.provider), *url_secrets(self.url)])


class Endpoint(NamedTuple):
    """One way of asking one model: with its reasoning turned on, or as it comes."""

    model: str
    protocol: Hosted
    url: str  # to send to
    public_url: str  # to record
    headers: dict[str, str]
    fields: Json  # all of the body but the question
    max_tokens: int
    limits_known: bool

    @property
    def settings(self) -> Json:
        return {"url": self.public_url, "max_tokens": self.max_tokens, "fields": self.fields}

    def request(self, prompt: str, image: str | None) -> Json:
        """As it is recorded. `image` is a file name in the registration."""
        body = self._body(prompt, image, f"sha256:{(image or '')[:64]}")
        return {"method": "POST", "url": self.public_url, "headers": self.headers, "body": body}

    def payload(self, prompt: str, image: str | None, data: bytes) -> bytes:
        """The body as it is sent."""
        return encode(self._body(prompt, image, _MARK)).replace(_MARK.encode(), b64encode(data))

    def _body(self, prompt: str, image: str | None, data: str) -> Json:
        shown = Image("image/png" if image.endswith(".png") else "image/jpeg", data) if image else None
        return {**self.fields, **self.protocol.question(Question(self.model, prompt, shown))}


def endpoint_for(model: Model, server: Server, reasoning: bool) -> Endpoint:
    name, settings = model.bare_name, model.settings
    compatible = model.provider == "openai" and not (server.own or OWN_MODELS.match(name))
    summaries = model.provider == "openai" and server.own and reasoning and "reasoning_fields" not in settings
    responses = settings.get("api", "responses" if summaries else "chat") == "responses"
    protocol = cast(Hosted, find_protocol("openai-responses/1" if responses else server.provider.protocol))
    caps = (
        (MAX_TOKENS_COMPATIBLE, MAX_TOKENS_COMPATIBLE_REASONING)
        if compatible
        else (MAX_TOKENS, MAX_TOKENS_REASONING)
    )
    max_tokens = settings.get("max_tokens", caps[reasoning])
    try:
        fields = _fields(model, protocol, max_tokens, reasoning)
        if server.secrets.without_keys(encode(fields)) != encode(fields) or fields.keys() & _CREDENTIALS:
            raise ValueError("its fields hold a key, and fields are recorded; use api_key_env")
    except ValueError as error:
        raise InputError(f"{model.name}: {error}") from None
    url = server.url._replace(path=protocol.endpoint(server.url.path.rstrip("/"), name), fragment="")
    return Endpoint(
        model=name,
        protocol=protocol,
        url=url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(),
        public_url=public_url(url, server.secrets),
        headers=protocol.headers(fields),
        fields=fields,
        max_tokens=max_tokens,
        limits_known=not compatible,
    )


def _fields(model: Model, protocol: Hosted, max_tokens: int, reasoning: bool) -> Json:
    given = model.settings.get("fields", {})
    fields = protocol.cap(model.bare_name, max_tokens)
    if given.keys() & {"max_tokens", "max_completion_tokens"} and protocol.name == "openai-chat/1":
        fields = {}  # the two names for one cap may not both be sent
    fields = _merged(fields, given)
    if reasoning:
        own = model.settings.get("reasoning_fields")
        fields = _merged(fields, protocol.reasoning(model.bare_name, max_tokens) if own is None else own)
    for key in fields.keys() & (protocol.question_keys | protocol.context_keys):
        raise ValueError(f"the field '{key}' would change what the model is asked; put text in a prompt")
    for key, usual in _ONE_WHOLE_REPLY.items():
        if fields.get(key, usual) != usual:
            raise ValueError(f"the field '{key}' cannot be used: a call has one reply, in one response")
    return fields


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
