"""Turns a case back into a table's row, and rows into a CSV file that is read as they were written."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import LETTERS, PLACE_KINDS, axes_of
from eyechart.core.records import Case, Target
from eyechart.sources.tables.columns import NO_IMAGE, is_role
from eyechart.sources.tables.grid import column_name
from eyechart.text import TABLE_NAME

Cells = dict[str, str]


def table_bytes(
    columns: Iterable[str], rows: Sequence[Mapping[str, object]], *, quoted: bool = False
) -> bytes:
    """Returns a CSV file with these columns first, and then any others that the rows have."""
    header, text = [*dict.fromkeys([*columns, *(column for row in rows for column in row)])], io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL)
    writer.writerows([header, *([_no_formula(row.get(column)) for column in header] for row in rows)])
    return text.getvalue().encode("utf-8-sig", "replace")  # without the mark, Excel misreads UTF-8


def _no_formula(cell: object) -> object:
    """Puts a space before what a spreadsheet would take for a formula. A case table's reader drops it."""
    return f" {cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def factor_column(name: str) -> str:
    # One letter could be read as a column of options.
    taken = is_role(column_name(name)) or name.lower() in ("probe", "a", "b")
    return f"factor_{name}" if taken or not name[:1].isalpha() else name


def case_cells(case: Case, paths: Sequence[str]) -> Cells:
    """Returns a case's cells but for its expected answer. `paths` are those of its images."""
    target, question = case.targets[0], case.question
    if case.parts != (*case.images, question):
        numbers = count(1)
        question = "".join(p if isinstance(p, str) else f"<image {next(numbers)}>" for p in case.parts)
    if target.kind == "letter":  # the reader adds these lines again
        question = question.removesuffix("".join(f"\n{a}. {b}" for a, b in zip(LETTERS, target.options)))
    cells = {
        "id": case.id,
        "image": _listed(paths) or NO_IMAGE,
        "question": question,
        "system": case.system,
        "cluster": case.cluster,
        "pair": case.pair and f"{case.source}-" * (case.source != TABLE_NAME) + case.pair,
        **case.credit,
        **{factor_column(name): level for name, level in case.factors.items()},
    }
    return {column: _text(cell) for column, cell in cells.items() if cell is not None}


def answer_cells(targets: Sequence[Target], size: tuple[int, int] | None) -> Cells:
    """Returns the cells of an expected answer. `size` is that of the first image's file, for pixels."""
    first = targets[0]
    cells: Json = {"coordinates": next(filter(None, (target.coordinates for target in targets)), None)}
    if first.field:
        lists = {target.kind for target in targets if (target.field or "").endswith("#")}
        order = "any" if lists == {"items"} else "fixed" if lists == {"count"} else None
        cells |= {"answer": _tree(targets, size), "kind": "json", "order": order}
        for target in targets:
            if target.kind != "json" and not (field := target.field or "").endswith("#"):
                for role, cell in _settings(target).items():
                    shared = f"{role}.{re.sub(r'(?<![^.])[0-9]+(?![^.])', '*', field)}"
                    cells[shared if cells.get(shared, cell) == cell else f"{role}.{field}"] = cell
    else:
        answer = None if first.answer is None else _answer(first, size)
        splits = isinstance(answer, str) and "|" in answer
        order = "fixed" if first.kind == "boxes" and first.options else None
        cells |= {"answer": [answer] if splits else answer, **_settings(first), "order": order}
        cells["checks"] = list(first.checks) or None
    return {column: _text(cell) for column, cell in cells.items() if cell is not None}


def _settings(target: Target) -> Json:
    options = () if target.kind == "boxes" else target.options
    accepted = () if target.kind == "vqa" else target.accepted
    return {
        "kind": target.kind,
        "options": _listed(options) or None,
        "tolerance": target.tolerance,
        "accepted": _listed(list(map(_text, accepted))) or None,
    }


def _answer(target: Target, size: tuple[int, int] | None) -> Any:
    if target.kind == "vqa":
        return [vote for votes in (target.answer, *target.accepted) for vote in votes]
    if target.kind not in PLACE_KINDS:
        return target.answer
    swapped, scale = axes_of(target.coordinates or "pixels")
    sides = scale or size
    assert sides
    boxes = target.answer if target.kind == "boxes" else [target.answer]
    scaled = [[_scaled(box[i ^ swapped], sides[(i ^ swapped) % 2]) for i in range(4)] for box in boxes]
    return scaled if target.kind == "boxes" else scaled[0]


def _scaled(share: float, side: int) -> float:
    """Returns a share of a side, with the fewest decimals that give the same share again."""
    numbers = (round(share * side, decimals or None) for decimals in range(7))
    return next((number for number in numbers if round(number / side, 6) == share), share * side)


def _tree(targets: Sequence[Target], size: tuple[int, int] | None) -> Any:
    """Returns the JSON answer that has these fields."""
    root: Json = {}
    for target in targets:
        *steps, last = (target.field or "").split(".")
        branch = root
        for step in steps:
            branch = branch.setdefault(step, {})
        branch[last] = _answer(target, size)

    def with_lists(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        inner = {key: with_lists(item) for key, item in value.items() if key != "#"}
        return list(inner.values()) if "#" in value else inner

    return with_lists(root)


def _listed(items: Sequence[str]) -> str:
    return _text(list(items)) if any("|" in item for item in items) else "|".join(items)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
