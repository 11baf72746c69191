"""Reading a case table's file: CSV, TSV, JSON, JSON Lines and Excel. Every value stays as it was typed."""

from __future__ import annotations

import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.errors import InputError, require_extra
from eyechart.sources.reading import as_utf8, read_bytes
from eyechart.sources.spec import MOST_CASES
from eyechart.sources.tables.columns import (
    HEADER,
    Date,
    Numeral,
    check_columns,
    check_conversation_columns,
    filled,
)
from eyechart.sources.tables.grid import TITLE_ROWS, Grid, Row, column_name, csv_grid, named_rows
from eyechart.text import unknown

MOST_MEGABYTES = 256
_MOST_UNPACKED_MEGABYTES = 512
_MOST_COLUMNS = 1000
_NOT_SPACE = re.compile(r"[^\s\ufeff]")

# openpyxl's streaming reader takes these two for empty cells, so they are looked for in the sheet's XML.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):[A-Z]{1,3}([0-9]+)"')
_NEVER_CALCULATED = re.compile(rb'<c r="(\w+)"(?: s="[0-9]+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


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
            return Table(_grid_rows(_workbook_grid(data, sheet)))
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
    listed = _listed(rows)
    check_conversation_columns(columns, listed)
    return listed


def _json_rows(text: str) -> list[Row]:
    try:
        rows = _listed(_json_row(place, record) for place, record in _json_records(text))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if columns := dict.fromkeys(name for row in rows for name in row.cells):
        check_columns(columns)
        check_conversation_columns(columns, rows)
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


def _workbook_grid(data: bytes, sheet: str | None) -> Grid:
    """Each cell as the person who typed it sees it. Raises ValueError if it cannot be read."""
    require_extra("datasets", "openpyxl")
    import openpyxl

    file = io.BytesIO(data)
    try:
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_MEGABYTES << 20:
            raise ValueError(f"unpacks to more than the limit of {_MOST_UNPACKED_MEGABYTES} MB")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            chosen = _choose_sheet({each.title: each for each in book.worksheets}, sheet)
            xml = archive.read(_sheet_file(archive, chosen.title))
            if formula := _NEVER_CALCULATED.search(xml):
                raise ValueError(
                    f"the formula in {formula[1].decode()} has no value yet; save the file again in Excel"
                )
            rows = dropwhile(lambda row: not HEADER.is_in(row[1]), _sheet_rows(chosen))
            return list(_filled_down(rows, _merged_down(xml)))
    except ValueError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML parsers' errors through
        raise ValueError(f"not an Excel workbook, or damaged, or locked with a password ({error})") from None


def _choose_sheet(sheets: dict[str, Any], wanted: str | None) -> Any:
    if wanted is not None and wanted not in sheets:
        raise ValueError(unknown("sheet", wanted, sheets))
    tables = [
        title
        for title in ([wanted] if wanted else sheets)
        if any(HEADER.is_in(cells) for _, cells in islice(_sheet_rows(sheets[title]), TITLE_ROWS))
    ]
    if not tables:
        raise ValueError(f"has no header with the columns {HEADER.wanted}")
    if len(tables) > 1:
        raise ValueError(
            f"has cases on the sheets {', '.join(tables)}; choose one with 'sheet' in a study file"
        )
    return sheets[tables[0]]


def _sheet_file(archive: zipfile.ZipFile, title: str) -> str:
    from openpyxl.reader.workbook import WorkbookParser

    book = next(name for name in archive.namelist() if re.search(r"(?:^|/)workbook[^/]*\.xml$", name))
    parser: Any = WorkbookParser(archive, book, keep_links=False)
    parser.parse()
    return str(next(link.target for sheet, link in parser.find_sheets() if sheet.name == title))


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > 2 * MOST_CASES:
            raise ValueError(f"past the limit of {MOST_CASES:,} rows")
        cells = [_shown(cell) for cell in row[:_MOST_COLUMNS]]
        if any(cells):
            yield number, cells


def _merged_down(xml: bytes) -> dict[tuple[int, int], int]:
    """By the (row, column from 0) of each merged cell, the last row that it covers."""
    from openpyxl.utils import column_index_from_string

    return {
        (int(top), column_index_from_string(column.decode()) - 1): int(bottom)
        for column, top, bottom in _MERGED.findall(xml)
    }


def _filled_down(rows: Iterable[tuple[int, list[str]]], merged: dict[tuple[int, int], int]) -> Grid:
    """A merged cell is shown beside each of its rows, and stored in the first alone."""
    carried: dict[int, tuple[int, str]] = {}
    for number, cells in rows:
        for column, (last, value) in carried.items():
            if number <= last:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
        for column, value in enumerate(cells):
            if (number, column) in merged:
                carried[column] = merged[number, column], value
        yield f"row {number}", cells


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").replace("_x000D_", "\r")  # how Excel stores a carriage return
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return Date(value.isoformat(" ").removesuffix(" 00:00:00"))
    if isinstance(value, datetime.time):
        return f"{value.hour}:{value:%M:%S}".removesuffix(":00")
    if not isinstance(value, (int, float)):
        return str(value).removesuffix(":00")
    style = re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
    if "%" in style:  # 2% is stored as 0.02
        return f"{100 * value:.13g}%"
    if re.fullmatch(r"00+", style) and value == int(value):  # 007 is stored as 7
        return str(int(value)).zfill(len(style))
    return Numeral(value if isinstance(value, int) else f"{value:.15g}")
