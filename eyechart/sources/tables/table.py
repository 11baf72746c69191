"""Holds a table in memory, by column, with a role for each column or a place among the factors.

Repeated cells are held once and base64 images go to a temporary folder, so that a million rows fit.
"""

from __future__ import annotations

import base64
import logging
import re
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from eyechart.core.files import Json, sha256
from eyechart.sources.spec import RowsSpec, TableSource
from eyechart.sources.tables.columns import (
    NO_IMAGE,
    NOTHING,
    OPTIONAL,
    REPLY_ROLES,
    image_number,
    is_answer,
    is_role,
    items_in,
    roles_of,
    stated_kind,
)
from eyechart.sources.tables.grid import MOST_COLUMNS, Row, Uncalculated, column_name, tidy
from eyechart.sources.tables.values import Level, Numbers, levels_of
from eyechart.text import printable

log = logging.getLogger(__name__)
# The column in which `label` marks the answers that a person gave or confirmed, and how its marks begin.
LABELLED, SEEN = "labelled", "seen-"
T = TypeVar("T")
_FEW_VALUES = 8  # with fewer, that all differ does not show that a column is free text
_MOST_LEVELS = 10_000
_PERSONAL = re.compile(
    r"(?<![a-z])(?:(?:first|last|sur|full|user)?name|patient|customer|notes?|comments?|remarks?|description"
    r"|e_?-?mail|address|phone|dob|birth(?:day|date)?)(?![a-z])"
)
# How PNG, JPEG, GIF, WebP, TIFF, BMP and HEIC or AVIF begin in base64.
_BASE64 = re.compile(
    r"""[\[\s'"]*(?:data:[\w/+.-]*;base64,|iVBORw0KGgo|(?:/9j/|R0lGOD|UklGR|SUkqA|TU0AK|Qk[0-3]|AAAA..Z0eXB)[\w+/]{40})"""
)


class FromBase64(NamedTuple):
    """Stands in a cell for an image that was given in base64."""

    path: Path


