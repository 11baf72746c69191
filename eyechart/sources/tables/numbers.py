"""Numbers as people write them. `1,234` and `1.234` are read by the table's other numbers, or refused."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from eyechart.registration.tables.columns import Numeral

_EXPONENT = r"(?:[eE][-+][0-9]{1,2})?"  # signed, since 12E3 is as likely a part number
_LOOK_ALIKES = str.maketrans("０１２３４５６７８９．，＋－−–", "0123456789.,+---")


def _spelling(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:[{groups} \u00a0\u202f\u2009'’][0-9]{{3}}){{1,9}})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{point}][0-9]{{1,30}})?|[{point}][0-9]{{1,30}}){_EXPONENT}")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


class AmbiguousError(ValueError):
    pass


@lru_cache(maxsize=65_536)
def _readings(text: str) -> dict[str, float]:
    """The value that the text has with each decimal mark that it can be read with."""
    text = text.translate(_LOOK_ALIKES)
    return {
        mark: _tidy(float(re.sub(rf"[^-0-9eE{mark}]", "", text).replace(",", ".")))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


def _tidy(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def is_number(text: str) -> bool:
    """Not for codes that are only made of digits, such as 007 or a card number."""
    text = text if isinstance(text, Numeral) else text.translate(_LOOK_ALIKES)
    if not isinstance(text, Numeral) and (not _readings(text) or re.match(r"[-+]?0[0-9]", text)):
        return False
    return not re.fullmatch(r"[0-9]{16,}", text)


class Numbers:
    def __init__(self, cells: Iterable[object], semicolons: bool) -> None:
        readings = (_readings(cell.rstrip("% ")) for cell in cells if type(cell) is str and len(cell) < 80)
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        self._mark = marks.pop() if len(marks) == 1 else None
        if self._mark == "," and not semicolons:  # one stray `1,2` must not turn 1.234 into 1234
            self._mark = None
        self._points_unless_shown = not marks and not semicolons

    def read(self, text: str, whole: bool = False) -> float | None:
        """None if it is no number. `whole` says that only a whole number makes sense."""
        if isinstance(text, Numeral):
            return _tidy(float(text))
        readings = _readings(text)
        values = set(readings.values())
        if len(values) < 2:
            return next(iter(values), None)
        if self._mark:
            return readings[self._mark]
        if self._points_unless_shown and "," not in text.translate(_LOOK_ALIKES):
            return readings["."]
        small, large = sorted(values, key=abs)
        if whole and not isinstance(small, int):
            return large
        raise AmbiguousError(f"'{text}' could be {small} or {large}; write {text}0 or {large}")
