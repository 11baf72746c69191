"""The kinds of answer. A kind is one class: what a usable target is, and how a value is made and checked."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import date
from fractions import Fraction
from typing import Any, ClassVar

from .files import Json, get, require
from .matching import MAX_ITEMS, best_assignment
from .reader import fold
from .records import Call, Target

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
PLACE_KINDS = ("box", "point", "boxes")
FIRST_OPTION = 0xE000  # rules write the option at each place as the character this far above
MAX_OPTIONS, MAX_ANSWER = 4096, 10_000
TOLERANCE = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"
_COORDINATE = r"-?(?:[0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)"
_OPTIONAL = (bool, type(None))  # a setting that is off in rules that lack it


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= MAX_ANSWER


def axes_of(coordinates: str) -> tuple[bool, tuple[int, int] | None]:
    """Returns whether y is written first, and the numbers for the whole width and height (None: pixels)."""
    order, _, scale = coordinates.partition("-")
    return order == "yx", (int(scale), int(scale)) if scale else None


class Kind:
    expects = "text of 1 to 10,000 characters"
    tolerance = ""  # the pattern of one, if the kind takes any
    settings: ClassVar[Json] = {}  # the types of what `check` takes from the rules
    takes_checks = False
    verbatim = False  # whether a field of a JSON reply is its value as it stands, with no rule to read it

    def validate(self, target: Target) -> None:
        """Raises ValueError, with the reason, unless a reply can be checked against the target."""
        require(all(isinstance(option, str) for option in target.options), "options must be a list of texts")
        if target.unscored:  # stops a case that has an answer from being kept out of the tally
            require(
                target.answer is None and not target.field, "an unscored case has no answer and no fields"
            )
        elif not all(self.is_answer(value, target.options) for value in (target.answer, *target.accepted)):
            raise ValueError(f"the answer must be {self.expects.format(', '.join(target.options)[:120])}")
        require(self.takes_checks or not target.checks, "only a regex case takes checks")
        if target.tolerance is not None:
            require(self.tolerance, "only a number, amount, time or box case takes a tolerance")
            fits = isinstance(target.tolerance, str) and re.fullmatch(self.tolerance, target.tolerance)
            forms = "like 5 or 2% for a number, in minutes for a time, and like 0.5 for a box"
            require(fits, f"the tolerance must be written {forms}")

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return _is_text(value)

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Returns what the text that a rule picked out stands for, or None."""
        return text or None

    def wider_value(self, text: str, options: Sequence[str]) -> Any:
        """Takes the place of `value` under `reader/3`, where some kinds take more texts."""
        return self.value(text, options)

    def located(self, read: Any, target: Target, call: Call) -> Any:
        """Makes a value independent of its model and its case. Returns None if that cannot be done."""
        return read

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return bool(read == target.answer)

    def accepts(self, target: Target, read: Any, settings: Json) -> bool:
        others = (target._replace(answer=answer) for answer in target.accepted)
        return self.check(target, read, settings) or any(self.check(t, read, settings) for t in others)

    def credit(self, target: Target, read: Any, settings: Json) -> float | None:
        """Returns a partial score, for the kinds that have one. `read` is None if nothing was read."""
        return None

    def chance(self, target: Target) -> float | None:
        """Returns the accuracy of a blind guess, where the possible answers can be listed."""
        return None


class Count(Kind):
    expects = "a whole number, 0 or more, of at most 15 digits"  # which is exact in any JSON reader

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return type(value) is int and 0 <= value < 10**15

    def value(self, text: str, options: Sequence[str]) -> Any:
        return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else None

    def credit(self, target: Target, read: Any, settings: Json) -> float | None:
        return 0.0 if read is None else max(0.0, 1 - abs(read - target.answer) / (target.answer or 1))


class Items(Count):
    """The length of a list in a JSON reply, whose items may come in any order."""

    credit = Kind.credit

    def validate(self, target: Target) -> None:
        super().validate(target)
        require((target.field or "").endswith("#"), "only the length of a list has the kind items")
        require(
            target.answer <= MAX_ITEMS,
            f"a list in any order is past the limit of {MAX_ITEMS} items; set its order fixed",
        )


