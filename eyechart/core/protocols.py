"""For each API: the request that puts a conversation to a model, and the reply in a recorded response.

A `/1` protocol carries one text after at most one image. Its `/2` carries any conversation, and tells more
kinds of failure from a reply. A `/3` also sends the setting `detail`, and takes a tool call for no reply.
docs/spec/protocols.md specifies them all.
"""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .files import Json, get, require
from .records import Conversation, Image, Model, Protocol, Response

Data = Callable[[Image], str]  # gives an image's base64, or what stands for it
MAX_DEPTH = 64  # of a response; how deep Python's own parser goes depends on its version

_TRACES = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>"}
_ROLES = (
    "reply",
    "ending",
    "reasoning",
    "served",
    "input_tokens",
    "output_tokens",
    "error",
    "correct",
    "read",
)
_POLICY = ("invalid_prompt", "content_policy_violation", "content_filter")
_GEMINI_BLOCKS = re.compile(
    "BLOCKLIST|LANGUAGE|MODEL_ARMOR|SPII|(IMAGE_)?(PROHIBITED_CONTENT|RECITATION|SAFETY)"
)


def _turns(asked: Conversation, key: str, other: str, text: Any, image: Any) -> Iterator[Json]:
    """OpenAI's two APIs and Anthropic's take the model's own turns as plain text."""
    for place, parts in enumerate(asked.messages):
        listed = [text(part) if isinstance(part, str) else image(part) for part in parts]
        plain = place % 2 and key == "content"
        yield {"role": other if place % 2 else "user", key: parts[0] if plain else listed}


def _post(model: Model, body: Json, path_ends: str = "", **headers: str) -> Json:
    url, fields = get(model.settings, "url", str), get(model.settings, "fields", dict)
    require(url.partition("?")[0].endswith(path_ends), "its URL names another model")
    for key, value in body.items():  # such as a schema that goes beside the effort in `output_config`
        both = isinstance(value, dict) and isinstance(fields.get(key), dict)
        fields = fields if value is None else {**fields, key: {**fields[key], **value} if both else value}
    headers = {"accept": "application/json", "content-type": "application/json", **headers}
    return {"method": "POST", "url": url, "headers": headers, "body": fields}


def _name(model: Model) -> str:
    return model.wire_name.partition(":")[2]


def _detail(model: Model) -> Json:
    detail = get(model.settings, "detail", str, None) if model.protocol.name.endswith("/3") else None
    return {"detail": detail} if detail else {}


def _chat(model: Model, asked: Conversation, data: Data) -> Json:
    def image(part: Image) -> Json:
        url = f"data:{part.media_type};base64,{data(part)}"
        return {"type": "image_url", "image_url": {"url": url, **_detail(model)}}

    messages = [{"role": "system", "content": asked.system}] if asked.system else []
    messages += _turns(asked, "content", "assistant", lambda text: {"type": "text", "text": text}, image)
    schema = {"name": "answer", "schema": asked.schema, "strict": True}
    form = asked.schema and {"type": "json_schema", "json_schema": schema}
    return _post(model, {"model": _name(model), "messages": messages, "response_format": form})


def _responses(model: Model, asked: Conversation, data: Data) -> Json:
    def image(part: Image) -> Json:
        url = f"data:{part.media_type};base64,{data(part)}"
        return {"type": "input_image", "image_url": url, "detail": "auto", **_detail(model)}

    turns = [*_turns(asked, "content", "assistant", lambda text: {"type": "input_text", "text": text}, image)]
    form = {"format": {"type": "json_schema", "name": "answer", "schema": asked.schema, "strict": True}}
    body = {"model": _name(model), "instructions": asked.system, "input": turns}
    return _post(model, {**body, "text": asked.schema and form})


def _anthropic(model: Model, asked: Conversation, data: Data) -> Json:
    def image(part: Image) -> Json:
        return {
            "type": "image",
            "source": {"type": "base64", "media_type": part.media_type, "data": data(part)},
        }

    turns = [*_turns(asked, "content", "assistant", lambda text: {"type": "text", "text": text}, image)]
    form = asked.schema and {"format": {"type": "json_schema", "schema": asked.schema}}
    body = {"model": _name(model), "system": asked.system, "messages": turns, "output_config": form}
    sampling = get(model.settings, "fields", dict).keys() & {"temperature", "top_k", "top_p"}
    return _post(model, body, **{"anthropic-version": "2023-06-01" if sampling else "2026-10-21"})


