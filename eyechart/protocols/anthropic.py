"""Anthropic's Messages API."""

from __future__ import annotations

import re

from eyechart.protocols.base import Asked, Ending, Json, Reply
from eyechart.protocols.hosted import Hosted, Question, versioned
from eyechart.protocols.parts import (
    digest_in,
    joined,
    part,
    refuse_context,
    require_model,
    text_and_image,
    tokens,
    user_content,
    words,
)

_VERSION = re.compile(r"(?<!\d)(\d)(?:[-.](\d))?(?!\d)")  # of claude-opus-4-6 or claude-3-7-sonnet-20250219
_LEAST_BUDGET = 1024
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refused",
}


class Messages(Hosted):
    name = "anthropic-messages/1"
    question_keys = frozenset({"model", "messages"})
    context_keys = frozenset({"container", "system"})
    max_image_bytes = (10 << 20) * 3 // 4  # the limit is on its base64
    max_image_side = 8000

    def endpoint(self, base: str, model: str) -> str:
        return versioned(base.removesuffix("/messages")) + "/messages"

    def headers(self, fields: Json) -> dict[str, str]:
        sampling = fields.keys() & {"temperature", "top_k", "top_p"}  # the newer version has none of these
        return {**super().headers(fields), "anthropic-version": "2023-06-01" if sampling else "2026-10-21"}

    def authorization(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def question(self, question: Question) -> Json:
        content: list[Json] = [{"type": "text", "text": question.prompt}]
        if image := question.image:
            source = {"type": "base64", "media_type": image.media_type, "data": image.data}
            content.insert(0, {"type": "image", "source": source})
        return {"model": question.model, "messages": [{"role": "user", "content": content}]}

    def cap(self, model: str, max_tokens: int) -> Json:
        return {"max_tokens": max_tokens}

    def reasoning(self, model: str, max_tokens: int) -> Json:
        found = _VERSION.search(model)
        version = (int(found[1]), int(found[2] or 0)) if found else None
        if version is None or version > (4, 6):
            return {"thinking": {"type": "adaptive", "display": "summarized"}}
        if version == (4, 6):
            return {"thinking": {"type": "adaptive"}}
        if max_tokens <= _LEAST_BUDGET:
            raise ValueError(f"its reasoning needs max_tokens above {_LEAST_BUDGET}")
        return {"thinking": {"type": "enabled", "budget_tokens": max(_LEAST_BUDGET, max_tokens // 2)}}

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        require_model(body["model"], model)
        refuse_context(body, self.context_keys)
        text, image = text_and_image(user_content(body["messages"], "content"))
        digest = None if image is None else digest_in(part(image, "image", "source")["data"])
        return Asked(part(text, "text", "text"), digest)

    def read_body(self, body: Json, response: Json) -> Reply | None:
        content, usage = body.get("content"), body.get("usage")
        if body.get("error") or not isinstance(content, list):
            return None
        return Reply(
            joined(content, "text", "text"),
            _ENDINGS.get(words(body.get("stop_reason")), "stop"),
            joined(content, "thinking", "thinking", "\n\n"),
            words(body.get("model")) or None,
            sum([tokens(usage, key) for key in _INPUT]),
            tokens(usage, "output_tokens"),
        )


PROTOCOL = Messages()
