"""A row's expected answer: its kind, stated or inferred, and its target, or one for each JSON field."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS, LETTERS, axes_of
from eyechart.core.records import COORDINATES, Target
from eyechart.sources.cases import targets_of
from eyechart.sources.tables.columns import FLAG_WORDS, FORMULA_ERRORS, OPTIONS, as_text, listed, written_list
from eyechart.sources.tables.formats import json_decoder
from eyechart.sources.tables.grid import FIELD_COLUMN, Date, Numeral
from eyechart.sources.tables.values import (
    DATE_ORDERS,
    AmbiguousError,
    Numbers,
    date_order,
    is_number,
    read_date,
)
from eyechart.text import unknown

Size = Callable[[], tuple[int, int]]  # of the row's first image, as it was brought

_KINDS = [kind for kind in KINDS if kind not in ("labels", "code")]
_PLACES = ("box", "point")
_LITERAL = ("text", "regex", "first_line")  # in their answers, | is a character like any other
_TIME = re.compile(r"([0-9]{1,2}):([0-5][0-9])(?::00)?")
_CODE = re.compile(r"0[0-9]+|[A-Za-z][\w-]{0,40}[0-9]")
_A_DATE = re.compile(r"(?<![a-z])dated?(?![a-z])|(?<!up)(?<!candi)date$")
_ABOUT_A_DATE = re.compile(r"(?<![a-z])(?:when|day|expir[a-z]*|due|best.before|use.by)(?![a-z])")
_FLAGS = {"true": True, "false": False, "null": None}
_DECODER = json_decoder()
_ASSERTION = re.compile(r"(?s)([a-z][a-z-]*)(?:\([0-9.]+\))?:\s*(.*)")


class AnswerReader:
    """Reads a row's answer by what the whole table's answers show. Raises ValueError for a bad cell."""

    def __init__(self, rows: Iterable[Json], semicolons: bool) -> None:
        # A factor's `1.5` may be a version, so only answers and tolerances show the decimal mark.
        texts: dict[str, set[str]] = {}
        self._fields: set[str] = set()
        self._about_codes = set()  # where one answer is `007` or `A12`, the answer `120` is a code too
        for cells in rows:
            for field, leaf in _leaves(cells):
                self._fields.add(field.lower())
                if type(leaf) is str and len(leaf) < 80:
                    texts.setdefault(field, set()).add(leaf)
                    if _CODE.fullmatch(leaf):
                        self._about_codes.add(field or str(cells.get("question")))
        self._numbers = Numbers((text for own in texts.values() for text in own), semicolons)
        self._orders = {field: date_order(own) for field, own in texts.items()}

    def stray_column(self, roles: Iterable[str]) -> str | None:
        """One such as `tolerance.totl`, which would silently leave the total without its tolerance."""
        for column in filter(None, map(FIELD_COLUMN.fullmatch, roles)):
            field = _any_item(column[2]).lower()
            if column[1] != "answer" and not any(f"{own}.".startswith(f"{field}.") for own in self._fields):
                return column[0]
        return None

    def targets(self, cells: Json, size: Size) -> tuple[Target, ...]:
        answer = _structure(cells)
        if answer is None:
            if "answer" not in cells and _kind(cells) == "json":
                raise ValueError("it has no answer")
            return (self._target(cells, "", size),)
        if stray := sorted(cells.keys() & {"tolerance", "options", "accepted", "pattern", "checks"}):
            raise ValueError(f"its answer is JSON, so '{stray[0]}' needs a field, as in tolerance.total")
        shared: Json = {key: cells[key] for key in ("coordinates", "date_order") if key in cells}
        places: list[Target] = []

        def target(field: str, leaf: Any) -> Target:
            try:
                own: Json = {**shared, **_settings(cells, field), "answer": leaf}
                return self._target(own, field, size)._replace(field=field)
            except ValueError as error:
                raise ValueError(f"the field {field[:80]}: {error}") from None

        def whole(value: Any, field: str, depth: int) -> Any:
            """A box is one field, not four, so it is taken out of the tree as a placeholder."""
            if not isinstance(value, (dict, list)) or depth > 50:
                return value
            if field and _kind(_settings(cells, field)) in (*_PLACES, "vqa"):
                places.append(target(field, value))
                return field
            if isinstance(value, list):
                return [whole(item, _inside(field, at), depth + 1) for at, item in enumerate(value)]
            return {key: whole(item, _inside(field, key), depth + 1) for key, item in value.items()}

        tree = whole(answer, "", 0)
        made = {each.field: each for each in places}
        return targets_of(tree, lambda field, leaf: made.get(field) or target(field, leaf))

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
        kind = _kind(cells) or ("regex" if checks else self._infer(cells, field, options, order))
        if isinstance(answer, Date) and kind != "date":
            raise ValueError(
                f"the answer is the date {answer}; if you meant a date, set the kind date, "
                "or else format the cell as text and type it again"
            )
        tolerance = _tolerance(cells["tolerance"], self._numbers) if "tolerance" in cells else None
        if kind in _PLACES:
            return _place(kind, cells, tolerance, size)
        typed = _answers(kind, answer, options) + (_listed(cells["accepted"]) if "accepted" in cells else [])
        if kind == "vqa":
            return Target(kind, [as_text(each) for each in typed], tuple(options), tolerance, checks)
        first, *others = (None if each is None else self._value(kind, each, options, order) for each in typed)
        options = [order] if kind == "date" and order else options
        accepted = [each for each in dict.fromkeys(others) if each != first] or ()
        return Target(kind, first, tuple(options), tolerance, checks, accepted=accepted)

    def _order(self, cells: Json, options: list[str], field: str) -> str | None:
        if len(options) == 1 and options[0] in DATE_ORDERS:
            return options[0]
        if "date_order" not in cells:
            return self._orders.get(_any_item(field))
        stated = re.sub(r"[ _]", "-", as_text(cells["date_order"]).lower())
        if stated not in DATE_ORDERS:
            raise ValueError(unknown("date_order", stated, DATE_ORDERS))
        return stated

    def _infer(self, cells: Json, field: str, options: list[str], order: str | None) -> str:
        answer, about = cells["answer"], (field or str(cells.get("question"))).lower()
        if options:
            text = as_text(_answers("choice", answer, options)[0])
            lettered = OPTIONS[0] in cells or (_letter(text) and _option(text, options) is None)
            return "letter" if lettered else "choice"
        if "coordinates" in cells and not field and len(_corners(answer)) == 4:
            return "point" if re.search(r"\b(?:point|click|tap)\b", about) and "box" not in about else "box"
        if isinstance(answer, list) or written_list(answer):
            return "vqa"
        if isinstance(answer, bool) or as_text(answer).lower() in ("yes", "no"):
            return "yes_no"
        time = _TIME.fullmatch(answer)
        if "tolerance" in cells:
            return "time" if time else "number"
        if time and 1 <= int(time[1]) <= 12 and re.search(r"\b(?:what time|clock|watch)\b", about):
            return "time"
        if _is_date(cells, about, order):
            return "date"
        if not is_number(answer) or (_any_item(field) or str(cells.get("question"))) in self._about_codes:
            return "text"
        number = self._numbers.read(answer) if re.search(r"\b(?:how many|count)\b", about) else None
        return "count" if isinstance(number, int) and number >= 0 else "number"

    def _value(self, kind: str, answer: Any, options: list[str], order: str | None) -> object:
        """What cannot be made to fit is left as it is, for the check of the case to name."""
        text = as_text(answer)
        if kind in ("count", "number"):
            number = self._numbers.read(answer if isinstance(answer, Numeral) else text, kind == "count")
            if number is None:
                raise ValueError(f"the answer '{text[:80]}' is not a plain number; leave out any unit")
            return number
        if kind == "date":
            return read_date(text, order) or text
        if kind == "yes_no":
            return FLAG_WORDS.get(text.lower(), text)
        if kind == "time" and (time := _TIME.fullmatch(text)):
            return f"{int(time[1])}:{time[2]}"
        if kind == "choice":
            return _option(text, options) or text
        if kind == "letter":
            letters = dict(zip(LETTERS, options))
            if _letter(text) in letters:
                return _letter(text)
            return next((letter for letter, own in letters.items() if own == _option(text, options)), text)
        return text


def from_assertion(cell: Any) -> Json:
    """The cells that stand for one of promptfoo's `__expected`, such as `equals: 3`."""
    found = _ASSERTION.fullmatch(cell) if isinstance(cell, str) else None
    if not found:
        return {"answer": cell}
    check, value = found.groups()
    if check in ("contains", "icontains"):
        return {"answer": [value], "kind": "contains"}
    if check in ("contains-any", "icontains-any"):
        return {"answer": value.split(","), "kind": "contains"}
    if check not in ("equals", "regex"):
        raise ValueError(f"the check '{check[:40]}' is not read; use equals, contains, contains-any or regex")
    return {"answer" if check == "equals" else "pattern": value}


