"""A sheet of an Excel workbook as rows of text: each cell as the person who typed it sees it."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice
from typing import Any

from eyechart.errors import require_extra
from eyechart.registration.spec import MOST_CASES
from eyechart.registration.tables.columns import HEADER, Date, Numeral
from eyechart.registration.tables.grid import TITLE_ROWS, Grid
from eyechart.text import unknown

_MOST_COLUMNS = 1000
_MOST_MEGABYTES = 512  # unpacked

# openpyxl's streaming reader takes these two for empty cells, so they are looked for in the sheet's XML.
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]+):[A-Z]{1,3}([0-9]+)"')
_NEVER_CALCULATED = re.compile(rb'<c r="(\w+)"(?: s="[0-9]+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def workbook_grid(data: bytes, sheet: str | None) -> Grid:
    """Raises ValueError with the reason that it cannot be read."""
    require_extra("datasets", "openpyxl")
    import openpyxl

    file = io.BytesIO(data)
    try:
        archive = zipfile.ZipFile(file)
        if sum(member.file_size for member in archive.infolist()) > _MOST_MEGABYTES << 20:
            raise ValueError(f"unpacks to more than the limit of {_MOST_MEGABYTES} MB")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            chosen = _choose({each.title: each for each in book.worksheets}, sheet)
            xml = archive.read(chosen._worksheet_path)
            if formula := _NEVER_CALCULATED.search(xml):
                raise ValueError(
                    f"the formula in {formula[1].decode()} has no value yet; save the file again in Excel"
                )
            rows = dropwhile(lambda row: not HEADER.is_in(row[1]), _grid(chosen))
            return list(_filled_down(rows, _merged_down(xml)))
    except ValueError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML parsers' errors through
        raise ValueError(f"not an Excel workbook, or damaged, or locked with a password ({error})") from None


def _choose(sheets: dict[str, Any], wanted: str | None) -> Any:
    if wanted is not None and wanted not in sheets:
        raise ValueError(unknown("sheet", wanted, sheets))
    tables = [
        title
        for title in ([wanted] if wanted else sheets)
        if any(HEADER.is_in(cells) for _, cells in islice(_grid(sheets[title]), TITLE_ROWS))
    ]
    if not tables:
        raise ValueError(f"has no header with the columns {HEADER.wanted}")
    if len(tables) > 1:
        raise ValueError(
            f"has cases on the sheets {', '.join(tables)}; choose one with 'sheet' in a study file"
        )
    return sheets[tables[0]]


def _grid(sheet: Any) -> Iterator[tuple[int, list[str]]]:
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
