"""How a row is checked: its kind, inferred if need be, and its answer as that kind wants it.

Inference falls back on `text`, which keeps an answer as it was typed.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterable
from typing import Any

from eyechart.protocols.base import Json
from eyechart.registration.tables.columns import FORMULA_ERRORS, Date, Numeral
from eyechart.registration.tables.grid import Row
from eyechart.registration.tables.numbers import Numbers, is_number
from eyechart.scoring.rulebook import KINDS
from eyechart.scoring.values import LETTERS
from eyechart.text import unknown

_KINDS = [kind for kind in KINDS if kind != "labels"]
_YES_NO = dict.fromkeys(("yes", "y", "true", "1"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::00)?")


def questions_about_codes(rows: Iterable[Row]) -> set[str]:
    """Where one answer to a question is `007` or `A12`, its answer `120` is a code too, not a quantity."""
    return {
        str(row.cells.get("question"))
        for row in rows
        if isinstance(answer := row.cells.get("answer"), str)
        and re.fullmatch(r"0[0-9]+|[A-Za-z][\w-]{0,40}[0-9]", answer)
    }


def checking(cells: Json, numbers: Numbers, about_codes: bool) -> Json:
    """The keys of a case that say what is correct. Raises ValueError for a cell that makes no sense."""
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
    optional = {
        "answer": None if answer is None else _answer(kind, answer, options, numbers),
        "options": options or None,
        "tolerance": _tolerance(cells["tolerance"], numbers) if "tolerance" in cells else None,
        "checks": checks or None,
    }
    return {"kind": kind, **{key: value for key, value in optional.items() if value is not None}}


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError("a list, an object or a null stands where text or a number should")
    return str(value)  # no longer a Numeral or a Date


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
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        try:  # a list, as pandas writes one into a cell
            cell = ast.literal_eval(cell)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            raise ValueError(f"cannot read the list {cell[:80]}; put | between its items") from None
    items = cell if isinstance(cell, list) else as_text(cell).split("|")
    return [text for item in items if (text := as_text(item).strip())]


def _tolerance(cell: Any, numbers: Numbers) -> str:
    text = as_text(cell)
    bare = re.sub(r"^(?:±|\+/?-)", "", text).removesuffix("%").strip()
    number = numbers.read(cell if isinstance(cell, Numeral) else bare)
    if number is None:
        return text
    return f"{number}%" if text.endswith("%") else str(number)


def _checks(cells: Json) -> list[Json]:
    listed = cells.get("checks", [])
    if isinstance(listed, str):
        try:
            listed = json.loads(listed)
        except (ValueError, RecursionError):
            listed = None
    if not isinstance(listed, list):
        raise ValueError('checks must be a JSON list, such as [{"pattern": "cat", "must": false}]')
    checks = []
    for check in ([cells["pattern"]] if "pattern" in cells else []) + listed:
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
