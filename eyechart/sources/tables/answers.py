"""Reads a row's expected answer: its kind, stated or inferred, and its target, or one for each JSON field."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS, LETTERS, PLACE_KINDS
from eyechart.core.records import COORDINATES, Target
from eyechart.sources.cases import targets_of
from eyechart.sources.tables.columns import (
    CONVENTIONS,
    FLAG_WORDS,
    FORMULA_ERRORS,
    OPTIONS,
    ORDERS,
    as_text,
    items_in,
    stated_kind,
    stated_word,
    written_list,
)
from eyechart.sources.tables.grid import FIELD_COLUMN, Numeral, TypedDate
from eyechart.sources.tables.json_answers import any_item, field_settings, inner_field, json_answer, leaves
from eyechart.sources.tables.places import Size, boxes_in, place_target
from eyechart.sources.tables.values import (
    DATE_ORDERS,
    AmbiguousError,
    Numbers,
    amount_in,
    as_a_field,
    date_order,
    is_number,
    read_date,
)
from eyechart.text import unknown

_LITERAL = ("text", "regex", "first_line", "graded")  # in their answers, | is a character like any other
_CHECK_KEYS = ("label", "pattern", "must")
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::00)?(?: ?([apAP])\.?[mM]\.?)?")
_WRITTEN = re.compile(r"print|written|digital|receipt|ticket|stamp|display|screen|timetable|schedule")
_BIRTH = re.compile(r"birth|(?<![a-z])(?:born|dob)(?![a-z])")
_A_QUANTITY = re.compile(
    r"total|price|amount|cost|balance|discount|quantity|(?<![a-z])(?:tax|vat|gst|sum|fee|tip|cash|change|paid"
    r"|due|net|gross|qty|count)(?![a-z])"
)
_A_LABEL = re.compile(  # the name of such a field
    r"(?:version|(?<![a-z])(?:id|no|number|code|zip|phone|build|release|revision|firmware|section))$"
)
_ASKS_A_LABEL = re.compile(
    r"\b(?:what|which|read|give)(?:'s| is| was)?(?: (?!of |for |[io]n )[\w']+){0,3}? (?:version|id|code|"
    r"(?:invoice|order|serial|account|phone|part|model|reference|receipt|ticket|tracking|card|lot|batch) "
    r"(?:number|no))\b(?! [0-9])"
)
_A_DIAL = re.compile(r"\b(?:clock(?!(?:ed)?[-_ ]?(?:in|out)(?![a-z]| (?:the|this|a) ))|watch|dial|hands)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{2}0")  # as money, 25.000 is as likely to be 25000
_MILLS = re.compile(r"[$£] ?[0-9]+\.[0-9]{3}$")  # a price such as $3.459 has more decimals than an amount
_DEBIT = re.compile(r"\([0-9][0-9,]*\.[0-9]{2}\)")
_CODE = re.compile(r"0[0-9]+|[A-Za-z][\w-]{0,40}[0-9]")
_A_DATE = re.compile(r"(?<![a-z])dated?(?![a-z])|(?<!up)(?<!candi)date$")
_ABOUT_A_DATE = re.compile(r"(?<![a-z])(?:when|day|expir[a-z]*|due|best.before|use.by)(?![a-z])")
_CLOSED = re.compile(r"\byes or no\b|\A(?:is|are|was|were|does|do|did|has|have)\b(?!.*\bor\b)")
_ASSERTION = re.compile(r"(?s)([a-z][a-z-]*)(?:\([0-9.]+\))?:\s*(.*)")


class AnswerReader:
    """Reads a row's answer by what the whole table's answers show. Raises ValueError for a bad cell."""

    def __init__(self, rows: Iterable[Json], semicolons: bool) -> None:
        # A factor's `1.5` may be a version, so only answers and tolerances show the decimal mark.
        texts: dict[str, set[str]] = {}
        self._fields: set[str] = set()
        self._about_codes = set()  # where one answer is `007` or `A12`, the answer `120` is a code too
        for cells in rows:
            for field, leaf in _expected_values(cells):
                self._fields.add(field.lower())
                if type(leaf) is str and len(leaf) < 80:
                    texts.setdefault(field, set()).add(leaf)
                    if _CODE.fullmatch(leaf) and not amount_in(leaf):
                        self._about_codes.add(field or str(cells.get("question")))
        self._numbers = Numbers((text for group in texts.values() for text in group), semicolons)
        self._orders = {field: date_order(group) for field, group in texts.items()}

    def stray_column(self, roles: Iterable[str]) -> str | None:
        """Returns any column such as `tolerance.totl`, which would leave the total without a tolerance."""
        for column in filter(None, map(FIELD_COLUMN.fullmatch, roles)):
            field = any_item(column[2]).lower()
            if column[1] != "answer" and not any(f"{path}.".startswith(f"{field}.") for path in self._fields):
                return column[0]
        return None

    def targets(self, cells: Json, size: Size, odd: list[str] | None = None) -> tuple[Target, ...]:
        """Returns a row's targets, or raises ValueError.

        With `odd`, a field that no kind fits becomes text, and its cause is added to `odd`.
        """
        answer = json_answer(cells)
        if answer is None:
            if "answer" not in cells and stated_kind(cells) == "json":
                raise ValueError("it has no answer")
            return (self._target(cells, "", size),)
        if stray := sorted(cells.keys() & {"tolerance", "options", "accepted", "pattern", "checks"}):
            raise ValueError(f"its answer is JSON, so '{stray[0]}' needs a field, as in tolerance.total")
        shared: Json = {key: cells[key] for key in (*CONVENTIONS, "question") if key in cells}
        unsplit: dict[str, Target] = {}

        def target(field: str, leaf: Any) -> Target:
            try:
                field_cells: Json = {**shared, **field_settings(cells, field), "answer": leaf}
                if _is_written_out(field_cells, field.rpartition(".")[2].lower(), quoted="answer" in cells):
                    field_cells["kind"] = "text"
                return self._target(field_cells, field, size)._replace(field=field)
            except ValueError as error:
                cause = f"the field {field[:80]}: {error}"
                if odd is None:
                    raise ValueError(cause) from None
                odd.append(cause)
                return Target("text", str(leaf), field=field)

        def whole(value: Any, field: str, depth: int) -> Any:
            """Replaces each box or list of votes in the tree with a placeholder, since it is one field."""
            if not isinstance(value, (dict, list)) or depth > 50:
                return value
            if field and stated_kind(field_settings(cells, field)) in (*PLACE_KINDS, "vqa"):
                unsplit[field] = target(field, value)
                return field
            if isinstance(value, list):
                return [whole(item, inner_field(field, index), depth + 1) for index, item in enumerate(value)]
            return {key: whole(item, inner_field(field, key), depth + 1) for key, item in value.items()}

        tree = whole(answer, "", 0)
        order = stated_word(cells, "order", ORDERS)
        return targets_of(tree, lambda field, leaf: unsplit.get(field) or target(field, leaf), order)

    def unscored(self, cells: Json) -> Target:
        """Returns the target of a row without an answer. Its kind is stated, or follows from its question."""
        options, question = _options(cells), str(cells.get("question")).lower()
        kind = stated_kind(cells)
        if options and not kind:
            kind = "letter" if OPTIONS[0] in cells else "choice"
        elif kind == "json":  # its fields are not known yet
            kind = "text"
        elif not kind:
            kind = "count" if "how many" in question else "yes_no" if _CLOSED.search(question) else "text"
        order = self._order(cells, options, "") if kind == "date" else None
        tolerance = _tolerance(cells["tolerance"], self._numbers) if "tolerance" in cells else None
        coordinates = stated_word(cells, "coordinates", COORDINATES)
        options = [order] if order else options
        return Target(kind, None, tuple(options), tolerance, coordinates=coordinates, unscored=True)

    def _target(self, cells: Json, field: str, size: Size) -> Target:
        answer, options, checks = cells.get("answer"), _options(cells), _checks(cells)
        if answer in FORMULA_ERRORS:
            raise ValueError(f"the answer is a formula's error, {answer}")
        if answer is None and not checks:
            raise ValueError("it has no answer")
        order = self._order(cells, options, field)
        options = [] if options[:1] == [order] else options
        if len(options) == 1:
            raise ValueError("it has only one option; put | between the options")
        about, stated = (field or str(cells.get("question"))).lower(), stated_kind(cells)
        kind = stated or ("regex" if checks else self._infer(cells, field, options, order))
        if kind == "vqa" and not stated and not _are_votes(several := _answers(kind, answer, options)):
            return self._accepted(several, cells, field, size)
        kind = _kind_of_time(cells, field) if kind == "time" else kind
        if kind == "number" and type(answer) is str and _is_amount(answer):
            kind = "amount"
        if isinstance(answer, TypedDate) and kind != "date":
            raise ValueError(
                f"the answer is the date {answer}; if you meant a date, set the kind date, "
                "or else format the cell as text and type it again"
            )
        tolerance = _tolerance(cells["tolerance"], self._numbers) if "tolerance" in cells else None
        if kind in PLACE_KINDS:
            return place_target(kind, cells, tolerance, size)
        typed = _answers(kind, answer, options) + (
            _filled_items(cells["accepted"]) if "accepted" in cells else []
        )
        if kind == "vqa":
            votes = list(map(as_text, typed))
            all_accepted = 4 <= len(votes) < 10 and not _are_votes(votes)  # as fewer than four always do
            votes, further = (votes[:1], [[vote] for vote in votes[1:]]) if all_accepted else (votes, [])
            return Target(kind, votes, tuple(options), tolerance, checks, accepted=further or ())
        first, *others = (
            None if value is None else self._value(kind, value, options, order, about) for value in typed
        )
        options = [order] if kind == "date" and order else options
        if kind == "amount":  # beside 12.5 $, a bare 12.5 would let any currency pass
            priced = {str(value).split()[0] for value in (first, *others) if " " in str(value)}
            first, *others = (value for value in (first, *others) if value not in priced)
        accepted = [value for value in dict.fromkeys(others) if value != first] or ()
        return Target(kind, first, tuple(options), tolerance, checks, accepted=accepted)

    def _accepted(self, answers: list[Any], cells: Json, field: str, size: Size) -> Target:
        """Returns the target of several right answers. Its kind is the one that each has alone, or text."""
        texts = list(map(as_text, answers))
        with suppress(ValueError):
            kinds = {self._infer({**cells, "answer": text}, field, [], None) for text in texts}
            if kinds <= {"count", "number"} and kinds != {"count"}:
                kinds = {"amount" if any(map(_is_amount, texts)) else "number"}
            if len(kinds) == 1:
                return self._target({**cells, "kind": kinds.pop()}, field, size)
        return self._target({**cells, "kind": "text"}, field, size)

    def _order(self, cells: Json, options: list[str], field: str) -> str | None:
        if len(options) == 1 and options[0] in DATE_ORDERS:
            return options[0]
        return stated_word(cells, "date_order", DATE_ORDERS) or self._orders.get(any_item(field))

    def _infer(self, cells: Json, field: str, options: list[str], order: str | None) -> str:
        answer, about = cells["answer"], (field or str(cells.get("question"))).lower()
        if options:
            text = as_text(_answers("choice", answer, options)[0])
            lettered = OPTIONS[0] in cells or (_letter(text) and _option(text, options) is None)
            return "letter" if lettered else "choice"
        if not field and (boxes := boxes_in(answer)) and all(len(box) == 4 for box in boxes):
            if len(boxes) > 1 or re.match(r"[\[\s]*\[\s*\[", str(answer)):
                return "boxes"
            if cells.keys() & {"coordinates", "box_format"}:
                return (
                    "point" if re.search(r"\b(?:point|click|tap)\b", about) and "box" not in about else "box"
                )
        if isinstance(answer, list) or written_list(answer):
            return "vqa"
        if isinstance(answer, bool) or as_text(answer).lower() in ("yes", "no"):
            return "yes_no"
        if _time_in(answer) and ("tolerance" in cells or re.search(r"time(?![a-z])|clock|\bwatch\b", about)):
            return "time"
        if "tolerance" in cells or amount_in(answer) or _DEBIT.fullmatch(answer):
            return "number"
        if _is_date(cells, about, order, bool(field)):
            return "date"
        if not field and _ASKS_A_LABEL.search(about):
            return "text"
        if not is_number(answer) or (any_item(field) or str(cells.get("question"))) in self._about_codes:
            return "text"
        number = self._numbers.read(answer) if re.search(r"\b(?:how many|count)\b", about) else None
        return "count" if isinstance(number, int) and number >= 0 else "number"

    def _value(self, kind: str, answer: Any, options: list[str], order: str | None, about: str) -> object:
        """Returns the answer as a value of its kind. One that does not fit is left for `checked` to name."""
        text = as_text(answer)
        if kind == "amount" and (amount := amount_in(text)):
            return amount
        if kind == "amount" and " " in text and KINDS[kind].is_answer(text, ()):  # as a study stores one
            return text
        if kind in ("count", "number", "amount"):
            unsure = bool(_THOUSANDS.fullmatch(text) and _A_QUANTITY.search(about))
            number = self._numbers.read(
                answer if isinstance(answer, Numeral) else text, kind != "number", unsure
            )
            if number is None and (amount_in(text) or _DEBIT.fullmatch(text)):
                number = as_a_field("number", text)
            if number is None:
                raise ValueError(f"the answer '{text[:80]}' is not a plain number; leave out any unit")
            return str(number) if kind == "amount" else number
        if kind == "date":
            return read_date(text, order, bool(_BIRTH.search(about))) or text
        if kind == "yes_no":
            return FLAG_WORDS.get(text.lower(), text)
        if kind in ("time", "time_of_day"):
            return _time_in(text) or text
        if kind == "choice":
            return _option(text, options) or text
        if kind == "letter":
            letters = dict(zip(LETTERS, options))
            if _letter(text) in letters:
                return _letter(text)
            meant = _option(text, options)
            return next((letter for letter, option in letters.items() if option == meant), text)
        return text


def full_question(question: str, cells: Json, target: Target, has_options: bool = False) -> str:
    """Returns the question after any hint, and before its lettered options unless it `has_options`."""
    lines = [as_text(cells["hint"]), question] if "hint" in cells else [question]
    if target.kind == "letter" and not target.field and not has_options:
        lines += [f"{letter}. {option}" for letter, option in zip(LETTERS, target.options)]
    return "\n".join(lines)


def from_assertion(cell: Any) -> Json:
    """Returns the cells that stand for one of promptfoo's `__expected`, such as `equals: 3`."""
    match = _ASSERTION.fullmatch(cell) if isinstance(cell, str) else None
    if not match:
        return {"answer": cell}
    check, value = match.groups()
    meanings: dict[str, Json] = {
        "equals": {"answer": value},
        "regex": {"pattern": value},
        "contains": {"answer": [value], "kind": "contains"},
        "contains-any": {"answer": value.split(","), "kind": "contains"},
    }
    cells = meanings.get(check.replace("icontains", "contains"))
    if cells is None:
        raise ValueError(f"the check '{check[:40]}' is not read; use equals, contains, contains-any or regex")
    if not value:
        raise ValueError(f"it has no answer after '{check}:'")
    return cells