def _gemini(model: Model, asked: Conversation, data: Data) -> Json:
    detail = _detail(model).get("detail")
    level, on_part = f"MEDIA_RESOLUTION_{str(detail).upper()}", detail == "ultra_high"

    def image(part: Image) -> Json:
        resolution = {"mediaResolution": {"level": level}} if on_part else {}
        return {"inlineData": {"mimeType": part.media_type, "data": data(part)}, **resolution}

    config = (
        {"responseMimeType": "application/json", "responseJsonSchema": asked.schema} if asked.schema else {}
    )
    config |= {"mediaResolution": level} if detail and not on_part else {}
    body = {
        "systemInstruction": asked.system and {"parts": [{"text": asked.system}]},
        "contents": [*_turns(asked, "parts", "model", lambda text: {"text": text}, image)],
        "generationConfig": config or None,
    }
    return _post(model, body, f"/{'models/' * ('/' not in _name(model))}{_name(model)}:generateContent")


def _sie(model: Model, asked: Conversation, data: Data) -> Json:
    require(not asked.system, "it takes no system prompt")
    require(len(asked.messages) == 1, "it takes no worked examples")
    require(asked.messages[0] == (*asked.images, asked.text), "it takes images only before the text")
    images = [{"data": data(part), "format": part.media_type.removeprefix("image/")} for part in asked.images]
    body = {"prompt": asked.text, "images": images or None}
    form = asked.schema and {"json_schema": asked.schema}
    return _post(model, {**body, "grammar": form}, "/generate/" + _name(model).replace("/", "__"))


def _local(model: Model, asked: Conversation, data: Data) -> Json:
    body = {"model": model.wire_name, **asked.as_json()}
    return {"method": "CALL", "url": "local", "headers": {}, "body": body}


def _local_1(model: Model, asked: Conversation, data: Data) -> Json:
    body = {"prompt": asked.text, "image": next(map(data, asked.images), None), "reasoning": asked.reasoning}
    return {**_local(model, asked, data), "body": {"model": model.wire_name, **body}}


def _one_question(request: Callable[..., Json], model: Model, asked: Conversation, data: Data) -> Json:
    simple = asked.messages == ((*asked.images[:1], asked.text),) and not (asked.system or asked.schema)
    require(simple, "it takes only one text, after at most one image")
    return request(model, asked, data)


def at(value: Any, *path: str | int) -> Any:
    """Returns what lies at this path, or None. A number counts among a list's objects."""
    for key in path:
        if isinstance(key, int):
            listed = objects(value)
            value = listed[key] if key < len(listed) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_at(value: Any, *path: str | int) -> str:
    return text if isinstance(text := at(value, *path), str) else ""


def body_of(response: Json) -> Any:
    """A body that was kept as base64 is parsed leniently, since it may hold a reply that was paid for."""
    if "body_base64" not in response:
        return response.get("body")
    try:
        text = b64decode(response["body_base64"]).decode("utf-8-sig", "replace")
        return json.loads(shallow(text), strict=False, parse_int=lambda n: int(n) if len(n) < 20 else None)
    except (TypeError, ValueError):
        return None


def shallow(text: str) -> str:
    """Returns the JSON text with null in place of whatever is nested too deeply."""
    kept, start, depth = [], 0, 0
    for token in re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"?|([\[{])|([]}])', text, re.DOTALL):
        depth += bool(token[1]) - bool(token[2])
        if token[1] and depth == MAX_DEPTH + 1:
            kept.append(text[start : token.start()] + "null")
            start = len(text)
        elif token[2] and depth == MAX_DEPTH:
            start = token.end()
    return "".join(kept) + text[start:]


def _joined(blocks: object, kind: str, key: str, between: str = "") -> str:
    return between.join(text_at(block, key) for block in objects(blocks) if block.get("type") == kind)


def tokens(usage: object, *keys: str) -> int:
    return sum(count for key in keys if type(count := at(usage, key)) is int and 0 <= count < 10**12)


def _split_trace(text: str, new: bool) -> tuple[str, str]:
    """Returns the answer, and the trace that a server without a reasoning parser leaves in front of it."""
    for opening, closing in {**_TRACES, **({"<|channel>thought": "<channel|>"} if new else {})}.items():
        if text.lstrip().startswith(opening):
            trace, _, answer = text.lstrip()[len(opening) :].partition(closing)
            return answer.lstrip(), trace.strip()
    # Some chat templates write the opening tag themselves.
    trace, closing, answer = text.partition("</think>")
    return (answer.lstrip(), trace.strip()) if closing and "<think>" not in trace else (text, "")


