"""A table as named cells, whatever its format: finding the header, and tidying what spreadsheets add."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

CREDIT = ("title", "author", "licence", "source")
CHECKING = ("kind", "options", "tolerance", "pattern", "checks", "pair")
COLUMNS = frozenset({"id", "image", "question", "answer", *CHECKING, *CREDIT})
FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
TITLE_ROWS = 50  # how far down the header may be

_SPELLINGS = {"license": "licence", "choices": "options"}
_BLANKS = re.compile(r"\A[\s\ufeff\u200b]+")


class Numeral(str):
    """A number that the file itself typed as one, so that its point is surely a decimal point."""

    __slots__ = ()


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, Any]  # by column, less the empty ones: text, or from JSON also lists and mappings
    problem: str | None = None


class Table(NamedTuple):
    rows: list[Row]
    semicolons: bool = False  # a sign of a country where 1.234 is more than a thousand


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    name = "_".join(tidy(header).lower().split())
    return _SPELLINGS.get(name, name)


def tidy(cell: str) -> str:
    if not cell.isascii():
        cell = _BLANKS.sub("", cell).rstrip("\ufeff\u200b")
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):  # how exports keep Excel from dropping leading zeros
        return cell[2:-1]
    return cell.replace("\r\n", "\n") if "\r" in cell else cell


def is_header(cells: Iterable[str]) -> bool:
    return len({"image", "question", "answer"} & set(map(column_name, cells))) >= 2


def check_columns(names: Collection[str]) -> None:
    """Raises ValueError unless these columns can make cases."""
    others = [name for name in names if name and name not in COLUMNS]
    for needed in ("image", "question", "answer"):
        if needed not in names and not (needed == "answer" and {"pattern", "checks"} & set(names)):
            raise ValueError(
                f"has no column '{needed}'; its columns are {', '.join(filter(None, names))[:300]}"
            )
    for name in others:
        # As a factor, a misspelt `tolerance` would silently change what counts as correct.
        for meant in get_close_matches(name, [known for known in CHECKING if known not in names], 1, 0.85):
            raise ValueError(f"has a column '{name}'; did you mean '{meant}'? If it is a factor, rename it")


def named_rows(grid: Iterable[tuple[str, Sequence[str]]]) -> Iterator[Row]:
    """The rows below the header. Empty rows, comments and the header's repeats are passed over."""
    lines = iter(grid)
    header = next(cells for _, cells in lines if is_header(cells))
    names = [column_name(cell) for cell in header]
    for name in names:
        if name and names.count(name) > 1:
            raise ValueError(f"has two columns called '{name}'")
    check_columns(names)
    if names[0] == "unnamed:_0":
        names[0] = ""
    for place, cells in lines:
        filled = {at: tidied for at, cell in enumerate(cells) if (tidied := _tidied(cell))}
        if not filled or cells == header or (filled.keys() == {0} and filled[0].startswith("#")):
            continue
        # An unnamed first column is the row numbers that pandas and R write.
        stray = [cell for at, cell in filled.items() if at and not (at < len(names) and names[at])]
        problem = (
            f"'{stray[0][:40]}' is under no header; does a cell need quotes around it?" if stray else None
        )
        yield Row(
            place, {names[at]: cell for at, cell in filled.items() if at < len(names) and names[at]}, problem
        )


def _tidied(cell: str) -> str:
    return tidy(cell) if type(cell) is str else cell
