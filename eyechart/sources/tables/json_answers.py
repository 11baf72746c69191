"""Finds an expected answer that is a JSON object or list in a row, and names its fields."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from eyechart.core.files import Json
from eyechart.sources.tables.columns import OPTIONS, stated_kind, written_list
from eyechart.sources.tables.grid import FIELD_COLUMN, Numeral
from eyechart.sources.tables.json_rows import json_decoder
from eyechart.sources.tables.values import corners_in

_JSON_WORDS = {"true": True, "false": False, "null": None}
_DECODER = json_decoder()


def json_answer(cells: Json) -> Any:
    """Returns the object or list that a JSON reply is to match, or None if the answer is of another kind."""
    kind, answer = stated_kind(cells), cells.get("answer")
    fields = {role[7:]: cell for role, cell in cells.items() if role.startswith("answer.")}
    if any(cell is not None for cell in fields.values()):
        if answer is not None or kind not in (None, "json"):
            raise ValueError("it has fields such as answer.total, so leave 'answer' and 'kind' empty")
        return _nested({field: parsed(cell, False) for field, cell in fields.items()})
    if kind not in (None, "json") or answer is None:
        return None
    value = parsed(answer, kind == "json")
    if kind or isinstance(value, dict):
        return value
    if not isinstance(value, list) or cells.keys() & {"options", OPTIONS[0]}:
        return None
    held = (leaf for item in value if isinstance(item, dict) for leaf in item.values())
    if "coordinates" in cells and all(isinstance(leaf, Numeral) for leaf in held):  # no box has a label
        return None
    question = str(cells.get("question")).lower()
    of_boxes = all(isinstance(item, list) and len(corners_in(item)) == 4 for item in value)
    if value and of_boxes and ("box_format" in cells or re.search(r"bounding|\bb?box", question)):
        return None
    if "box_format" in cells and len(corners_in(value)) == 4:
        return None
    asks_a_list = re.search(r"json|\b(?:list|name) (?:all|every)\b", question) or "order" in cells
    if asks_a_list or any(isinstance(item, (dict, list)) for item in value):
        return value
    if len(box := corners_in(value)) == 4 and box[0] < box[2] and box[1] < box[3]:
        raise ValueError(
            "its answer is a list of four numbers; set the kind box, point, json or vqa, as with --kind box"
        )
    return value if isinstance(answer, str) and value and not written_list(answer) else None


def parsed(cell: Any, needed: bool) -> Any:
    """Returns what a cell spells out as JSON, or as Python does when pandas writes it."""
    if not isinstance(cell, str) or not (needed or cell[0] + cell[-1] in ("{}", "[]")):
        return cell
    try:
        return _DECODER.decode(cell)
    except (json.JSONDecodeError, RecursionError) as error:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return written_list(cell) or _DECODER.decode(json.dumps(ast.literal_eval(cell)))
        if needed or re.match(r"""[\[\s]*\{\s*["'“”]""", cell):
            raise ValueError(f"its answer is not valid JSON: {getattr(error, 'msg', 'too deep')}") from None
    return cell


def _nested(fields: Json) -> Any:
    """Builds an answer from dotted paths. An empty cell must be null in the reply, but is no list item."""
    tree: Json = {}
    for field, cell in fields.items():
        *steps, last = field.split(".")[:50]
        branch = tree
        for step in steps:
            branch = branch.setdefault(step, {}) if isinstance(branch, dict) else branch
        if not isinstance(branch, dict) or last in branch:
            raise ValueError(f"the column answer.{field} is inside another answer column, or around one")
        branch[last] = _JSON_WORDS.get(cell.lower(), cell) if type(cell) is str else cell

    def with_lists(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        inner = {key: with_lists(item) for key, item in value.items()}
        if not inner or not all(re.fullmatch(r"[0-9]{1,3}", key) for key in inner):
            return inner
        items = [inner[key] for key in sorted(inner, key=int)]
        return [item for item in items if any(leaf is not None for _, leaf in leaves("", item))]

    return with_lists(tree)


def inner_field(field: str, key: object) -> str:
    return f"{field}.{key}" if field else str(key)


def any_item(field: str) -> str:
    """Returns a field without its indices, such as `items.price` for `items.0.price`."""
    named = ".".join(step for step in field.split(".") if not step.isdigit() and step != "*")
    return "*" if field and not named else named


def field_settings(cells: Json, field: str) -> Json:
    """Returns what columns such as `kind.total` say of a field. `kind.items.price` holds for every item."""
    columns = [(FIELD_COLUMN.fullmatch(role), cell) for role, cell in cells.items() if "." in role]
    stated = [
        (column[1], column[2].lower(), cell) for column, cell in columns if column and column[1] != "answer"
    ]
    names = (any_item(field).lower(), re.sub(r"(?<![^.])[0-9]+(?![^.])", "*", field).lower(), field.lower())
    return {setting: cell for name in names for setting, subject, cell in stated if subject == name}


def leaves(field: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (dict, list)) and depth < 50:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner_field(field, key), item, depth + 1)
    else:
        yield field, value
