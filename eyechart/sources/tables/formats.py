"""Reading a case table's file: CSV and its kin, JSON and JSON Lines. Every value stays as it was typed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.errors import InputError
from eyechart.registration.reading import as_utf8, read_bytes
from eyechart.registration.spec import MOST_CASES
from eyechart.registration.tables.columns import HEADER, Numeral, check_columns, filled
from eyechart.registration.tables.grid import Grid, Row, column_name, csv_grid, named_rows
from eyechart.registration.tables.workbook import workbook_grid

MOST_MEGABYTES = 256
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


class Table(NamedTuple):
    rows: list[Row]  # less their empty cells
    semicolons: bool = False  # a sign of a country where 1.234 is more than a thousand


def read_table(path: Path, sheet: str | None = None) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".parquet"):
            raise ValueError(f"{suffix} files are not read; save it as .xlsx or CSV")
        data = read_bytes(path, MOST_MEGABYTES)
        if suffix in (".xlsx", ".xlsm"):
            return Table(_grid_rows(workbook_grid(data, sheet)))
        if suffix in (".json", ".jsonl", ".ndjson"):
            return Table(_json_rows(as_utf8(data)))
        return _csv_table(as_utf8(data))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _csv_table(text: str) -> Table:
    if text.count("\n") > MOST_CASES:  # refuse before the time and memory that keeping the rows takes
        grid, _ = csv_grid(text, HEADER, hand_typed=True)
        _check_length(sum(any(cells) for _, cells in islice(grid, 1, None)))
    grid, delimiter = csv_grid(text, HEADER, hand_typed=True)
    return Table(_grid_rows(grid), semicolons=delimiter == ";")


def _listed(rows: Iterable[Row]) -> list[Row]:
    listed = [filled(row) for row in islice(rows, MOST_CASES + 1)]
    _check_length(len(listed))
    return listed


def _check_length(rows: int) -> None:
    if rows > MOST_CASES:
        raise ValueError(f"past the limit of {MOST_CASES:,} rows")
    if not rows:
        raise ValueError("has no cases")


def _grid_rows(grid: Grid) -> list[Row]:
    columns, rows = named_rows(grid)
    check_columns(columns)
    return _listed(rows)


def _json_rows(text: str) -> list[Row]:
    try:
        rows = _listed(_json_row(place, record) for place, record in _json_records(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if columns := dict.fromkeys(name for row in rows for name in row.cells):
        check_columns(columns)
    return rows


def _json_records(text: str) -> Iterator[tuple[str, Any]]:
    """From a list, from the list under `cases`, or one after another."""
    decoder = json.JSONDecoder(
        parse_int=Numeral, parse_float=Numeral, parse_constant=lambda _: None, object_pairs_hook=_json_object
    )
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        value, end = decoder.raw_decode(text, start)
        if isinstance(value, dict) and isinstance(value.get("cases"), list):
            value = value["cases"]
        if isinstance(value, list):
            yield from ((f"entry {number}", record) for number, record in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        name = column_name(key)
        if name in found:
            raise ValueError(f"an object has the key '{key[:80]}' twice")
        found[name] = value
    return found


def _json_row(place: str, record: Any) -> Row:
    if not isinstance(record, dict):
        return Row(place, {}, "not an object with image, question and answer")
    for group in ("factors", "credit"):
        if isinstance(record.get(group), dict):
            record = {**record.pop(group), **record}
    return Row(place, record)
