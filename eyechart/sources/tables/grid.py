"""Turns CSV or a sheet into cells by column. It finds the header, and passes over what is not a row.

Case tables and imports share this. It changes no cell. It raises ValueError, for the caller to name the file.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from eyechart.core.files import MAX_LINE_BYTES

TITLE_ROWS = 50  # how far down the header may be
MOST_COLUMNS = 1000

Grid = Iterable[tuple[str, Sequence[str]]]  # the header, then what is below it, each with its place

_SPELLINGS = {"license": "licence", "choices": "options"}
# A column about one field of a JSON answer, such as `answer.total`.
FIELD_COLUMN = re.compile(r"(?i)(answer|kind|tolerance|options|accepted)\.(.+)")
_BLANKS = re.compile(r"\A[\s\ufeff\u200b]+")


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, Any]  # by column: text, or from JSON also lists and mappings
    problem: str | None = None
    semicolons: bool = False  # its delimiter; a sign of a country where 1.234 is more than a thousand


class Numeral(str):
    """A number that the file itself typed as one, so that its point is surely a decimal point."""

    __slots__ = ()


class TypedDate(str):
    """A date that the file itself typed as one. Excel makes one of `1/2` too, and what was typed is gone."""

    __slots__ = ()


class Uncalculated(str):
    """The text of a formula that has no value. pandas stores any text that starts with = as one."""

    __slots__ = ()


class HeaderRule(NamedTuple):
    """Says how to know the header of a kind of file."""

    wanted: str  # the columns, in words
    fits: Callable[[set[str]], bool]  # takes a row's cells, as column names

    def is_in(self, cells: Iterable[str]) -> bool:
        return self.fits(set(map(column_name, cells)))


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    if field := FIELD_COLUMN.fullmatch(tidy(header)):  # a key of JSON keeps its spelling
        return f"{field[1].lower()}.{field[2].strip()}"
    name = "_".join(tidy(header).lower().split())
    return _SPELLINGS.get(name, name)


def tidy(cell: str) -> str:
    """Returns a cell without what spreadsheets and exports add around a value."""
    if not cell.isascii():
        cell = _BLANKS.sub("", cell).rstrip("\ufeff\u200b")
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):  # how exports keep Excel from dropping leading zeros
        return cell[2:-1]
    return cell.replace("\r\n", "\n")


def csv_grid(text: Iterable[str], header: HeaderRule, *, hand_typed: bool) -> tuple[Grid, str]:
    """Returns the grid, and the delimiter that gives a header. `csv.Sniffer` is misled by commas in cells.

    A space after a delimiter is part of the cell, unless the file is `hand_typed` or its header has one too.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))  # a reasoning trace can be long
    lines = iter(text)
    start = ""
    for number, line in enumerate(islice(lines, TITLE_ROWS), 1):
        start = start or line.strip()[:100]
        for delimiter in ",;\t|":
            if header.is_in(next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))):
                padded = hand_typed or f"{delimiter} " in line
                return _csv_lines(chain([line], lines), number, delimiter, padded), delimiter
    hint = f"it starts '{start}'" if start else "it is empty"
    raise ValueError(f"has no header with the columns {header.wanted}; {hint}")


def _csv_lines(lines: Iterable[str], first: int, delimiter: str, padded: bool) -> Grid:
    # The reader is strict, or one unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    place = f"line {first}"
    try:
        for cells in reader:
            yield place, cells
            place = f"line {first + reader.line_num}"
    except csv.Error as error:
        raise ValueError(
            f"{place}: {error}; unless the file is cut off, "
            'put quotes around the whole cell, and write "" for each quote in it'
        ) from None


def named_rows(grid: Grid, semicolons: bool = False) -> Iterator[Row]:
    """Yields all but empty rows, comments and the header's repeats. A short row has no cells past its end."""
    lines = iter(grid)
    _, header = next(lines)
    names = [column_name(cell) for cell in header]
    for name in names:
        if name and names.count(name) > 1:
            raise ValueError(f"has two columns called '{name}'")
    if names[0] == "unnamed:_0":  # a first column without a name is the row numbers that pandas and R write
        names[0] = ""
    header = [tidy(cell) for cell in header]
    for place, cells in lines:
        tidied = [tidy(cell) for cell in cells]
        filled = [index for index, cell in enumerate(tidied) if cell]
        is_comment = filled == [0] and tidied[0].startswith("#")
        if not filled or is_comment or tidied == header:
            continue
        stray = [tidied[index] for index in filled if index >= len(names) or (index > 0 and not names[index])]
        problem = f"'{stray[0][:40]}' is under no header; does a cell need quotes?" if stray else None
        named = {name: cell for name, cell in zip(names, cells) if name}
        yield Row(place, named, problem, semicolons)
