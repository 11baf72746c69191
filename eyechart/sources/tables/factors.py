"""The other columns of a table, as factors. A column is numbers or flags only if all of it is."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterable

from eyechart.registration.tables.columns import COLUMNS, FORMULA_ERRORS, NOTHING
from eyechart.registration.tables.grid import Row
from eyechart.registration.tables.numbers import AmbiguousError, Numbers, is_number
from eyechart.text import printable

log = logging.getLogger(__name__)
Level = str | float | bool
_FLAGS = {"true": True, "false": False}
_NO_NUMBER = {*NOTHING, *map(str.lower, FORMULA_ERRORS)}


def factor_levels(rows: Iterable[Row], numbers: Numbers) -> dict[str, dict[Level, Level]]:
    """By factor, the level that each cell stands for. Among numbers, `n/a` and its kin stand for none."""
    columns: dict[str, dict[Level, None]] = {}
    for row in rows:
        for name, cell in row.cells.items():
            if name not in COLUMNS and isinstance(cell, (str, bool)):
                columns.setdefault(name, {})[cell] = None
    return {name: _levels(name, list(cells), numbers) for name, cells in sorted(columns.items())}


def _levels(name: str, cells: list[Level], numbers: Numbers) -> dict[Level, Level]:
    if all(str(cell).lower() in _FLAGS for cell in cells):
        return {cell: _FLAGS[str(cell).lower()] for cell in cells}
    read = {cell: _number(cell, numbers) for cell in cells if str(cell).lower() not in _NO_NUMBER}
    values: dict[Level, Level] = {cell: number for cell, number in read.items() if number is not None}
    others = [cell for cell in read if cell not in values]
    fractions = [value for value in values.values() if not isinstance(value, int)]
    if values and not others and len(set(fractions)) == len(fractions):  # versions 1.1 and 1.10 differ
        return values
    if 0 < len(others) < len(values):
        log.warning(printable(f"the factor {name} is text, not numbers, because of '{others[0]}'", 200))
    return _text_levels(name, cells)


def _text_levels(name: str, cells: list[Level]) -> dict[Level, Level]:
    """Cells that look the same are one level, however their accents and spaces are stored."""
    texts: dict[Level, str] = {
        cell: " ".join(unicodedata.normalize("NFC", str(cell)).split()) for cell in cells
    }
    by_folded: dict[str, str] = {}
    for text in texts.values():
        if (other := by_folded.setdefault(text.casefold(), text)) != text:
            log.warning(printable(f"the factor {name} has '{other}' and '{text}' as two levels", 200))
            break
    return dict(texts.items())


def _number(cell: Level, numbers: Numbers) -> float | None:
    try:
        number = numbers.read(cell) if isinstance(cell, str) and is_number(cell) else None
    except AmbiguousError:
        return None
    return number if number is not None and abs(number) < 1e100 else None