def _expected_values(cells: Json) -> Iterator[tuple[str, Any]]:
    """Yields every expected value and tolerance with its field, which is "" for the whole reply."""
    yield from (("±", cell) for role, cell in cells.items() if role.startswith("tolerance"))
    with suppress(ValueError):  # it is reported when the row is read
        structure = json_answer(cells)
        if structure is None:
            yield "", cells.get("answer")
        else:
            yield from ((any_item(field), leaf) for field, leaf in leaves("", structure))


def _answers(kind: str, answer: Any, options: list[str]) -> list[Any]:
    """Returns the answer as a list, which has several where the cell does."""
    if isinstance(answer, list):
        return [item.strip() if type(item) is str else item for item in answer if item != ""] or [""]
    if type(answer) is not str or answer in options or (kind in _LITERAL and not written_list(answer)):
        return [answer]
    return _filled_items(answer) or [answer]


def _options(cells: Json) -> list[str]:
    if "options" in cells:
        return _filled_items(cells["options"])
    spread = [role for role in cells if role.startswith("option_")]
    if gaps := [role for role in OPTIONS[: len(spread)] if role not in cells]:
        raise ValueError(f"its option {gaps[0][-1].upper()} is empty, and a later one is not")
    return [as_text(cells[role]) for role in OPTIONS[: len(spread)]]


