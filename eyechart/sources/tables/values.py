"""Reads what a table's cells stand for: numbers and dates as people write them, and factors' levels.

`1,234`, `1.234` and `01/02/2026` are read by the table's other values, or refused. A factor is numbers or
flags only if its whole column is.
"""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from eyechart.core.kinds import KINDS
from eyechart.core.score import read_reply
from eyechart.rules import released_rules
from eyechart.sources.tables.columns import FORMULA_ERRORS, NOTHING
from eyechart.sources.tables.grid import Numeral
from eyechart.text import printable

log = logging.getLogger(__name__)
Level = str | float | bool
DATE_ORDERS = ("day-first", "month-first")
_FLAGS = {"true": True, "false": False}
_NO_NUMBER = {*NOTHING, *map(str.lower, FORMULA_ERRORS)}
_EXPONENT = r"(?:[eE][-+][0-9]{1,2})?"  # signed, since 12E3 is as likely a part number
_LOOK_ALIKES = str.maketrans("０１２３４５６７８９．，＋－−–", "0123456789.,+---")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DATE_EXTRAS = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=[0-9])(?:st|nd|rd|th)\b|\bof\b|[ t][0-9]{1,2}:[0-9:.]+z?$"
)


def _spelling(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:[{groups} \u00a0\u202f\u2009'’][0-9]{{3}}){{1,9}})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{point}][0-9]{{1,30}})?|[{point}][0-9]{{1,30}}){_EXPONENT}")


_PRICE = re.compile(r"(?![^0-9]*[A-Za-z]{4})(?=.*[0-9]).{2,39}")  # "Euro 2024" is a name
_rules = cache(released_rules)
_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class AmbiguousError(ValueError):
    pass


@lru_cache(maxsize=65_536)
def _readings(text: str) -> dict[str, float]:
    """Returns the value that the text has with each decimal mark that it can be read with."""
    text = text.translate(_LOOK_ALIKES)
    return {
        mark: _int_if_whole(float(re.sub(rf"[^-0-9eE{mark}]", "", text).replace(",", ".")))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def _int_if_whole(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def is_number(text: str) -> bool:
    """Returns whether a text is a number. A code of digits, such as 007 or a card number, is not one."""
    text = text if isinstance(text, Numeral) else text.translate(_LOOK_ALIKES)
    if not isinstance(text, Numeral) and (not _readings(text) or re.match(r"[-+]?0[0-9]", text)):
        return False
    return not re.fullmatch(r"[0-9]{16,}", text)


class Numbers:
    def __init__(self, cells: Iterable[object], semicolons: bool) -> None:
        readings = (_readings(cell.rstrip("% ")) for cell in cells if type(cell) is str and len(cell) < 80)
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        self._mark = min(marks) if len(marks) == 1 else None
        if self._mark == "," and not semicolons:  # one stray `1,2` must not turn 1.234 into 1234
            self._mark = None
        self._points_unless_shown = not marks and not semicolons

    def is_value(self, text: str) -> bool:
        """Returns whether a text is a number or a flag, or stands for a missing one."""
        return is_number(text) or text.lower() in _NO_NUMBER or text.lower() in _FLAGS

    def read(self, text: str, whole: bool = False, unsure: bool = False) -> float | None:
        """Returns the number, or None if it is none. `whole` says that only a whole number makes sense.

        With `unsure`, a point is a decimal point only if the other values show it.
        """
        if isinstance(text, Numeral):
            return _int_if_whole(float(text))
        readings = _readings(text)
        values = set(readings.values())
        if len(values) < 2:
            return next(iter(values), None)
        if self._mark:
            return readings[self._mark]
        if self._points_unless_shown and not unsure and "," not in text.translate(_LOOK_ALIKES):
            return readings["."]
        small, large = sorted(values, key=abs)
        if whole and not isinstance(small, int):
            return large
        raise AmbiguousError(f"'{text}' could be {small} or {large}; write {text}0 or {large}")


@lru_cache(maxsize=65_536)
def as_a_field(kind: str, text: str) -> Any:
    """Reads a text as a field of a reply would be read, so that an answer is read as its replies are."""
    return read_reply(_rules(), kind, "", (), text, False, True).value


def amount_in(text: str) -> str | None:
    """Returns the amount if a text is one amount with its currency, such as `-$8,340.00`, and else None."""
    if not _PRICE.fullmatch(text):
        return None
    like = as_a_field("amount", re.sub("[0-9]", "1", text)) or ""  # read once for all texts of one form
    return as_a_field("amount", text) if " " in like and "POUND" not in like else None  # or it is a weight


def corners_in(answer: object) -> list[float]:
    """Returns the numbers of a list, or of text such as `(10, 20, 30, 40)`, if it holds nothing else."""
    text = " ".join(map(str, answer)) if isinstance(answer, list) else str(answer)
    pieces = re.findall(r"[^\s,;|()\[\]]+", text[:1000])
    return list(map(float, pieces)) if all(re.fullmatch(r"-?[0-9]*\.?[0-9]+", p) for p in pieces) else []


def read_date(text: str, order: str | None, of_birth: bool = False) -> str | None:
    """Returns `YYYY-MM-DD`, or None for no date. Raises AmbiguousError if it needs an order and has none.

    A year of two digits is from 1950 to 2049, or for a birth from 1930 to 2029.
    """
    pieces = re.findall(r"[0-9]+|[a-z]+", _DATE_EXTRAS.sub(" ", text[:80].lower()))
    if len(pieces) != 3:
        return None
    for place, piece in enumerate(pieces[:2]):
        if named := [number for number, month in enumerate(_MONTHS, 1) if month.startswith(piece)]:
            if len(piece) < 3:
                return None
            pieces[place], order = str(named[0]), DATE_ORDERS[1 - place]
    date = KINDS["date"]
    if len(pieces[0]) == 4:
        return date.value("-".join(pieces), ())  # type: ignore[no-any-return]
    written = "/".join(pieces)
    iso_date: str | None = date.value(written, (order,) if order else ())
    if iso_date is None and date.value(written, DATE_ORDERS[:1]):
        raise AmbiguousError(
            f"the date '{text}' could be read in more than one order; write it as YYYY-MM-DD, "
            "or put day-first or month-first in a column 'date_order'"
        )
    last_century = iso_date and len(pieces[2]) == 2 and int(pieces[2]) >= (30 if of_birth else 50)
    return f"19{iso_date[2:]}" if iso_date and last_century else iso_date


def date_order(cells: Iterable[object]) -> str | None:
    """Returns the order that dates such as 25/03/2026 show, if they all show the same."""
    shown = set()
    for cell in cells:
        match = isinstance(cell, str) and re.match(r"([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+[0-9]{4}\b", cell)
        if match and min(parts := [int(match[1]), int(match[2])]) <= 12 < max(parts) <= 31:
            shown.add(DATE_ORDERS[parts.index(max(parts))])
    return shown.pop() if len(shown) == 1 else None


def levels_of(name: str, cells: list[Level], numbers: Numbers) -> dict[Level, Level]:
    """Returns the level that each distinct cell stands for. Among numbers, `n/a` and the like have none."""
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
    """Returns one level for cells that look the same, however their accents and spaces are stored."""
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
