"""The columns of a case table, and what its cells hold once they are read, whatever the file's format."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches

from eyechart.registration.tables.grid import Header, Row, tidy

NEEDED = ("image", "question", "answer")
CHECKING = ("kind", "options", "tolerance", "pattern", "checks", "pair")
CREDIT = ("title", "author", "licence", "source")
COLUMNS = frozenset({"id", *NEEDED, *CHECKING, *CREDIT})
HEADER = Header("image, question and answer", lambda names: len(names.intersection(NEEDED)) >= 2)

FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
NOTHING = frozenset({"na", "n/a", "nan", "null", "-"})  # what R, pandas and people put for no value


class Numeral(str):
    """A number that the file itself typed as one, so that its point is surely a decimal point."""

    __slots__ = ()


class Date(str):
    """Excel makes a date of `1/2` or `3-4`, and what was typed is gone."""

    __slots__ = ()


def check_columns(names: Collection[str]) -> None:
    """Raises ValueError unless these columns can make cases."""
    has_patterns = "pattern" in names or "checks" in names
    for needed in NEEDED:
        if needed not in names and not (needed == "answer" and has_patterns):
            listed = ", ".join(filter(None, names))[:300]
            raise ValueError(f"has no column '{needed}'; its columns are {listed}")
    spread = [name for name in names if re.fullmatch(r"[ab]|(?:option|choice)_?[ab12]", name)]
    if len(spread) > 1 and "options" not in names:  # as factors, they would never be shown to the model
        raise ValueError(
            f"has the columns '{spread[0]}' and '{spread[1]}'; put options in one column, 'options', "
            "with | between them. If these are factors, rename them"
        )
    # As a factor, a misspelt `tolerance` would silently change what counts as correct.
    absent = [known for known in CHECKING if known not in names]
    for name in names:
        if name not in COLUMNS and (meant := _meant(name, absent)):
            raise ValueError(f"has a column '{name}'; did you mean '{meant}'? If it is a factor, rename it")


def _meant(name: str, known: list[str]) -> str | None:
    if "tolerance" in known and re.search(r"(?<![a-z])tol(?:erance)?(?![a-z])|±|\+/-", name):
        return "tolerance"  # as in "Tolerance (bar)"
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.85)), None)


def filled(row: Row) -> Row:
    """With its text tidied, and without the cells that hold nothing. An answer of `NA` is an answer."""
    cells = {}
    for name, cell in row.cells.items():
        value = tidy(cell) if type(cell) is str else cell  # a Numeral or a Date keeps its type
        stands_for_nothing = name in CHECKING and isinstance(value, str) and value.lower() in NOTHING
        if value not in (None, "", []) and not stands_for_nothing:
            cells[name] = value
    return row._replace(cells=cells)
