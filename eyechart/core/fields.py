"""The fields of a JSON reply. A field is named by its path, as in `items.0.price`; `items.#` is a length."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .matching import MAX_ITEMS, best_assignment
from .protocols import shallow
from .records import Mark, Target

MAX_TRIES = 1000  # places in one reply where JSON might start
# Numbers stay as they were written, so that the text 1.50 is not turned into 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_OPENING = re.compile(r'\{\s*["}]|\[')


def fields_of(reply: str, wanted: type) -> dict[str, Any] | None:
    """Returns by path all that is in the reply's last whole object or list, past any fences and prose."""
    text, place, last = shallow(reply), 0, None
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
            last = value if isinstance(value, wanted) and (value or not last) else last
    return None if last is None else dict(_nodes(last, ""))


def _nodes(value: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        yield f"{prefix}#", str(len(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield f"{prefix}{key}", item
        if isinstance(item, (dict, list)):
            yield from _nodes(item, f"{prefix}{key}.")


def field_marks(
    targets: Sequence[Target], mark: Callable[[Target, str], Mark], ours: str = "", theirs: str = ""
) -> dict[str, Mark]:
    """Marks each target against its path in the reply, in which the prefix `theirs` stands for `ours`.

    The items of a list in any order are paired so that most are wholly right, and then most fields are.
    """
    marks: dict[str, Mark] = {}
    for target in targets:
        if (field := target.field or "") in marks:
            continue
        path = theirs + field[len(ours) :]
        marks[field] = mark(target, path)
        if target.kind == "items":
            places = range(min(marks[field].read or 0, 2 * MAX_ITEMS))
            tried = [
                [field_marks(fields, mark, name, f"{path[:-1]}{place}") for place in (*places, -1)]
                for name, fields in items_of(target, targets).items()
            ]
            pairs = best_assignment([[_gain(pair, len(targets)) for pair in row[:-1]] for row in tried])
            for item, row in enumerate(tried):
                marks.update(row[pairs.get(item, -1)])  # the last is against no item at all
    return marks


def items_of(length: Target, targets: Sequence[Target]) -> dict[str, list[Target]]:
    """Returns the targets of each item of the list that has this length, by the item's path."""
    start = (length.field or "")[:-1]
    items: dict[str, list[Target]] = {}
    for target in targets:
        if target is not length and (field := target.field or "").startswith(start):
            items.setdefault(start + field[len(start) :].partition(".")[0], []).append(target)
    return items


def _gain(marks: dict[str, Mark], if_whole: int) -> int:
    right = sum(mark.outcome == "correct" for mark in marks.values())
    return right + if_whole * (right == len(marks))


def text_of_field(value: Any) -> str:
    """Returns a field as text for its kind to read. One that is absent or null gives the empty text."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value).replace('"', "")
