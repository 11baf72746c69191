"""Wording shared by every message and table. Users' and models' text reaches a terminal only through here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

TABLE_NAME = "cases"  # of the source that a single case table becomes
NOT_GIVEN = "(not in the log)"  # in an import, a question or an answer that its file lacks
WIDTH = 110  # of a paragraph in a terminal


def printable(text: str, width: int | None = None) -> str:
    """Returns one line in which control characters are spelled out, cut to `width` characters."""
    if width is not None and len(text) > width:
        text = text[: width - 3] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, and offer the nearest valid name or else the first few."""
    from difflib import get_close_matches

    names = list(valid)
    message = f"unknown {what} '{printable(name, 80)}'"
    nearest = get_close_matches(name.lower(), names, n=1)
    if nearest:
        return f"{message}; did you mean '{nearest[0]}'?"
    return (
        f"{message}; choose from {', '.join(names[:20])}{', ...' * (len(names) > 20)}" if names else message
    )


def short_name(model: str) -> str:
    """Returns a name without its provider and owner. A label such as `w/o tiling` or `effort: low` stays."""
    return re.sub(r"^\w+:(?! )([^(/]*/)*", "", model.rstrip("/"))


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Returns each model's name without its provider and owner, unless two would then be alike."""
    short = {model: short_name(model) for model in models}
    uses = Counter(short.values())
    return {model: name if name and uses[name] == 1 else model for model, name in short.items()}


def source_text(source: str, file: str | None = None) -> str:
    """A probe goes by its name, and a user's only table by that of its `file`, where that is known."""
    clean, _, degradation = source.partition("+")
    if clean != TABLE_NAME:
        return source
    return (file or "the table") + f" with {degradation}" * bool(degradation)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def money(amount: float | None) -> str:
    return "-" if amount is None else f"{amount:,.{2 if amount >= 1 else 4}f}"


def span(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(percent, ends)) if ends else "-"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Returns aligned columns: the first `left` of them to the left, the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    )


def paragraph(text: str, bullet: str = "") -> str:
    from textwrap import fill

    indent = " " * len(bullet)
    return fill(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


class TextTable(NamedTuple):
    """A titled table of finished text, for any medium. The first `left` columns are labels."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    note: str = ""
    name: str = ""  # what kind of table it is, for links to it
    studies: Sequence[str] = ()
    probe: str | None = None  # None if it has several

    @classmethod
    def of_columns(
        cls, title: str, columns: Mapping[str, Iterable[str]], left: int = 1, note: str = ""
    ) -> TextTable:
        return cls(title, tuple(columns), tuple(zip(*columns.values())), left, note)

    def trimmed(self, blank: Collection[str] = ("-",)) -> TextTable:
        """Returns the table without the rows and columns that hold no figure."""
        rows = [row for row in self.rows if any(cell not in blank for cell in row[self.left :])]
        columns = [
            place
            for place in range(len(self.header))
            if place < self.left or any(row[place] not in blank for row in rows)
        ]
        header, *body = (tuple(row[place] for place in columns) for row in (self.header, *rows))
        return self._replace(header=header, rows=tuple(body))

    def __str__(self) -> str:
        """Returns the table as a terminal shows it."""
        parts = (
            printable(self.title),
            table(self.header, self.rows, self.left),
            self.note and paragraph(self.note, "  "),
        )
        return "\n".join(filter(None, parts))