class Number(Kind):
    expects = "a finite number"
    tolerance = TOLERANCE + "%?"

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1e100

    def value(self, text: str, options: Sequence[str]) -> Any:
        if not re.fullmatch(r"-?(?:[0-9]{1,30}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})(?:e[-+]?[0-9]{1,2})?", text):
            return None
        return int(number) if (number := float(text)).is_integer() and abs(number) < 1e15 else number

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        """Compares the decimals that were written, so that 1.2 is within 0.1 of 1.1."""
        answer, tolerance = Fraction(repr(float(target.answer))), target.tolerance or "0"
        allowed = Fraction(tolerance.rstrip("%")) * (abs(answer) / 100 if tolerance.endswith("%") else 1)
        return abs(Fraction(repr(float(read))) - answer) <= allowed


class Amount(Number):
    """A number and then, if one is given, a space and its currency as written."""

    expects = "an amount such as 12.5 EUR"
    settings: ClassVar[Json] = {"currencies": dict}

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return isinstance(value, str) and self.value(value, options) == value

    def value(self, text: str, options: Sequence[str]) -> Any:
        written, _, currency = text.partition(" ")
        number = super().value(written, options)
        return None if number is None else f"{number} {currency.upper()}".strip()

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        """A sign may stand for several currencies, and an amount without one may be in any."""
        (number, _, said), (answer, _, wanted) = read.partition(" "), target.answer.partition(" ")
        ours, theirs = (set(settings["currencies"].get(sign, sign).split()) for sign in (wanted, said))
        same = not (ours and theirs and ours.isdisjoint(theirs))
        return same and super().check(target._replace(answer=answer), number, settings)


class Time(Kind):
    expects = "a time such as 3:45"
    period = 720  # minutes
    tolerance = TOLERANCE

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(r"([01]?[0-9]|2[0-4]):[0-5][0-9]", value))

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Reads `H:MM` on a 12-hour dial. Minutes may be negative: `4:-15` is a quarter to four."""
        if not re.fullmatch(r"([01]?[0-9]|2[0-4]):-?[0-5]?[0-9]", text):
            return None
        hour, minute = divmod(self._minutes(text) % 720, 60)
        return f"{hour or 12}:{minute:02}"

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        apart = (self._minutes(read) - self._minutes(target.answer)) % self.period
        return min(apart, self.period - apart) <= Fraction(target.tolerance or "0")

    def _minutes(self, time: str) -> int:
        return 60 * int(time.partition(":")[0]) + int(time.partition(":")[2])


class TimeOfDay(Time):
    """A time that is written out, in a day of 24 hours."""

    period = 1440

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Reads a time as on a dial, which may have `a` or `p` after it for the half of the day."""
        time, half = (text[:-1], text[-1]) if text.endswith(("a", "p")) else (text, "")
        if super().value(time, options) is None:
            return None
        minutes = self._minutes(time)
        hour, minute = divmod(minutes % 720 + 720 * (half == "p") if half else minutes % self.period, 60)
        return f"{hour}:{minute:02}"


