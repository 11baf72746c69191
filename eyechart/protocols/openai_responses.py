"""OpenAI's Responses API, the only one of its two that returns a summary of the reasoning."""

from __future__ import annotations

from eyechart.protocols.base import Asked, Ending, Json, Reply
from eyechart.protocols.hosted import Question
from eyechart.protocols.openai_chat import OpenAI
from eyechart.protocols.parts import (
    at,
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


class Responses(OpenAI):
    name = "openai-responses/1"
    question_keys = frozenset({"model", "input"})
    context_keys = frozenset({"conversation", "instructions", "previous_response_id", "prompt"})

    def endpoint(self, base: str, model: str) -> str:
        return base.removesuffix("/responses") + "/responses"

    def question(self, question: Question) -> Json:
        content = [{"type": "input_text", "text": question.prompt}]
        if question.image:
            content.insert(0, {"type": "input_image", "image_url": question.image.url, "detail": "auto"})
        return {"model": question.model, "input": [{"role": "user", "content": content}]}

    def cap(self, model: str, max_tokens: int) -> Json:
        return {"max_output_tokens": max_tokens}

    def reasoning(self, model: str, max_tokens: int) -> Json:
        return {"reasoning": {"effort": "medium", "summary": "auto"}}

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        require_model(body["model"], model)
        refuse_context(body, self.context_keys)
        text, image = text_and_image(user_content(body["input"], "content"))
        if image is not None and (image["type"] != "input_image" or "file_id" in image):
            raise ValueError("a part is not plain input_image")
        return Asked(
            part(text, "input_text", "text"), None if image is None else digest_in(image["image_url"])
        )

    def read_body(self, body: Json, response: Json) -> Reply | None:
        if body.get("error") or body.get("status") not in ("completed", "incomplete"):
            return None
        content: list[Json] = []
        traces = []
        for item in objects(body.get("output")):
            if item.get("type") == "reasoning":
                traces += [
                    words(p.get("text")) for key in ("summary", "content") for p in objects(item.get(key))
                ]
            elif item.get("type") == "message" and item.get("phase") != "commentary":
                content += objects(item.get("content"))
        refusal = joined(content, "refusal", "refusal")
        ending: Ending = "length" if body["status"] == "incomplete" else "stop"
        if refusal or at(body, "incomplete_details", "reason") == "content_filter":
            ending = "refused"
        text, inline = split_thinking(joined(content, "output_text", "text"))
        usage = body.get("usage")
        return Reply(
            refusal or text,
            ending,
            "\n\n".join(traces) or inline,
            words(body.get("model")) or None,
            tokens(usage, "input_tokens"),
            tokens(usage, "output_tokens"),
        )


PROTOCOL = Responses()
