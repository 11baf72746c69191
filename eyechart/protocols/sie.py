"""Superlinked's inference engine, through its generate endpoint."""

from __future__ import annotations

from eyechart.protocols.base import Asked, Ending, Json, Reply
from eyechart.protocols.hosted import Fault, Hosted, Question, error_in, versioned
from eyechart.protocols.parts import at, body_of, digest_in, refuse_context, split_thinking, tokens, words

_ENDINGS: dict[str, Ending] = {"length": "length", "content_filter": "refused"}
_WARMING_UP = 40  # attempts, which with their waits come to about the 15 minutes that its SDK allows
_ATTEMPTS_ON_503 = {
    "PROVISIONING": _WARMING_UP,
    "MODEL_LOADING": _WARMING_UP,
    "QUEUE_FULL": 8,
    "BILLING_CAPACITY_UNAVAILABLE": 8,
    "QUEUE_UNAVAILABLE": 8,
    "RESOURCE_EXHAUSTED": 4,
}


class Generate(Hosted):
    name = "sie/1"
    question_keys = frozenset({"model", "prompt", "images"})
    context_keys = frozenset({"messages", "model"})
    resend_lost = False  # the generation may have gone on, and would be billed twice

    def endpoint(self, base: str, model: str) -> str:
        return versioned(base) + _method(model)

    def question(self, question: Question) -> Json:
        body: Json = {"prompt": question.prompt}
        if image := question.image:
            body["images"] = [{"data": image.data, "format": image.media_type.removeprefix("image/")}]
        return body

    def cap(self, model: str, max_tokens: int) -> Json:
        return {"max_new_tokens": max_tokens}

    def reasoning(self, model: str, max_tokens: int) -> Json:
        return {}

    def continues_at(self, status: int, location: str) -> bool:
        return status == 303 and "__modal_attempt_token" in location

    def read_request(self, request: Json, model: str) -> Asked:
        body = request["body"]
        if not request["url"].partition("?")[0].endswith(_method(model.partition(":")[2])):
            raise ValueError("it names another model")
        refuse_context(body, self.context_keys)
        images = body.get("images", [])
        if len(images) > 1:
            raise ValueError("it has more than one image")
        return Asked(body["prompt"], digest_in(images[0]["data"]) if images else None)

    def read_body(self, body: Json, response: Json) -> Reply | None:
        finish, usage = words(body.get("finish_reason")), body.get("usage")
        if body.get("error") or not isinstance(body.get("text"), str) or finish in ("cancelled", "error"):
            return None
        text, trace = split_thinking(body["text"])
        served = words(body.get("model")), words(at(response, "headers", "x-sie-model-revision"))
        return Reply(
            text,
            _ENDINGS.get(finish, "stop"),
            trace,
            "@".join(filter(None, served)) or None,
            tokens(usage, "prompt_tokens"),
            tokens(usage, "completion_tokens"),
        )

    def fault(self, response: Json) -> Fault:
        usual, status, headers = super().fault(response), response["status"], response["headers"]
        code = headers.get("x-sie-error-code") or words(error_in(body_of(response)).get("code"))
        if code == "MODEL_LOAD_FAILED":
            return Fault("stop", f"the model failed to load ({usual.message})")
        if status == 202:
            return Fault("slow", usual.message, _WARMING_UP)
        if (
            status == 503
            and code in _ATTEMPTS_ON_503
            and (code != "QUEUE_UNAVAILABLE" or "retry-after" in headers)
        ):
            return Fault("slow", usual.message, _ATTEMPTS_ON_503[code])
        if status == 402:
            return Fault("stop", f"the credit is spent (HTTP 402: {code})")
        return Fault("skip", usual.message) if usual.action == "retry" else usual


def _method(model: str) -> str:
    return "/generate/" + model.replace("/", "__")


PROTOCOL = Generate()