class Date(Kind):
    """Its options are none, or the order in which the study says that dates are written."""

    expects = "a date such as 2026-03-14"
    orders = (("day-first",), ("month-first",))

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        known = not options or tuple(options) in self.orders
        return known and isinstance(value, str) and self.value(value, ()) == value

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Reads `Y-M-D`, or `A/B/Y` where the order is stated or only one date can be meant."""
        if match := re.fullmatch(r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})", text):
            return self._date(*match.groups())
        # A year of two digits could also come first, so it needs the order to be stated.
        match = re.fullmatch(r"([0-9]{1,2})/([0-9]{1,2})/([0-9]{4}" + "|[0-9]{2}" * bool(options) + ")", text)
        if not match:
            return None
        year = ("20" + match[3])[-4:]
        both = [self._date(year, match[2], match[1]), self._date(year, match[1], match[2])]
        if options and (stated := both[self.orders.index((options[0],))]):
            return stated
        possible = set(filter(None, both))
        return possible.pop() if len(possible) == 1 else None

    def wider_value(self, text: str, options: Sequence[str]) -> Any:
        """Also reads `YY-M-D`. A year of two digits stays so, since it names no century."""
        first, last = re.match("[0-9]{2}-", text), re.search("/[0-9]{2}$", text)
        day = self.value("20" * bool(first) + text, options)
        return day[2:] if day and (first or last) else day

    def located(self, read: Any, target: Target, call: Call) -> Any:
        return (target.answer or "")[: -len(read)] + read  # a year of two digits is in the answer's century

    def _date(self, year: str, month: str, day: str) -> str | None:
        try:
            return date(int(year), int(month), int(day)).isoformat()
        except ValueError:
            return None


def _ends(named: dict[str, float], axis: str, size: str) -> list[float]:
    """Returns where a box with named numbers starts and ends on one axis, or where such a point is."""
    if size in named and (centre := named.get(f"c{axis}")) is not None:
        return [centre - named[size] / 2, centre + named[size] / 2]
    ends = [named[name] for name in sorted(named) if name[0] == axis]
    return [*ends, ends[0] + named[size]] if ends and size in named else ends


class Point(Kind):
    """The answer is a region of the case's first image, and the point must lie in it."""

    expects = "[left, top, right, bottom], as fractions of the image's width and height"
    numbers = 2

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        four = isinstance(value, list) and [type(edge) in (int, float) for edge in value] == [True] * 4
        return four and 0 <= value[0] < value[2] <= 1 and 0 <= value[1] < value[3] <= 1

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Returns the numbers in the text, as the model wrote them."""
        numbers = re.findall(_COORDINATE, text)
        return list(map(float, numbers)) if len(numbers) == self.numbers else None

    def wider_value(self, text: str, options: Sequence[str]) -> Any:
        """Also reads `NAME=NUMBER` in any order, as a tuple with x first. A box's point is its centre."""
        numbers = re.findall(f"(?:([a-z]{{1,2}}[0-9]?)=)?({_COORDINATE})", text)
        place = [float(number) for _, number in numbers]
        if named := {name: float(number) for name, number in numbers if name}:
            across, down = _ends(named, "x", "w"), _ends(named, "y", "h")
            whole = len(across) + len(down) == len(place) and len(across) == len(down)
            place = [end for ends in zip(across, down) for end in ends] if whole else []
        if (len(place), self.numbers) == (4, 2):
            place = [(place[0] + place[2]) / 2, (place[1] + place[3]) / 2]
        return (tuple(place) if named else place) if len(place) == self.numbers else None

    def located(self, read: Any, target: Target, call: Call) -> Any:
        if not (coordinates := call.arm.model.coordinates or target.coordinates):
            return None
        swapped, scale = axes_of(coordinates)
        swapped = swapped and not isinstance(read, tuple)  # numbers that have names are in no order
        sides = scale or next((image.size for image in call.case.images), None)
        if not (sides and min(sides) > 0):
            return None
        return [round(read[place ^ swapped] / sides[place % 2], 6) for place in range(self.numbers)]

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        left, top, right, bottom = target.answer
        return bool(left <= read[0] <= right and top <= read[1] <= bottom)


class Box(Point):
    """A box is correct if its intersection over union with the answer reaches the tolerance."""

    numbers = 4
    tolerance = r"0?\.0*[1-9][0-9]{0,30}|1(?:\.0*)?"

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return self.credit(target, read, settings) >= float(target.tolerance or "0.5")

    def credit(self, target: Target, read: Any, settings: Json) -> float:
        def area(box: Sequence[float]) -> float:
            return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)

        if read is None:
            return 0.0
        answer = target.answer
        shared = area([*map(max, read[:2], answer[:2]), *map(min, read[2:], answer[2:])])
        return shared and round(shared / (area(read) + area(answer) - shared), 9)


