"""Reads a sheet of an Excel workbook, each cell as the person who typed it sees it."""

from __future__ import annotations

import datetime
import html
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import IO, Any, BinaryIO

from eyechart.errors import require_extra
from eyechart.sources.spec import MOST_CASES
from eyechart.sources.tables.grid import (
    MOST_COLUMNS,
    TITLE_ROWS,
    Grid,
    HeaderRule,
    Numeral,
    TypedDate,
    Uncalculated,
)
from eyechart.sources.user_files import check_archive
from eyechart.text import unknown

_Cell = tuple[int, int]  # its row, and its column from 0
# openpyxl's streaming reader takes these two for empty cells, so they are looked for in the sheet's XML.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):[A-Z]{1,3}([0-9]+)"')
_NEVER_CALCULATED = re.compile(
    rb'<c r="([A-Z]{1,3})([0-9]+)"(?: s="[0-9]+")?><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>'
)


def workbook_grid(file: BinaryIO, sheet: str | None, header: HeaderRule) -> Grid:
    """Yields the header and the rows below it. Raises ValueError if the workbook cannot be read."""
    require_extra("datasets", "openpyxl")
    import openpyxl

    try:
        archive = zipfile.ZipFile(file)
        check_archive(archive)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        chosen = _choose_sheet({tab.title: tab for tab in book.worksheets}, sheet, header)
        with archive.open(_sheet_file(archive, chosen.title)) as xml:
            merged, formulas = _not_streamed(xml)
        rows = dropwhile(lambda row: not header.is_in(row[1]), _sheet_rows(chosen, formulas))
        yield from _filled_down(rows, merged)
    except ValueError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML parsers' errors through
        raise ValueError(f"not an Excel workbook, or damaged, or locked with a password ({error})") from None


def _choose_sheet(sheets: dict[str, Any], wanted: str | None, header: HeaderRule) -> Any:
    if wanted is not None and wanted not in sheets:
        raise ValueError(unknown("sheet", wanted, sheets))
    tables = [
        title
        for title in ([wanted] if wanted else sheets)
        if any(header.is_in(cells) for _, cells in islice(_sheet_rows(sheets[title], {}), TITLE_ROWS))
    ]
    if not tables:
        raise ValueError(f"has no header with the columns {header.wanted}")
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


def _sheet_rows(sheet: Any, formulas: dict[_Cell, str]) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    for number, row in enumerate(_quietly(sheet.iter_rows()), 1):
        if number > 2 * MOST_CASES:
            raise ValueError(f"past the limit of {MOST_CASES:,} rows")
        cells = [
            formulas.get((number, index)) or _shown(cell) for index, cell in enumerate(row[:MOST_COLUMNS])
        ]
        if any(cells):
            yield number, cells


def _quietly(rows: Iterator[Any]) -> Iterator[Any]:
    """Yields rows without openpyxl's warnings of dropped extensions.

    The filter is global, so it is off between batches.
    """
    while True:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            batch = list(islice(rows, TITLE_ROWS))
        if not batch:
            return
        yield from batch


def _not_streamed(xml: IO[bytes]) -> tuple[dict[_Cell, int], dict[_Cell, str]]:
    """Returns the last row that each merged cell covers, and the text of each formula that has no value."""
    from openpyxl.utils import column_index_from_string

    merged, text = {}, b""
    formulas: dict[_Cell, str] = {}
    while chunk := xml.read(1 << 22):
        text = text[-10_000:] + chunk  # a formula has at most 8,192 characters
        for column, row, formula in _NEVER_CALCULATED.findall(text):
            typed = Uncalculated(f"={html.unescape(formula.decode())}")
            formulas[int(row), column_index_from_string(column.decode()) - 1] = typed
        for column, top, bottom in _MERGED.findall(text):
            merged[int(top), column_index_from_string(column.decode()) - 1] = int(bottom)
    return merged, formulas


def _filled_down(rows: Iterable[tuple[int, list[str]]], merged: dict[_Cell, int]) -> Grid:
    """Repeats a merged cell in each of its rows, since it is shown in all and stored in the first alone."""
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
        return TypedDate(value.isoformat(" ").removesuffix(" 00:00:00"))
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