def _kind(cells: Json) -> str | None:
    if "kind" not in cells:
        return None
    kind = re.sub(r"[-/ ]", "_", as_text(cells["kind"]).lower())
    if kind not in _KINDS:
        raise ValueError(unknown("kind", kind, _KINDS))
    return kind


def _structure(cells: Json) -> Any:
    """The object or list that a JSON reply is to match, or None if the answer is of another kind."""
    kind, answer = _kind(cells), cells.get("answer")
    fields = {role[7:]: cell for role, cell in cells.items() if role.startswith("answer.")}
    if any(cell is not None for cell in fields.values()):
        if answer is not None or kind not in (None, "json"):
            raise ValueError("it has fields such as answer.total, so leave 'answer' and 'kind' empty")
        return _nested({field: _parsed(cell, False) for field, cell in fields.items()})
    if kind not in (None, "json") or answer is None:
        return None
    value = _parsed(answer, kind == "json")
    if kind or isinstance(value, dict):
        return value
    if not isinstance(value, list) or cells.keys() & {"options", OPTIONS[0], "coordinates"}:
        return None
    if any(isinstance(item, (dict, list)) for item in value) or "json" in str(cells.get("question")).lower():
        return value
    if len(box := _corners(value)) == 4 and box[0] < box[2] and box[1] < box[3]:
        raise ValueError("its answer is a list of four numbers; set the kind box, point, json or vqa")
    return value if isinstance(answer, str) and value and not written_list(answer) else None


