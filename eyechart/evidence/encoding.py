"""JSON as studies hold it: one way to write a value, one strict way to read it, and its digest."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NoReturn

from eyechart.protocols.base import Json

_COMPACT = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_INDENTED = json.JSONEncoder(indent=1, ensure_ascii=False, allow_nan=False)


def encode(value: object, *, indented: bool = False) -> bytes:
    """Sorted keys, compact, UTF-8. A lone surrogate has no UTF-8, so it is written as its JSON escape."""
    text = _INDENTED.encode(value) + "\n" if indented else _COMPACT.encode(value)
    return text.encode("utf-8", "backslashreplace")


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    return sha256(encode(value))


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> Json:
    # Parsers disagree on which of two equal keys counts, so a file could show each reader another value.
    found = dict(pairs)
    if len(found) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"duplicate key {key!r}")
            seen.add(key)
    return found


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _finite(text: str) -> float:
    number = float(text)
    if number - number:
        raise ValueError(f"the number {text[:20]} is too large")
    return number


_STRICT = json.JSONDecoder(
    object_pairs_hook=_refuse_repeats, parse_constant=_refuse_constant, parse_float=_finite
)


def decode(data: bytes) -> Any:
    """Strict JSON in UTF-8, or a ValueError that says why not."""
    try:
        return _STRICT.decode(data.decode("utf-8"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at character {error.pos}") from None


class Shape:
    """The keys that an object must or may have, and their types. Other keys are allowed."""

    def __init__(
        self, required: Mapping[str, tuple[type, ...]], optional: Mapping[str, tuple[type, ...]] | None = None
    ) -> None:
        self._required = required.keys()
        self._types = {**required, **(optional or {})}

    def check(self, value: object) -> Json:
        if not isinstance(value, dict):
            raise ValueError("not a JSON object")
        if not value.keys() >= self._required:
            raise ValueError(f"lacks {', '.join(sorted(self._required - value.keys()))}")
        for key, types in self._types.items():
            if key in value and type(value[key]) not in types:
                raise ValueError(f"'{key}' has the wrong type")
        return value


TEXT, INTEGER, FLAG, LIST, OBJECT, NULL = (str,), (int,), (bool,), (list,), (dict,), (type(None),)
