"""What a table's cells stand for: numbers as people write them, a row's expected answer, and factors' levels.

`1,234` and `1.234` are read by the table's other numbers, or refused. A factor is numbers or flags only if
its whole column is.
"""

from __future__ import annotations

import json
import logging
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS, LETTERS
from eyechart.core.records import Target
from eyechart.sources.tables.columns import FORMULA_ERRORS, NOTHING, Date, Numeral, as_text, is_factor, listed
from eyechart.sources.tables.grid import Row
from eyechart.text import printable, unknown

log = logging.getLogger(__name__)
Level = str | float | bool
_FLAGS = {"true": True, "false": False}
_NO_NUMBER = {*NOTHING, *map(str.lower, FORMULA_ERRORS)}
_KINDS = [kind for kind in KINDS if kind not in ("labels", "code")]
_YES_NO = dict.fromkeys(("yes", "y", "true", "1"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::00)?")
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


def questions_about_codes(rows: Iterable[Row]) -> set[str]:
    """Where one answer to a question is `007` or `A12`, its answer `120` is a code too, not a quantity."""
    return {
        str(row.cells.get("question"))
        for row in rows
        if isinstance(answer := row.cells.get("answer"), str)
        and re.fullmatch(r"0[0-9]+|[A-Za-z][\w-]{0,40}[0-9]", answer)
    }


def target_of(cells: Json, numbers: Numbers, about_codes: bool) -> Target:
    """Its kind is inferred if need be, as `text` if nothing else fits. Raises ValueError for a bad cell."""
    answer = cells.get("answer")
    if isinstance(answer, Date):
        raise ValueError(f"the answer is the date {answer}; format the cell as text and type it again")
    if answer in FORMULA_ERRORS:
        raise ValueError(f"the answer is a formula's error, {answer}")
    options, checks = _listed(cells.get("options", [])), _checks(cells)
    if len(options) == 1:
        raise ValueError("it has only one option; put | between the options")
    if answer is None and not checks:
        raise ValueError("it has no answer")
    if "kind" in cells:
        kind = re.sub(r"[-/ ]", "_", as_text(cells["kind"]).lower())
        if kind not in _KINDS:
            raise ValueError(unknown("kind", kind, _KINDS))
    else:
        kind = "regex" if checks else _infer(cells, options, numbers, about_codes)
    value = None if answer is None else _answer(kind, answer, options, numbers)
    tolerance = _tolerance(cells["tolerance"], numbers) if "tolerance" in cells else None
    return Target(kind, value, tuple(options), tolerance, checks)


def _infer(cells: Json, options: list[str], numbers: Numbers, about_codes: bool) -> str:
    answer, question = cells["answer"], str(cells.get("question")).lower()
    if isinstance(answer, list):
        return "vqa"
    if options:
        text = as_text(answer)
        return "letter" if len(text) == 1 and text.isalpha() and _option(text, options) is None else "choice"
    if isinstance(answer, bool) or as_text(answer).lower() in ("yes", "no"):
        return "yes_no"
    time = _TIME.fullmatch(answer)
    if "tolerance" in cells:
        return "time" if time else "number"
    if time and 1 <= int(time[1]) <= 12 and re.search(r"\b(?:what time|clock|watch)\b", question):
        return "time"
    if about_codes or not is_number(answer):
        return "text"
    if re.search(r"\b(?:how many|count)\b", question):
        number = numbers.read(answer)
        return "count" if isinstance(number, int) and number >= 0 else "number"
    return "number"


def _answer(kind: str, answer: Any, options: list[str], numbers: Numbers) -> object:
    """What cannot be made to fit is left as it is, for the check of the case to name."""
    if kind == "vqa":
        return _listed(answer)
    text = as_text(answer)
    if kind in ("count", "number"):
        number = numbers.read(answer if isinstance(answer, Numeral) else text, whole=kind == "count")
        if number is None:
            raise ValueError(f"the answer '{text[:80]}' is not a plain number; leave out any unit")
        return number
    if kind == "yes_no":
        return _YES_NO.get(text.lower(), text)
    if kind == "time" and (time := _TIME.fullmatch(text)):
        return f"{int(time[1])}:{time[2]}"
    if kind == "choice":
        return _option(text, options) or text
    if kind == "letter":
        letters = dict(zip(LETTERS, options))
        if text.upper() in letters:
            return text.upper()
        return next((letter for letter, option in letters.items() if option == _option(text, options)), text)
    return text


def _option(text: str, options: list[str]) -> str | None:
    if text in options:
        return text
    alike = [option for option in options if option.casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else None


def _listed(cell: Any) -> list[str]:
    return list(filter(None, listed(cell)))


def _tolerance(cell: Any, numbers: Numbers) -> str:
    text = as_text(cell)
    bare = re.sub(r"^(?:±|\+/?-)", "", text).removesuffix("%").strip()
    number = numbers.read(cell if isinstance(cell, Numeral) else bare)
    if number is None:
        return text
    return f"{number}%" if text.endswith("%") else str(number)


def _checks(cells: Json) -> list[Json]:
    entries = cells.get("checks", [])
    if isinstance(entries, str):
        try:
            entries = json.loads(entries)
        except (ValueError, RecursionError):
            entries = None
    if not isinstance(entries, list):
        raise ValueError('checks must be a JSON list, such as [{"pattern": "cat", "must": false}]')
    checks = []
    for check in ([cells["pattern"]] if "pattern" in cells else []) + entries:
        given = check if isinstance(check, dict) else {"pattern": check}
        for key in sorted(given.keys() - {"label", "pattern", "must"}):
            raise ValueError(f"checks: {unknown('key', key, ['label', 'pattern', 'must'])}")
        pattern = as_text(given.get("pattern", ""))
        checks.append(
            {
                "label": as_text(given.get("label", pattern)),
                "pattern": pattern,
                "must": given.get("must", True),
            }
        )
    return checks


def factor_levels(rows: Iterable[Row], numbers: Numbers) -> dict[str, dict[Level, Level]]:
    """By factor, the level that each cell stands for. Among numbers, `n/a` and its kin stand for none."""
    columns: dict[str, dict[Level, None]] = {}
    for row in rows:
        for name, cell in row.cells.items():
            if is_factor(name) and isinstance(cell, (str, bool)):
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