def _parsed(cell: Any, needed: bool) -> Any:
    """What a cell spells out as JSON, or as Python does when pandas writes it."""
    if not isinstance(cell, str) or not (needed or cell[0] + cell[-1] in ("{}", "[]")):
        return cell
    try:
        return _DECODER.decode(cell)
    except (json.JSONDecodeError, RecursionError) as error:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return written_list(cell) or _DECODER.decode(json.dumps(ast.literal_eval(cell)))
        if needed or re.match(r"""[\[\s]*\{\s*["'“”]""", cell):
            raise ValueError(f"its answer is not valid JSON: {getattr(error, 'msg', 'too deep')}") from None
    return cell


def _nested(fields: Json) -> Any:
    """From dotted paths. An empty cell must be null in the reply, but an empty item ends its list."""
    tree: Json = {}
    for field, cell in fields.items():
        *steps, last = field.split(".")[:50]
        branch = tree
        for step in steps:
            branch = branch.setdefault(step, {}) if isinstance(branch, dict) else branch
        if not isinstance(branch, dict) or last in branch:
            raise ValueError(f"the column answer.{field} is inside another answer column, or around one")
        branch[last] = _FLAGS.get(cell.lower(), cell) if type(cell) is str else cell

    def with_lists(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        inner = {key: with_lists(item) for key, item in value.items()}
        if not inner or not all(re.fullmatch(r"[0-9]{1,3}", key) for key in inner):
            return inner
        items = [inner[key] for key in sorted(inner, key=int)]
        return [item for item in items if any(leaf is not None for _, leaf in _walk("", item))]

    return with_lists(tree)


def _inside(field: str, key: object) -> str:
    return f"{field}.{key}" if field else str(key)


def _any_item(field: str) -> str:
    """`items.price` for `items.0.price`."""
    return ".".join(step for step in field.split(".") if not step.isdigit() and step != "*") or (
        field and "*"
    )


def _settings(cells: Json, field: str) -> Json:
    """What columns such as `kind.total` say of a field. `kind.items.price` holds for every item."""
    columns = [(FIELD_COLUMN.fullmatch(role), cell) for role, cell in cells.items() if "." in role]
    found = [
        (column[1], column[2].lower(), cell) for column, cell in columns if column and column[1] != "answer"
    ]
    names = (_any_item(field).lower(), re.sub(r"(?<![^.])[0-9]+(?![^.])", "*", field).lower(), field.lower())
    return {setting: cell for name in names for setting, own, cell in found if own == name}


def _walk(field: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (dict, list)) and depth < 50:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(_inside(field, key), item, depth + 1)
    else:
        yield field, value


def _leaves(cells: Json) -> Iterator[tuple[str, Any]]:
    """Every expected value and tolerance, with the field that it belongs to, or "" for the whole reply."""
    yield from (("±", cell) for role, cell in cells.items() if role.startswith("tolerance"))
    with suppress(ValueError):  # it is reported when the row is read
        structure = _structure(cells)
        if structure is None:
            yield "", cells.get("answer")
        else:
            yield from ((_any_item(field), leaf) for field, leaf in _walk("", structure))


def _answers(kind: str, answer: Any, options: list[str]) -> list[Any]:
    """The answer, or each of several."""
    if isinstance(answer, list):
        return [each.strip() if type(each) is str else each for each in answer if each != ""] or [""]
    if type(answer) is not str or answer in options or (kind in _LITERAL and not written_list(answer)):
        return [answer]
    return _listed(answer) or [answer]


def _options(cells: Json) -> list[str]:
    if "options" in cells:
        return _listed(cells["options"])
    spread = [role for role in cells if role.startswith("option_")]
    if gaps := [role for role in OPTIONS[: len(spread)] if role not in cells]:
        raise ValueError(f"its option {gaps[0][-1].upper()} is empty, and a later one is not")
    return [as_text(cells[role]) for role in OPTIONS[: len(spread)]]


def _letter(text: str) -> str | None:
    """`B` for `b`, `(B)` or `B.`"""
    found = re.fullmatch(r"\(?([A-Za-z])[.)]?", text)
    return found[1].upper() if found else None


def _is_date(cells: Json, about: str, order: str | None) -> bool:
    """Where a date is plainly asked for, an answer that could be several is refused."""
    answer, plainly = cells["answer"], "date_order" in cells or "options" in cells or _A_DATE.search(about)
    if plainly and re.fullmatch(r"[34][0-9]{4}", answer):
        raise ValueError(
            f"the answer {answer} may be Excel's number for a date; write it as YYYY-MM-DD, or set the kind"
        )
    try:
        return bool((plainly or _ABOUT_A_DATE.search(about)) and read_date(answer, order))
    except AmbiguousError as error:
        if plainly:
            raise ValueError(f"{error}; or set the kind text, to compare it as typed") from None
        return False


def _corners(answer: Any) -> list[float]:
    """The numbers of a list, or of text such as `(10, 20, 30, 40)`. Empty if it holds anything else."""
    text = " ".join(map(str, answer)) if isinstance(answer, list) else str(answer)
    pieces = re.findall(r"[^\s,;|()\[\]]+", text[:1000])
    return list(map(float, pieces)) if all(re.fullmatch(r"-?[0-9]*\.?[0-9]+", p) for p in pieces) else []


def _place(kind: str, cells: Json, tolerance: str | None, size: Size) -> Target:
    """The answer is in the row's `coordinates`, or else in pixels of the image as it was brought."""
    corners = _corners(cells["answer"])
    if len(corners) != 4:
        what = "the region to hit" if kind == "point" else "a box"
        raise ValueError(f"the answer must be {what}, as four numbers: left, top, right, bottom")
    coordinates = as_text(cells["coordinates"]).lower() if "coordinates" in cells else None
    if coordinates not in (None, *COORDINATES):
        raise ValueError(unknown("coordinates", str(coordinates), COORDINATES))
    if not coordinates and max(corners) <= 1:
        raise ValueError("its answer is in fractions, not pixels; put xy-1 in a column 'coordinates'")
    swapped, scale = axes_of(coordinates or "pixels")
    sides = scale or size()
    box = [corners[place ^ swapped] / sides[place % 2] for place in range(4)]
    if not (box[0] < box[2] and box[1] < box[3]):
        raise ValueError("its answer must give two corners, the top left one first; not a width and a height")
    if min(box) < 0 or max(box) > 1:
        raise ValueError(f"its answer lies outside the image, which is {sides[0]} by {sides[1]}")
    if tolerance and re.fullmatch(r"[0-9.]+%", tolerance):
        tolerance = f"{float(tolerance[:-1]) / 100:g}"
    return Target(kind, [round(each, 6) for each in box], tolerance=tolerance, coordinates=coordinates)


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
