"""Calls answered in this process, by a Hugging Face model or a Python callable."""

from __future__ import annotations

from eyechart.protocols.base import Asked, Json, Protocol, Reply
from eyechart.protocols.parts import digest_in, split_thinking, tokens, words

_KEYS = {"model", "prompt", "image", "reasoning"}


class Local(Protocol):
    name = "local/1"

    def request(self, model: str, prompt: str, digest: str | None, reasoning: bool) -> Json:
        """In the shape of a request over HTTP. The settings are in the plan, once."""
        body = {
            "model": model,
            "prompt": prompt,
            "image": digest and f"sha256:{digest}",
            "reasoning": reasoning,
        }
        return {"method": "CALL", "url": "local", "headers": {}, "body": body}

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        if body["model"] != model:
            raise ValueError(f"it names the model {body['model']}")
        if not _KEYS.issuperset(body):
            raise ValueError(f"it holds {', '.join(sorted(body.keys() - _KEYS))}")
        return Asked(body["prompt"], None if body["image"] is None else digest_in(body["image"]))

    def read_reply(self, response: Json) -> Reply | None:
        body = response.get("body")
        if not isinstance(body, dict) or not isinstance(body.get("text"), str):
            return None
        text, trace = split_thinking(body["text"])
        usage = body.get("usage")
        return Reply(
            text,
            "length" if body.get("finish_reason") == "length" else "stop",
            trace,
            "@".join(filter(None, (words(body.get("model")), words(body.get("revision"))))) or None,
            tokens(usage, "input_tokens"),
            tokens(usage, "output_tokens"),
        )


PROTOCOL = Local()
