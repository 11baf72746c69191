"""The fields of a JSON reply. A field is named by its path, as in `items.0.price`; `items.#` is a length."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .protocols import shallow

MAX_TRIES = 1000  # places in one reply where JSON might start
# Numbers stay as they were written, so that the text 1.50 is not turned into 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_OPENING = re.compile(r'\{\s*["}]|\[')


def fields_of(reply: str, wanted: type) -> dict[str, Any] | None:
    """By path, all that is in the reply's last whole object, or list. Fences and prose are passed over."""
    text, place, found = shallow(reply), 0, None
    for _ in range(MAX_TRIES):
        if not (opening := _OPENING.search(text, place)):
            break
        try:
            value, place = _DECODER.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # What was read before the error is a part of the broken value, and no answer in itself.
            place = max(error.pos, opening.end())
        except RecursionError:
            break
        else:
            found = value if isinstance(value, wanted) and (value or not found) else found
    return None if found is None else dict(_nodes(found, ""))


def _nodes(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        yield f"{prefix}#", str(len(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield f"{prefix}{key}", item
        if isinstance(item, (dict, list)):
            yield from _nodes(item, f"{prefix}{key}.")


def text_of_field(value: Any) -> str:
    """A field as text for its kind to read. One that is absent, null or empty gives the empty text."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value).replace('"', "")