class Boxes(Kind):
    """Boxes are correct if they pair off with the answer's. The option `fixed` pairs them in order."""

    expects = f"a list of at most {MAX_ITEMS} boxes"
    tolerance, box = Box.tolerance, Box()

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        listed = isinstance(value, list) and len(value) <= MAX_ITEMS and tuple(options) in ((), ("fixed",))
        return listed and all(self.box.is_answer(box, ()) for box in value)

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Reads each box between `«` and `»`. A text without any is the empty list."""
        boxes = [self.box.wider_value(box, ()) for box in re.findall("«([^«»]*)»", text)]
        return None if None in boxes else boxes

    def located(self, read: Any, target: Target, call: Call) -> Any:
        boxes = [self.box.located(box, target, call) for box in read]
        return None if None in boxes else boxes

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return len(read) == len(target.answer) == self.paired(target, read)

    def paired(self, target: Target, read: Any) -> int:
        """Counts the answer's boxes that can each be given a right box of their own."""
        fits = [
            [
                (row == column or not target.options) and self.box.check(wanted, box, {})
                for column, box in enumerate(read[: 2 * MAX_ITEMS])
            ]
            for row, wanted in enumerate(target._replace(answer=box) for box in target.answer)
        ]
        return sum(fits[row][column] for row, column in best_assignment(fits).items())


class YesNo(Kind):
    expects = "one of yes, no"

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value in ("yes", "no")

    def value(self, text: str, options: Sequence[str]) -> Any:
        return text if self.is_answer(text, options) else None

    def chance(self, target: Target) -> float | None:
        return 0.5


class Choice(Kind):
    expects = "one of {}"
    fewest, most, distinct = 2, MAX_OPTIONS, True

    def validate(self, target: Target) -> None:
        options, wanted = target.options, f"{self.fewest} to {self.most:,} options"
        require(self.fewest <= len(options) <= self.most, f"a {target.kind} case needs {wanted}")
        require(all(map(_is_text, options)), "each option must be text of 1 to 10,000 characters")
        require(not self.distinct or len(set(options)) == len(options), "an option is listed twice")
        super().validate(target)

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value in options

    def value(self, text: str, options: Sequence[str]) -> Any:
        place = ord(text) - FIRST_OPTION if len(text) == 1 else -1
        return options[place] if 0 <= place < len(options) else None

    def chance(self, target: Target) -> float | None:
        return 1 / len(target.options)


class Letter(Choice):
    expects = "the capital letter of one of the options, from A on"
    most, distinct = len(LETTERS), False

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value in list(LETTERS[: len(options)])

    def value(self, text: str, options: Sequence[str]) -> Any:
        lettered = text.isascii() and self.is_answer(text.upper(), options)
        return text.upper() if lettered else super().value(text, LETTERS[: len(options)])


class Labels(Choice):
    """A judge's yes or no for each option. It is correct when every one was read."""

    expects, fewest = "left out", 1
    chance = Kind.chance

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value is None

    def value(self, text: str, options: Sequence[str]) -> Any:
        """Reads each option's mark with the `+` or `-` after it. A label's last sign counts."""
        signs = re.findall(r"([^+-])([+-])", text)
        said = {Choice.value(self, mark, options): sign == "+" for mark, sign in signs}
        return {option: said[option] for option in options if option in said} or None

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return len(read) == len(target.options)


class Text(Kind):
    settings: ClassVar[Json] = {"ignore_case": bool, "characters": dict, "trim": str, "narrow": _OPTIONAL}
    verbatim = True

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return self.folded(read, settings) == self.folded(target.answer, settings)

    def folded(self, text: str, settings: Json) -> str:
        """With `narrow`, only the end is trimmed, so that .5 is not 5."""
        narrow = bool(settings.get("narrow"))
        text = fold(text, narrow) if settings["ignore_case"] else text
        spaced = " ".join("".join(map(settings["characters"].get, text, text)).split())
        return (spaced.rstrip if narrow else spaced.strip)(settings["trim"]) or spaced


class Contains(Text):
    def check(self, target: Target, read: Any, settings: Json) -> bool:
        """The answer may not be a part of a longer word or number: 12 is not in 120, or in 12.5."""
        answer = self.folded(target.answer, settings)
        edges = (
            ("[A-Za-z0-9]", "(?<![A-Za-z0-9])", "(?![A-Za-z0-9])"),
            ("[0-9]", "(?<![0-9][.,])", "(?![.,][0-9])"),
        )
        before = "".join(guard for edge, guard, _ in edges if re.match(edge, answer[:1]))
        after = "".join(guard for edge, _, guard in edges if re.match(edge, answer[-1:]))
        return bool(re.search(before + re.escape(answer) + after, self.folded(read, settings)))


