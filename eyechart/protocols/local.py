"""Calls answered in this process, by a Hugging Face model or a Python callable."""

from __future__ import annotations

from eyechart.protocols.base import Asked, Json, Protocol, Reply


class Local(Protocol):
    name = "local/1"

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        if body["model"] != model:
            raise ValueError(f"it names the model {body['model']}")
        return Asked(body["prompt"], body["image"] and body["image"].removeprefix("sha256:"))

    def read_reply(self, response: Json) -> Reply | None:
        body = response.get("body")
        if not isinstance(body, dict) or not isinstance(body.get("text"), str):
            return None
        return Reply(body["text"], "length" if body.get("finish_reason") == "length" else "stop")


PROTOCOL = Local()
