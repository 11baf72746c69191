"""OpenAI's Chat Completions, which vLLM, llama.cpp, Ollama, OpenRouter and others speak too."""

from __future__ import annotations

import re

from eyechart.protocols.base import Asked, Ending, Json, Reply
from eyechart.protocols.hosted import Hosted, Question
from eyechart.protocols.parts import (
    at,
    body_of,
    digest_in,
    joined,
    objects,
    part,
    refuse_context,
    require_model,
    split_thinking,
    text_and_image,
    tokens,
    user_content,
    words,
)

OWN_MODELS = re.compile(r"(?:ft:)?(?:gpt-(?!oss)|chatgpt-|o\d)")
_POLICY_CODES = ("invalid_prompt", "content_policy_violation", "content_filter")
_ENDINGS: dict[str, Ending] = {"length": "length", "content_filter": "refused"}


class OpenAI(Hosted):
    """What both of OpenAI's APIs share."""

    max_image_bytes = 20 << 20

    def read_reply(self, response: Json) -> Reply | None:
        if response.get("status") == 400 and at(body_of(response), "error", "code") in _POLICY_CODES:
            return Reply("", "refused")
        return super().read_reply(response)


class Chat(OpenAI):
    name = "openai-chat/1"
    question_keys = frozenset({"model", "messages"})
    context_keys = frozenset({"chat_template", "documents", "prediction", "system"})

    def endpoint(self, base: str, model: str) -> str:
        return base.removesuffix("/chat/completions") + "/chat/completions"

    def question(self, question: Question) -> Json:
        content: list[Json] = [{"type": "text", "text": question.prompt}]
        if question.image:
            content.insert(0, {"type": "image_url", "image_url": {"url": question.image.url}})
        return {"model": question.model, "messages": [{"role": "user", "content": content}]}

    def cap(self, model: str, max_tokens: int) -> Json:
        # OpenAI's reasoning models reject the old name, and Ollama ignores the new one.
        return {"max_completion_tokens" if OWN_MODELS.match(model) else "max_tokens": max_tokens}

    def reasoning(self, model: str, max_tokens: int) -> Json:
        return {"reasoning_effort": "medium"}

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        require_model(body["model"], model)
        refuse_context(body, self.context_keys)
        text, image = text_and_image(user_content(body["messages"], "content"))
        digest = None if image is None else digest_in(part(image, "image_url", "image_url")["url"])
        return Asked(part(text, "text", "text"), digest)

    def read_body(self, body: Json, response: Json) -> Reply | None:
        choices = objects(body.get("choices"))
        if not choices or body.get("error") or choices[0].get("error"):
            return None
        message, finish = choices[0].get("message"), words(choices[0].get("finish_reason"))
        if not isinstance(message, dict):
            message = {}
        content, refusal = message.get("content"), words(message.get("refusal"))
        if finish in ("error", "abort") or not (finish or refusal or isinstance(content, (str, list))):
            return None
        text, inline = split_thinking(
            content if isinstance(content, str) else joined(content, "text", "text")
        )
        usage = body.get("usage")
        return Reply(
            refusal or text,
            "refused" if refusal else _ENDINGS.get(finish, "stop"),
            words(message.get("reasoning")) or words(message.get("reasoning_content")) or inline,
            words(body.get("model")) or None,
            tokens(usage, "prompt_tokens"),
            tokens(usage, "completion_tokens"),
        )


PROTOCOL = Chat()
