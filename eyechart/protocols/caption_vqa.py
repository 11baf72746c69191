"""The calls of Superlinked's caption-vqa evidence, which were made to SIE by that project. Read only."""

from __future__ import annotations

import re
from typing import Any

from eyechart.protocols.base import Asked, Json, Protocol, Reply


class ListedRequest(dict[str, Any]):
    """A request exactly as it was recorded, with the digest of the image that its call lists beside it."""

    def __init__(self, request: Json, image: str) -> None:
        super().__init__(request)
        self.image = image


class CaptionVqa(Protocol):
    name = "caption-vqa/1"

    def read_request(self, request: Json, model: str) -> Asked:
        if not isinstance(request, ListedRequest):
            raise TypeError("it is not in caption-vqa's layout")
        if f"sie:{request['model']}".replace("__", "/") != model:
            raise ValueError(f"it names the model {request['model']}")
        (image,) = request["body"]["images"]
        # A sentence stands in for the image. Where it holds a digest, that is the stronger witness.
        named = re.search(r"sha256\W{1,3}([0-9a-f]{64})", image["data"])
        return Asked(request["body"]["prompt"], named[1] if named else request.image)

    def read_reply(self, response: Json) -> Reply | None:
        body = response.get("body")
        if response.get("status") != 200 or not isinstance(body, dict):
            return None
        text, usage = body.get("text"), body.get("usage")
        counts = usage if isinstance(usage, dict) else {}
        sent, made = (counts.get(key) for key in ("prompt_tokens", "completion_tokens"))
        return Reply(
            text if isinstance(text, str) else "",
            "length" if body.get("finish_reason") == "length" else "stop",
            input_tokens=sent if isinstance(sent, int) else 0,
            output_tokens=made if isinstance(made, int) else 0,
        )


PROTOCOL = CaptionVqa()