def _ending(refused: object, cut_off: object) -> Any:
    return "refused" if refused else "length" if cut_off else "stop"


def _read_chat(body: Any, response: Json, new: bool) -> Response:
    choice, usage = at(body, "choices", 0), at(body, "usage")
    finish, refusal = text_at(choice, "finish_reason"), text_at(choice, "message", "refusal")
    content = at(choice, "message", "content")
    text, trace = _split_trace(content if isinstance(content, str) else _joined(content, "text", "text"), new)
    failed = at(choice, "error") or finish in ("error", "abort")
    sent, written = tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens")
    return Response(
        None if failed or not (finish or refusal or isinstance(content, (str, list))) else refusal or text,
        _ending(refusal or finish == "content_filter", finish == "length"),
        text_at(choice, "message", "reasoning") or text_at(choice, "message", "reasoning_content") or trace,
        text_at(body, "model") or None,
        sent,
        max(written, tokens(usage, "total_tokens") - sent) if new else written,  # xAI omits reasoning
        cache_writes=tokens(at(usage, "prompt_tokens_details"), "cache_write_tokens"),
        by_ollama=at(body, "system_fingerprint") == "fp_ollama",
    )


def _read_responses(body: Any, response: Json, new: bool) -> Response:
    items, status, usage = objects(at(body, "output")), at(body, "status"), at(body, "usage")
    messages = [item for item in items if item.get("type") == "message" and item.get("phase") != "commentary"]
    content = [part for message in messages for part in objects(message.get("content"))]
    thoughts = [
        item.get(k) for item in items if item.get("type") == "reasoning" for k in ("summary", "content")
    ]
    refusal = _joined(content, "refusal", "refusal")
    text, trace = _split_trace(_joined(content, "output_text", "text"), new)
    return Response(
        refusal or text if status in ("completed", "incomplete") else None,
        _ending(
            refusal or at(body, "incomplete_details", "reason") == "content_filter", status == "incomplete"
        ),
        "\n\n".join(text_at(part, "text") for parts in thoughts for part in objects(parts)) or trace,
        text_at(body, "model") or None,
        tokens(usage, "input_tokens"),
        tokens(usage, "output_tokens"),
        cache_writes=tokens(at(usage, "input_tokens_details"), "cache_write_tokens"),
    )


