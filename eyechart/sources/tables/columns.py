"""The columns of a case table: which ones have a meaning, which headers are mistakes, and a row's images."""

from __future__ import annotations

import ast
import json
import logging
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from eyechart.sources.tables.grid import Header, Row, tidy
from eyechart.text import printable

log = logging.getLogger(__name__)

CHECKING = ("kind", "options", "tolerance", "pattern", "checks", "pair")
CREDIT = ("title", "author", "licence", "source")
_COLUMNS = frozenset({"id", "question", "answer", "system", "cluster", *CHECKING, *CREDIT})
NO_IMAGE = "none"  # in an image column: the question has no image, on purpose

FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
NOTHING = frozenset({"na", "n/a", "nan", "null", "-"})  # what R, pandas and people put for no value
_IMAGE_FILE = re.compile(r"(?i)\.(?:jpe?g|png|webp|tiff?|bmp|gif|heic|avif)\W{0,4}$|^data:image/")
_IMAGE_WORD = re.compile(r"(?<![a-z])(?:image|img|photo|picture|pic|file|filename|filepath|path)s?(?![a-z])")


class Numeral(str):
    """A number that the file itself typed as one, so that its point is surely a decimal point."""

    __slots__ = ()


class Date(str):
    """Excel makes a date of `1/2` or `3-4`, and what was typed is gone."""

    __slots__ = ()


@lru_cache(maxsize=4096)
def image_number(column: str) -> int | None:
    """1 for `image`, 2 for `image_2` or `image2`, and None for a column that holds no image."""
    found = re.fullmatch(r"image(?:[_-]?([0-9]{1,3}))?", column)
    return int(found[1] or 1) if found else None


def is_factor(column: str) -> bool:
    return column not in _COLUMNS and image_number(column) is None


def _is_header(names: set[str]) -> bool:
    has_image = any(image_number(name) is not None for name in names)
    return has_image + ("question" in names) + (not names.isdisjoint(("answer", "pattern", "checks"))) >= 2


HEADER = Header("image, question and answer", _is_header)


def check_columns(names: Collection[str]) -> None:
    """Raises ValueError unless these columns can make cases."""
    has_patterns = "pattern" in names or "checks" in names
    for needed in ("question", "answer"):
        if needed not in names and not (needed == "answer" and has_patterns):
            present = ", ".join(filter(None, names))[:300]
            raise ValueError(f"has no column '{needed}'; its columns are {present}")
    spread = [name for name in names if re.fullmatch(r"[ab]|(?:option|choice)_?[ab12]", name)]
    if len(spread) > 1 and "options" not in names:  # as factors, they would never be shown to the model
        raise ValueError(
            f"has the columns '{spread[0]}' and '{spread[1]}'; put options in one column, 'options', "
            "with | between them. If these are factors, rename them"
        )
    # As a factor, a misspelt `tolerance` would silently change what counts as correct.
    absent = [known for known in CHECKING if known not in names]
    for name in names:
        if is_factor(name) and (meant := _meant(name, absent)):
            raise ValueError(f"has a column '{name}'; did you mean '{meant}'? If it is a factor, rename it")


def _meant(name: str, known: list[str]) -> str | None:
    if "tolerance" in known and re.search(r"(?<![a-z])tol(?:erance)?(?![a-z])|±|\+/-", name):
        return "tolerance"  # as in "Tolerance (bar)"
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.85)), None)


def check_conversation_columns(names: Collection[str], rows: Sequence[Row]) -> None:
    """Raises ValueError where a column that is meant for the model would become a factor, and not be sent."""
    images: dict[int, str] = {}
    for name in names:
        if (number := image_number(name)) == 0:
            raise ValueError(f"has a column '{name}'; number the image columns from 1")
        if number and images.setdefault(number, name) != name:
            raise ValueError(f"has two columns for image {number}: '{images[number]}' and '{name}'")
    for name in filter(is_factor, filter(None, names)):
        has_files = any(_IMAGE_FILE.search(str(row.cells.get(name, ""))[:1000]) for row in rows)
        is_alike = _IMAGE_WORD.search(name) or get_close_matches(
            name.rstrip("_0123456789"), ["image"], 1, 0.75
        )
        if not images and (has_files or is_alike):
            raise ValueError(
                f"has no column 'image'; if '{name}' holds the images, rename it. "
                f"If the questions have no images, add a column 'image' with {NO_IMAGE} in it"
            )
        if has_files and is_alike and name[-1].isdigit():
            meant = f"image_{name[len(name.rstrip('0123456789')) :]}"
            raise ValueError(f"has a column '{name}'; did you mean '{meant}'? If it is a factor, rename it")
        if has_files:
            _warn_of_factor(name, "is not sent; a further image goes in 'image_2'")
        elif "system" not in names and get_close_matches(name, ["system", "system_prompt"], 1, 0.8):
            _warn_of_factor(name, "is not sent; a system prompt goes in 'system'")
        elif "cluster" not in names and re.fullmatch(r"cluster(?:s|_?id)", name):
            _warn_of_factor(name, "groups nothing; cases that belong together share a 'cluster'")


def _warn_of_factor(name: str, consequence: str) -> None:
    log.warning("the column %s is a factor, and %s", printable(name, 80), consequence)


def filled(row: Row) -> Row:
    """With its text tidied, and without the cells that hold nothing. An answer of `NA` is an answer."""
    cells = {}
    for name, cell in row.cells.items():
        value = tidy(cell) if type(cell) is str else cell  # a Numeral or a Date keeps its type
        is_image = image_number(name) is not None
        if is_image and value in ([], "[]"):
            value = NO_IMAGE
        optional = is_image or name in (*CHECKING, "system", "cluster")
        stands_for_nothing = optional and isinstance(value, str) and value.lower() in NOTHING
        if value not in (None, "", []) and not stands_for_nothing:
            cells[name] = value
    return row._replace(cells=cells)


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError("a list, an object or a null stands where text or a number should")
    return str(value)  # no longer a Numeral or a Date


def listed(cell: Any) -> list[str]:
    """The items of a list, or of text with | between them. An empty item stays."""
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        cell = _written_list(cell)
    return [as_text(item).strip() for item in (cell if isinstance(cell, list) else as_text(cell).split("|"))]


def _written_list(cell: str) -> Any:
    for parse in (json.loads, ast.literal_eval):  # pandas writes a list into a cell as Python does
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return parse(cell)
    raise ValueError(f"cannot read the list {cell[:80]}; put | between its items")


def image_paths(row: Row, is_file: Callable[[str], bool]) -> list[str] | None:
    """A row's images in order, as typed; None if its image cells are empty. Raises ValueError."""
    cells = {number: cell for name, cell in row.cells.items() if (number := image_number(name))}
    given = {number: cell for number, cell in cells.items() if str(cell).lower() != NO_IMAGE}
    paths: list[str] = []
    for place, number in enumerate(sorted(given), 1):
        if number != place:
            raise ValueError(f"it has image {number}, and no image {place}")
        cell = given[number]
        own = [cell] if isinstance(cell, str) and "|" in cell and is_file(cell) else listed(cell)
        if not all(own):
            raise ValueError("its list of images has an empty path")
        if len(own) > 1 and len(given) > 1:
            raise ValueError("it has several image columns, so each must hold one path")
        paths += own
    return paths if cells else None