def _letter(text: str) -> str | None:
    """Returns `B` for `b`, `(B)` or `B.`, and None for what is no letter."""
    match = re.fullmatch(r"\(?([A-Za-z])[.)]?", text)
    return match[1].upper() if match else None


def _is_written_out(cells: Json, name: str, quoted: bool) -> bool:
    """Returns whether a field's digits are a text, such as a version, which must match as it is written."""
    answer = cells["answer"]
    if type(answer) is not str or cells.keys() & {"kind", "tolerance", "options"} or not is_number(answer):
        return False
    return bool(_A_LABEL.search(name) or (quoted and answer.isdigit() and not _A_QUANTITY.search(name)))


def _is_date(cells: Json, about: str, order: str | None, is_field: bool) -> bool:
    """Returns whether the answer is a date. Where one is plainly asked for, an ambiguous one is refused."""
    answer, plainly = cells["answer"], "date_order" in cells or "options" in cells or _A_DATE.search(about)
    if plainly and re.fullmatch(r"[34][0-9]{4}", answer):
        raise ValueError(
            f"the answer {answer} may be Excel's number for a date; write it as YYYY-MM-DD, or set the kind"
        )
    try:
        may_be = (
            not _A_LABEL.search(about) if is_field else _ABOUT_A_DATE.search(about) or _BIRTH.search(about)
        )
        return bool((plainly or may_be) and read_date(answer, order))
    except AmbiguousError as error:
        if plainly:
            raise ValueError(f"{error}; or set the kind text, to compare it as typed") from None
        return False


