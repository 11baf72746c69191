"""The other columns of a table, as factors. A column is numbers or flags only if all of it is."""

from __future__ import annotations

from collections.abc import Iterable

from eyechart.registration.tables.numbers import AmbiguousError, Numbers, is_number
from eyechart.registration.tables.rows import COLUMNS, Row

Level = str | float | bool
_FLAGS = {"true": True, "false": False}


def factor_levels(rows: Iterable[Row], numbers: Numbers) -> dict[str, dict[Level, Level]]:
    """By factor, the level that each cell stands for."""
    columns: dict[str, dict[Level, None]] = {}
    for row in rows:
        for name, cell in row.cells.items():
            if name not in COLUMNS and isinstance(cell, (str, bool)):
                columns.setdefault(name, {})[cell] = None
    return {name: _levels(list(cells), numbers) for name, cells in sorted(columns.items())}


def _levels(cells: list[Level], numbers: Numbers) -> dict[Level, Level]:
    if all(str(cell).lower() in _FLAGS for cell in cells):
        return {cell: _FLAGS[str(cell).lower()] for cell in cells}
    try:
        read = {cell: numbers.read(cell) for cell in cells if isinstance(cell, str) and is_number(cell)}
    except AmbiguousError:
        read = {}
    values: dict[Level, Level] = {cell: n for cell, n in read.items() if n is not None and abs(n) < 1e100}
    fractions = [value for value in values.values() if not isinstance(value, int)]
    if len(values) == len(cells) and len(set(fractions)) == len(fractions):  # versions 1.1 and 1.10 differ
        return values
    return {cell: str(cell) for cell in cells}
