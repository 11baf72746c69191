"""A sheet of an Excel workbook as rows of text: each cell as the person who typed it sees it."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from eyechart.errors import require_extra
from eyechart.registration.reading import read_bytes
from eyechart.registration.spec import MOST_CASES
from eyechart.registration.tables.rows import TITLE_ROWS, Numeral, is_header
from eyechart.text import unknown

_MOST_COLUMNS = 1000


class Date(str):
    """Excel makes a date of `1/2` or `3-4`, and what was typed is gone."""

    __slots__ = ()


def workbook_grid(path: Path, sheet: str | None, megabytes: int) -> list[tuple[str, list[str]]]:
    """Raises ValueError with the reason that it cannot be read."""
    require_extra("datasets", "openpyxl")
    import openpyxl

    file = io.BytesIO(read_bytes(path, megabytes))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > 2 * megabytes << 20:
            raise ValueError(f"unpacks to more than the limit of {2 * megabytes} MB")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # on styles and extensions that it drops
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return list(_grid(_choose({each.title: each for each in book.worksheets}, sheet)))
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
        if any(is_header(cells) for _, cells in islice(_grid(sheets[title]), TITLE_ROWS))
    ]
    if not tables:
        raise ValueError("has no header with the columns image, question and answer")
    if len(tables) > 1:
        raise ValueError(
            f"has cases on the sheets {', '.join(tables)}; choose one with 'sheet' in a study file"
        )
    return sheets[tables[0]]


def _grid(sheet: Any) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > 2 * MOST_CASES:
            raise ValueError(f"past the limit of {MOST_CASES:,} rows")
        cells = [_shown(cell) for cell in row[:_MOST_COLUMNS]]
        if any(cells):
            yield f"row {number}", cells


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return re.sub(r"_x000D_", "\r", value or "")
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