def _read_anthropic(body: Any, response: Json, new: bool) -> Response:
    content, stop, usage = at(body, "content"), at(body, "stop_reason"), at(body, "usage")
    failed = not isinstance(content, list) or (new and stop == "schema_enforcement_failed")
    return Response(
        None if failed else _joined(content, "text", "text"),
        _ending(stop == "refusal", stop in ("max_tokens", "model_context_window_exceeded", "pause_turn")),
        _joined(content, "thinking", "thinking", "\n\n"),
        text_at(body, "model") or None,
        tokens(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
        tokens(usage, "output_tokens"),
        cache_writes=tokens(usage, "cache_creation_input_tokens"),
    )


def _read_gemini(body: Any, response: Json, new: bool) -> Response:
    candidate, usage = at(body, "candidates", 0), at(body, "usageMetadata")
    parts, finish = objects(at(candidate, "content", "parts")), text_at(candidate, "finishReason")
    blocked = not candidate and at(body, "promptFeedback", "blockReason")
    refused = blocked or _GEMINI_BLOCKS.fullmatch(finish) or (new and finish == "ESCALATION")
    ending = _ending(refused, finish in ("MAX_TOKENS", "CONTINUATION"))
    failed = not (parts or finish or blocked) or (new and ending == "stop" and finish not in ("STOP", ""))
    return Response(
        None if failed else "".join(text_at(part, "text") for part in parts if not part.get("thought")),
        ending,
        "\n\n".join(text_at(part, "text") for part in parts if part.get("thought")),
        text_at(body, "modelVersion") or None,
        tokens(usage, "promptTokenCount"),
        tokens(usage, "candidatesTokenCount", "thoughtsTokenCount"),
    )


def _read_sie(body: Any, response: Json, new: bool) -> Response:
    finish, (text, trace) = at(body, "finish_reason"), _split_trace(text_at(body, "text"), new)
    served = text_at(body, "model"), text_at(response, "headers", "x-sie-model-revision")
    return Response(
        text if isinstance(at(body, "text"), str) and finish not in ("cancelled", "error") else None,
        _ending(finish == "content_filter", finish == "length"),
        trace,
        "@".join(filter(None, served)) or None,
        tokens(at(body, "usage"), "prompt_tokens"),
        tokens(at(body, "usage"), "completion_tokens"),
    )


def _read_hosted(read: Callable[..., Response], new: bool, response: Json, settings: Json) -> Response:
    body, status = body_of(response), response.get("status")
    error, parsed = at(body, "error"), read(body, response, new)
    if error and read in (_read_chat, _read_responses):
        flagged = at(error, "code") == "image_content_policy_violation" or at(error, "metadata", "reasons")
        if (status == 400 and at(error, "code") in _POLICY) or (
            new and status in (200, 400, 403) and flagged
        ):
            return Response("", "refused")
    return parsed if status == 200 and not error else parsed._replace(reply=None)


def calls_a_tool(body: Any) -> bool:
    """Returns whether a response of any of the four APIs waits for a tool, and so has not answered."""
    message, last = at(body, "choices", 0, "message"), objects(at(body, "output"))[-1:]
    return bool(
        at(message, "tool_calls")
        or at(message, "function_call")
        or (at(body, "status") == "completed" and text_at(last, 0, "type").endswith("_call"))
        or at(body, "stop_reason") == "tool_use"
        or any("functionCall" in part for part in objects(at(body, "candidates", 0, "content", "parts")))
    )


def _unless_a_tool_call(read: Callable[..., Response], response: Json, settings: Json) -> Response:
    parsed = read(response, settings)
    return parsed._replace(reply=None) if calls_a_tool(body_of(response)) else parsed


def _read_local(new: bool, response: Json, settings: Json) -> Response:
    body, cost = response.get("body"), at(response, "body", "usage", "cost")
    text, trace = _split_trace(text_at(body, "text"), new)
    return Response(
        text if isinstance(at(body, "text"), str) else None,
        _ending(False, at(body, "finish_reason") == "length"),
        trace,
        "@".join(filter(None, (text_at(body, "model"), text_at(body, "revision")))) or None,
        tokens(at(body, "usage"), "input_tokens"),
        tokens(at(body, "usage"), "output_tokens"),
        cost=cost if type(cost) in (int, float) and 0 <= cost < 1e12 else None,
    )


def _read_row(response: Json, columns: Json) -> Response:
    """An import keeps a row of another tool's results as the response, and its settings name the columns."""
    row = {role: at(response, "row", text_at(columns, role)) for role in _ROLES}
    reply = json.dumps(row["reply"], ensure_ascii=False) if isinstance(row["reply"], dict) else row["reply"]
    return Response(
        reply if isinstance(reply, str) and not row["error"] else None,
        _ending(row["ending"] == "refused", row["ending"] == "length"),
        text_at(row, "reasoning"),
        text_at(row, "served") or None,
        tokens(row, "input_tokens"),
        tokens(row, "output_tokens"),
        (bool(row["correct"]), row["read"]) if row["correct"] in (0, 1) else None,
    )


def _both(name: str, request: Any, read: Any, first: Any = None) -> Iterator[Protocol]:
    yield Protocol(f"{name}/1", partial(_one_question, first or request), partial(read, False))
    yield Protocol(f"{name}/2", request, partial(read, True))


IMPORT = Protocol("import/1", lambda *_: None, _read_row)
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        *_both("openai-chat", _chat, partial(_read_hosted, _read_chat)),
        *_both("openai-responses", _responses, partial(_read_hosted, _read_responses)),
        *_both("anthropic-messages", _anthropic, partial(_read_hosted, _read_anthropic)),
        *_both("gemini", _gemini, partial(_read_hosted, _read_gemini)),
        *_both("sie", _sie, partial(_read_hosted, _read_sie)),
        *_both("local", _local, _read_local, _local_1),
        IMPORT,
    )
}
for _api in ("openai-chat", "openai-responses", "anthropic-messages", "gemini"):
    _, _request, _read = PROTOCOLS[f"{_api}/2"]
    PROTOCOLS[f"{_api}/3"] = Protocol(f"{_api}/3", _request, partial(_unless_a_tool_call, _read))