def _time_in(text: str) -> str | None:
    """Returns a time such as `09:30` or `9:30 PM` as `H:MM` in a day of 24 hours, or else None."""
    match = _TIME.fullmatch(text)
    return match and KINDS["time_of_day"].value(f"{match[1]}:{match[2]}{(match[3] or '').lower()}", ())


def _kind_of_time(cells: Json, field: str) -> str:
    """Returns `time` for a dial, which has twelve hours, and `time_of_day` for a time that is written.

    The stated kind `time` means a dial, unless the row shows that the time is written.
    """
    about, answer = f"{field} {cells.get('question')}".lower(), str(cells.get("answer"))
    of_a_day = re.search(r"(?i)^(?:00?|1[3-9]|2.):|[ap]\.?m", answer)
    if _A_DIAL.search(about) and not re.search("digital|print", about) and ("kind" in cells or not of_a_day):
        return "time"
    written = _WRITTEN.search(about) or of_a_day
    supposed = "kind" in cells or re.search(r"what time is (?:it|shown)", about)
    return "time" if supposed and not written else "time_of_day"


def _is_amount(text: str) -> bool:
    return bool(amount_in(text)) and not _MILLS.search(text)


def _are_votes(answers: list[Any]) -> bool:
    """Returns whether the answers are people's votes, which are four or more and repeat."""
    return len(answers) > max(3, len(set(map(str, answers))))


def _option(text: str, options: list[str]) -> str | None:
    if text in options:
        return text
    alike = [option for option in options if option.casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else None


def _filled_items(cell: Any) -> list[str]:
    return list(filter(None, items_in(cell)))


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
    for entry in ([cells["pattern"]] if "pattern" in cells else []) + entries:
        check = entry if isinstance(entry, dict) else {"pattern": entry}
        if stray := check.keys() - _CHECK_KEYS:
            raise ValueError(f"checks: {unknown('key', min(stray), _CHECK_KEYS)}")
        pattern = as_text(check.get("pattern", ""))
        label = as_text(check.get("label", pattern))
        checks.append({"label": label, "pattern": pattern, "must": check.get("must", True)})
    return checks
