"""Taking recorded requests and responses apart, the same way for every protocol and on every Python."""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Set
from typing import Any

from eyechart.protocols.base import Json

MAX_DEPTH = 64  # how deep Python's own parser will go depends on its version
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[][{}]', re.DOTALL)
_THINKING = re.compile(r"\s*<(think|thinking|thought)>")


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
    """JSON text with null in place of whatever is nested too deeply."""
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return text
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept.append(text[start : token.start()] + "null")
                start = len(text)
        elif token[0] in "]}":
            depth -= 1
            if depth == MAX_DEPTH:
                start = token.end()
    return "".join(kept) + text[start:]


def at(value: Any, *path: str) -> Any:
    """What lies under these keys, or None."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def words(value: object) -> str:
    return value if isinstance(value, str) else ""


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def joined(blocks: object, kind: str, key: str, between: str = "") -> str:
    """The text of the blocks of one type."""
    return between.join([words(block.get(key)) for block in objects(blocks) if block.get("type") == kind])


def tokens(usage: object, key: str) -> int:
    count = usage.get(key) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 10**12 else 0


def split_thinking(text: str) -> tuple[str, str]:
    """The answer, and the trace that a server without a reasoning parser leaves in front of it."""
    if "<" not in text:
        return text, ""
    if opening := _THINKING.match(text):
        trace, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
        return answer.lstrip(), trace.strip()
    # Some chat templates write the opening tag themselves.
    trace, closing, answer = text.partition("</think>")
    return (answer.lstrip(), trace.strip()) if closing and "<think>" not in trace else (text, "")


def require_model(named: object, planned: str) -> None:
    """`planned` is `provider:name`, and a request names only the second half."""
    if named != planned.partition(":")[2]:
        raise ValueError(f"it names the model {named}")


def user_content(messages: Any, key: str) -> Any:
    if len(messages) != 1 or messages[0]["role"] != "user" or len(messages[0]) != 2:
        raise ValueError("it is not one message from the user")
    return messages[0][key]


def text_and_image(parts: Any) -> tuple[Json, Json | None]:
    """A message's parts: at most one image, and then one text."""
    if not isinstance(parts, list) or len(parts) not in (1, 2):
        raise ValueError("it is not one text and at most one image")
    return parts[-1], parts[0] if len(parts) == 2 else None


def part(value: Any, kind: str, key: str) -> Any:
    """The payload of a part that has a type, that one key and no more."""
    if value["type"] != kind or len(value) != 2:
        raise ValueError(f"a part is not plain {kind}")
    return value[key]


def digest_in(data: str) -> str:
    """The digest that stands for an image's base64, bare or in a data URL."""
    before, _, digest = data.partition("sha256:")
    if len(digest) != 64 or before not in ("", "data:image/png;base64,", "data:image/jpeg;base64,"):
        raise ValueError("its image is not named by a digest")
    return digest


def refuse_context(body: Json, keys: Set[str]) -> None:
    if not keys.isdisjoint(body):
        raise ValueError(f"'{min(keys & body.keys())}' shows the model more than the registered case")
