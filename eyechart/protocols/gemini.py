"""Google's Gemini API, through generateContent."""

from __future__ import annotations

from eyechart.protocols.base import Asked, Ending, Json, Reply
from eyechart.protocols.hosted import Hosted, Question, versioned
from eyechart.protocols.parts import (
    at,
    digest_in,
    objects,
    refuse_context,
    text_and_image,
    tokens,
    user_content,
    words,
)

_BLOCKED = (
    "BLOCKLIST",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "IMAGE_SAFETY",
    "LANGUAGE",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "RECITATION",
    "SAFETY",
    "SPII",
)
_ENDINGS: dict[str, Ending] = {
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys(_BLOCKED, "refused"),
}


class GenerateContent(Hosted):
    name = "gemini/1"
    question_keys = frozenset({"model", "contents"})
    context_keys = frozenset({"cachedContent", "cached_content", "systemInstruction", "system_instruction"})
    max_image_bytes = (20 << 20) * 3 // 4  # the limit is on the request, which holds its base64

    def endpoint(self, base: str, model: str) -> str:
        return versioned(base) + _method(model)

    def authorization(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def question(self, question: Question) -> Json:
        parts: list[Json] = [{"text": question.prompt}]
        if image := question.image:
            parts.insert(0, {"inlineData": {"mimeType": image.media_type, "data": image.data}})
        return {"contents": [{"role": "user", "parts": parts}]}

    def cap(self, model: str, max_tokens: int) -> Json:
        return {"generationConfig": {"maxOutputTokens": max_tokens}}

    def reasoning(self, model: str, max_tokens: int) -> Json:
        depth: Json = {"thinkingBudget": -1} if "gemini-2" in model else {"thinkingLevel": "HIGH"}
        return {"generationConfig": {"thinkingConfig": {"includeThoughts": True, **depth}}}

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        if "model" in body or not request["url"].partition("?")[0].endswith(_method(model.partition(":")[2])):
            raise ValueError("it names another model")
        refuse_context(body, self.context_keys)
        text, image = text_and_image(user_content(body["contents"], "parts"))
        if len(text) != 1 or (image is not None and len(image) != 1):
            raise ValueError("a part is not plain text or a plain image")
        return Asked(text["text"], None if image is None else digest_in(image["inlineData"]["data"]))

    def read_body(self, body: Json, response: Json) -> Reply | None:
        candidate = (objects(body.get("candidates")) or [{}])[0]
        parts, finish = objects(at(candidate, "content", "parts")), words(candidate.get("finishReason"))
        blocked = not candidate and at(body, "promptFeedback", "blockReason")
        if body.get("error") or not (parts or finish or blocked):
            return None
        usage = body.get("usageMetadata")
        return Reply(
            "".join([words(part.get("text")) for part in parts if not part.get("thought")]),
            "refused" if blocked else _ENDINGS.get(finish, "stop"),
            "\n\n".join([words(part.get("text")) for part in parts if part.get("thought")]),
            words(body.get("modelVersion")) or None,
            tokens(usage, "promptTokenCount"),
            tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount"),
        )


def _method(model: str) -> str:
    return f"/{model if '/' in model else 'models/' + model}:generateContent"


PROTOCOL = GenerateContent()