class Constant(Kind):
    """A field of a JSON reply that must be null, true or false. An absent or empty field counts as null."""

    expects = "null, true or false"
    verbatim = True

    def validate(self, target: Target) -> None:
        require(target.field, "the answer of a json case must be an object or a list")
        super().validate(target)

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value is None or isinstance(value, bool)

    def value(self, text: str, options: Sequence[str]) -> Any:
        return text or "null"

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return bool(read == json.dumps(target.answer))


class Vqa(Kind):
    expects = "a list of people's answers, each as text"
    settings: ClassVar[Json] = {"marks": str, "words": dict, "threshold": (int, float), "narrow": _OPTIONAL}

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        answers = value if isinstance(value, list) else []
        return all(isinstance(vote, str) and len(vote) <= MAX_ANSWER for vote in answers) and any(answers)

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return bool(self.credit(target, read, settings) >= settings["threshold"])

    def credit(self, target: Target, read: Any, settings: Json) -> float:
        """Averages min(1, matches / 3) with each person left out in turn. Of under four, any match is 1."""
        said = self._normalised(read, settings) if read and len(read) <= MAX_ANSWER else ""
        people, agree = len(target.answer), sum(self._normalised(a, settings) == said for a in target.answer)
        if people < 4 or not said:
            return float(bool(said and agree))
        return float(agree * min(3, agree - 1) + (people - agree) * min(3, agree)) / (3 * people)

    def _normalised(self, text: str, settings: Json) -> str:
        """Normalises as the VQA benchmark does, but always, and without its limit of 32 full stops."""
        text, narrow = " ".join(text.split()), bool(settings.get("narrow"))
        in_number = re.search("[0-9],[0-9]", text)
        marks = {
            ord(mark): "" if in_number or f"{mark} " in text or f" {mark}" in text else " "
            for mark in set(settings["marks"]).intersection(text)
        }
        words = fold(re.sub(r"\.(?![0-9])", "", text.translate(marks)), narrow).split()
        return " ".join(filter(None, map(settings["words"].get, words, words))) or fold(text, narrow)


class Regex(Kind):
    expects = "text"
    takes_checks = verbatim = True

    def validate(self, target: Target) -> None:
        super().validate(target)
        require(target.checks, "a regex case needs at least one check")
        for check in target.checks:
            require(get(check, "pattern", str, ""), "each check needs a pattern")
            require(isinstance(check.get("must", True), bool), "a check's must is either true or false")

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return value is None or isinstance(value, str)

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return all(
            bool(re.search(check["pattern"], read, re.IGNORECASE)) == check.get("must", True)
            for check in target.checks
        )


class Graded(Kind):
    """Its answer says what a right reply must hold. It has no rules, since only a grade decides it."""

    def validate(self, target: Target) -> None:
        require(not target.field, "a grade is of a whole reply, so a field cannot have the kind graded")
        super().validate(target)


class Code(Kind):
    """It is scored by a probe's own Python, which never comes with the evidence, and has no rules."""

    def validate(self, target: Target) -> None:
        """Its answer, options and tolerance mean whatever that Python takes them to."""


KINDS: dict[str, Kind] = {
    "count": Count(),
    "items": Items(),
    "number": Number(),
    "amount": Amount(),
    "time": Time(),
    "time_of_day": TimeOfDay(),
    "yes_no": YesNo(),
    "choice": Choice(),
    "letter": Letter(),
    "text": Text(),
    "vqa": Vqa(),
    "contains": Contains(),
    "date": Date(),
    "point": Point(),
    "box": Box(),
    "boxes": Boxes(),
    "json": Constant(),
    "regex": Regex(),
    "first_line": Regex(),  # its rules give it the first line of the reply alone
    "labels": Labels(),
    "graded": Graded(),
    "code": Code(),
}