class CaseTable:
    """Raises ValueError if its columns cannot make cases. Without `images`, base64 is not decoded."""

    def __init__(self, rows: Iterable[Row], spec: RowsSpec, images: bool = True) -> None:
        self.places: list[str] = []
        self.problems: dict[int, str] = {}  # by the number of the row, from 0
        self.semicolons = False
        self._columns: dict[str, list[Any]] = {}
        self._images = images
        self._shared: dict[str, Any] = {}
        self._read(rows)
        # A dataset or a log without answers has them under another name, or keeps them back.
        optional = ["answer"] * isinstance(spec, TableSource) + ["question"] * bool(spec.question)
        self.roles = roles_of(self._columns, spec.columns, optional)
        self.difficulty = self.roles.pop("difficulty", None)
        # The ids in a column such as `index` were not chosen by the user.
        self.own_ids = self.roles.get("id") == "id" or "id" in spec.columns
        unused = [self.roles.pop(role) for role in REPLY_ROLES if role in self.roles]
        self.image_roles = sorted(filter(image_number, self.roles), key=lambda role: image_number(role) or 0)
        for role, name in self.roles.items():
            if role in self.image_roles or role in OPTIONAL or role.startswith(("kind.", "tolerance.")):
                self._columns[name] = [_unless_nothing(cell, role) for cell in self._columns[name]]
        self._by_role = [
            (role, self._columns[name], role.startswith("answer.")) for role, name in self.roles.items()
        ]
        roles = ("kind", "box_format", "question", "options")
        self._defaults = {role: cell for role in roles if (cell := getattr(spec, role))}
        answers = (cell for role in self.roles if is_answer(role) for cell in self.column(role))
        # One empty answer is more likely forgotten than meant.
        self.may_lack_answers = isinstance(spec, TableSource) and (
            spec.to_label or all(cell is None for cell in answers)
        )
        stated_kind(self._defaults)
        self.other_columns = sorted(self._columns.keys() - {*self.roles.values(), *unused})
        self._choose_factors(self.other_columns, {*map(column_name, spec.keep_columns), self.difficulty})

    def __len__(self) -> int:
        return len(self.places)

    def cells(self, number: int) -> Json:
        """Returns a row's cells by role, less the empty ones. An empty field of the answer stays, as None."""
        row = {
            role: cells[number] for role, cells, stays in self._by_role if stays or cells[number] is not None
        }
        return {**self._defaults, **row}

    def column(self, role: str) -> list[Any]:
        return self._columns[self.roles[role]] if role in self.roles else [None] * len(self)

    def prefix_ids(self, prefix: str) -> None:
        ids = self._columns[self.roles["id"]]
        ids[:] = [cell and f"{prefix}{cell}" for cell in ids]
        self.own_ids = True

    def factors(self, number: int) -> dict[str, Level]:
        cells = ((name, levels, column[number]) for name, (column, levels) in self._factors.items())
        return {name: levels[cell] for name, levels, cell in cells if cell in levels}

    def shared(self, value: T) -> T:
        """Returns one object for all rows that have this value, since a million copies would not fit."""
        if len(self._shared) > 10_000:
            self._shared.clear()
        held: T = self._shared.setdefault(repr(value), value)
        return held

    def report(self, name: str) -> None:
        roles = {**self.roles, "difficulty": self.difficulty}
        taken = [
            role if role == header else f"{role} from {header}" for role, header in roles.items() if header
        ]
        factors = f"; factors: {', '.join(self._factors)}" if self._factors else ""
        log.info("%s", printable(f"{name}: columns: {', '.join(taken)}{factors}", 2000))
        if self._left_out:
            note = f"{name}: not stored, since free text can be no factor: {', '.join(self._left_out)}"
            log.warning("%s; --keep-column HEADER stores one", printable(note, 2000))

    def _read(self, rows: Iterable[Row]) -> None:
        held: dict[type, dict[str, str]] = {}
        for number, row in enumerate(rows):
            self.places.append(row.place)
            self.semicolons = row.semicolons
            if row.problem:
                self.problems[number] = row.problem
            for name, cell in row.cells.items():
                try:
                    value = self._cell(cell)
                except ValueError as error:
                    value, self.problems[number] = None, f"under {name}: {error}"
                if isinstance(value, str):
                    alike = held.setdefault(type(value), {})
                    value = alike.setdefault(value, value)
                column = self._columns.setdefault(name, [])
                column += [None] * (number - len(column)) + [value]
            if len(self._columns) > MOST_COLUMNS:
                raise ValueError(f"past the limit of {MOST_COLUMNS:,} columns")
            if number % 100_000 == 0:  # cells that never repeat would fill it
                held.clear()
        if not self._columns:
            raise ValueError(
                f"{self.places[0]}: {self.problems[0]}" if 0 in self.problems else "has no cases"
            )
        for column in self._columns.values():
            column += [None] * (len(self) - len(column))

    def _cell(self, cell: Any) -> Any:
        if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:  # an image, as `datasets` writes it
            cell = cell["bytes"] or cell["path"]
        if (
            isinstance(cell, list)
            and cell
            and all(type(item) is str and _BASE64.match(item) for item in cell)
        ):
            return [self._decoded(item) for item in cell]
        if isinstance(cell, Uncalculated):
            raise ValueError(f"the formula {cell[:40]} has no value yet; save the file again in Excel")
        if type(cell) is not str:  # a Numeral or a TypedDate keeps its type
            return cell
        text = tidy(cell)
        return [self._decoded(item) for item in items_in(text)] if _BASE64.match(text) else text or None

    def _decoded(self, text: str) -> FromBase64:
        if not self._images:
            return FromBase64(Path())
        try:
            data = base64.b64decode(text.rpartition(",")[2] + "==")
        except ValueError:
            raise ValueError("its base64 is damaged or cut short") from None
        path = self._folder / sha256(data)
        path.write_bytes(data)
        return FromBase64(path)

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="eyechart-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def _choose_factors(self, names: Iterable[str], wanted: Collection[str | None]) -> None:
        self._factors: dict[str, tuple[list[Any], dict[Level, Level]]] = {}
        self._left_out: list[str] = []
        every_cell = (cell for column in self._columns.values() for cell in column if type(cell) is str)
        numbers = Numbers((cell for cell in every_cell if cell[-1] in "0123456789% "), self.semicolons)
        for name in names:
            column = self._columns.pop(name)
            if not all(cell is None or isinstance(cell, (str, bool)) for cell in column):
                if name in wanted:
                    raise ValueError(
                        f"the column {name} holds lists, objects or images, so it can be no factor"
                    )
                self._left_out.append(name)
                continue
            cells = [cell for cell in dict.fromkeys(column) if cell is not None]
            if name == LABELLED and all(str(cell).startswith(SEEN) for cell in cells):
                continue
            if name not in wanted and self._is_free_text(name, column, cells, numbers):
                self._left_out.append(name)
                continue
            levels = levels_of(name, cells, numbers)
            numeric = bool(levels) and all(type(level) in (int, float) for level in levels.values())
            if name == self.difficulty and not numeric:
                raise ValueError(f"the column {name} is to be the difficulty, so it must hold only numbers")
            stored = f"factor_{name}" if is_role(name) and name not in ("accepted", "order") else name
            if numeric and name == (self.difficulty or "difficulty"):
                self.difficulty = stored
            self._factors[stored] = column, levels

    def _is_free_text(self, name: str, column: list[Any], cells: list[Any], numbers: Numbers) -> bool:
        """Returns whether a column is words, and nearly every row (or shared image) has its own value."""
        words = [cell for cell in islice(cells, 1000) if isinstance(cell, str) and not numbers.is_value(cell)]
        if 2 * len(words) <= min(len(cells), 1000):
            return False
        if len(cells) > _MOST_LEVELS:
            return True
        images = self.column(self.image_roles[0]) if self.image_roles else [None] * len(self)
        by_image = {(str(image), cell) for image, cell in zip(images, column) if cell is not None}
        follows_image = len(by_image) == len({image for image, _ in by_image}) > 1
        share = len(cells) / (len(by_image) if follows_image else len(column) - column.count(None))
        if _PERSONAL.search(name):
            return share >= 0.4
        if len(cells) >= _FEW_VALUES:
            return share >= (0.8 if len(cells) < 50 else 0.5)
        are_names = len(cells) > 1 and all(" " in word and word.istitle() for word in words)
        return share >= 0.8 and (are_names or any(len(word.split()) > 4 or "@" in word for word in words))


def _unless_nothing(cell: Any, role: str) -> Any:
    """Empties a cell such as a tolerance of `NA`. An answer or an option of `NA` is meant as it stands."""
    if cell == [] or cell == "[]":
        return NO_IMAGE if image_number(role) else None
    return None if isinstance(cell, str) and len(cell) < 5 and cell.lower() in NOTHING else cell
