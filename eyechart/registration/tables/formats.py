"""Reading a case table's file: CSV and its kin, JSON and JSON Lines. Every value stays as it was typed."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from eyechart.errors import InputError
from eyechart.registration.reading import read_text
from eyechart.registration.spec import MOST_CASES
from eyechart.registration.tables.rows import (
    TITLE_ROWS,
    Numeral,
    Row,
    Table,
    check_columns,
    column_name,
    is_header,
    named_rows,
    tidy,
)
from eyechart.registration.tables.workbook import workbook_grid

MOST_MEGABYTES = 256
_SPACE = re.compile(r"[\s\ufeff]*")


def read_table(path: Path, sheet: str | None = None) -> Table:
    suffix = path.suffix.lower()
    try:
        if suffix in (".xlsx", ".xlsm"):
            return Table(_within_limit(named_rows(workbook_grid(path, sheet, MOST_MEGABYTES))))
        if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".parquet"):
            raise ValueError(f"{suffix} files are not read; save it as .xlsx or CSV")
        text = read_text(path, MOST_MEGABYTES)
        if "\0" in text:
            raise ValueError("holds NUL characters, as UTF-16 does; save the file again as UTF-8")
        if suffix in (".json", ".jsonl", ".ndjson"):
            return Table(_json_rows(text))
        delimiter = _delimiter(text)
        return Table(_within_limit(named_rows(_csv_grid(text, delimiter))), semicolons=delimiter == ";")
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _within_limit(rows: Iterable[Row]) -> list[Row]:
    listed = list(islice(rows, MOST_CASES + 1))
    if len(listed) > MOST_CASES:
        raise ValueError(f"past the limit of {MOST_CASES:,} rows")
    if not listed:
        raise ValueError("has no cases")
    return listed


def _delimiter(text: str) -> str:
    """The one that gives a header. Unlike `csv.Sniffer`, this is not misled by commas in the questions."""
    lines = text[:100_000].splitlines()[:TITLE_ROWS]
    for line in lines:
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                if is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
                    return delimiter
    start = next((f"; it starts '{line[:100]}'" for line in lines if line.strip()), "; it is empty")
    raise ValueError(f"has no header with the columns image, question and answer{start}")


def _csv_grid(text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    # Strict, or one unclosed quote would swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line, found = 1, False
    try:
        for cells in reader:
            found = found or is_header(cells)
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'line {line}: {error}; put quotes around the whole cell, and write "" for each quote in it'
        ) from None
    if not found:
        raise ValueError("a quote above the header is not closed")


def _json_rows(text: str) -> list[Row]:
    try:
        rows = _within_limit(_json_row(place, record) for place, record in _json_records(text))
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
    line, counted, end = 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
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
    cells = {name: tidy(value) if type(value) is str else value for name, value in record.items()}
    return Row(place, {name: value for name, value in cells.items() if value not in (None, "", [])})
