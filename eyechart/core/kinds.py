"""The kinds of answer. A kind is one class: what a usable target is, and how a value is made and checked."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar

from .files import Json, get, require
from .reader import fold
from .records import Target

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
FIRST_OPTION = 0xE000  # rules write the option at each place as the character this far above
MAX_OPTIONS, MAX_ANSWER = 4096, 10_000
TOLERANCE = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and len(value) <= MAX_ANSWER


class Kind:
    expects = "text of 1 to 10,000 characters"
    tolerance = ""  # the pattern of one, if the kind takes any
    settings: ClassVar[Json] = {}  # the types of what `check` takes from the rules

    def validate(self, target: Target) -> None:
        """Raises ValueError, with the reason, unless a reply can be checked against the target."""
        require(all(isinstance(option, str) for option in target.options), "options must be a list of texts")
        if not self.is_answer(target.answer, target.options):
            raise ValueError(f"the answer must be {self.expects.format(', '.join(target.options)[:120])}")
        require(target.kind == "regex" or not target.checks, "only a regex case takes checks")
        if target.tolerance is not None:
            require(self.tolerance, "only a number or time case takes a tolerance")
            fits = isinstance(target.tolerance, str) and re.fullmatch(self.tolerance, target.tolerance)
            require(
                fits, "the tolerance must be written like 5 or 2% for a number, and in minutes for a time"
            )

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return _is_text(value)

    def value(self, text: str, options: Sequence[str]) -> Any:
        """What the text that a rule picked out stands for, or None."""
        return text or None

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return bool(read == target.answer)

    def credit(self, target: Target, read: Any, settings: Json) -> float | None:
        """A partial score, for the kinds that have one. `read` is None if nothing was read."""
        return None

    def chance(self, target: Target) -> float | None:
        """The accuracy of a blind guess, where the possible answers can be listed."""
        return None


class Count(Kind):
    expects = "a whole number, 0 or more, of at most 15 digits"  # which is exact in any JSON reader

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return type(value) is int and 0 <= value < 10**15

    def value(self, text: str, options: Sequence[str]) -> Any:
        return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else None

    def credit(self, target: Target, read: Any, settings: Json) -> float | None:
        return 0.0 if read is None else max(0.0, 1 - abs(read - target.answer) / (target.answer or 1))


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
        """In the decimals that were written, so that 1.2 is within 0.1 of 1.1."""
        answer, tolerance = Fraction(repr(float(target.answer))), target.tolerance or "0"
        allowed = Fraction(tolerance.rstrip("%")) * (abs(answer) / 100 if tolerance.endswith("%") else 1)
        return abs(Fraction(repr(float(read))) - answer) <= allowed


class Time(Kind):
    expects = "a time such as 3:45"
    tolerance = TOLERANCE

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(r"([01]?[0-9]|2[0-4]):[0-5][0-9]", value))

    def value(self, text: str, options: Sequence[str]) -> Any:
        """`H:MM` on a 12-hour dial. Minutes may be negative: `4:-15` is a quarter to four."""
        if not re.fullmatch(r"([01]?[0-9]|2[0-4]):-?[0-5]?[0-9]", text):
            return None
        hour, minute = divmod(self._minutes(text) % 720, 60)
        return f"{hour or 12}:{minute:02}"

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        apart = (self._minutes(read) - self._minutes(target.answer)) % 720
        return min(apart, 720 - apart) <= Fraction(target.tolerance or "0")

    def _minutes(self, time: str) -> int:
        return 60 * int(time.partition(":")[0]) + int(time.partition(":")[2])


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
        """From each option's mark that is followed by `+` or `-`. The last word on a label counts."""
        signs = re.findall(r"([^+-])([+-])", text)
        said = {Choice.value(self, mark, options): sign == "+" for mark, sign in signs}
        return {option: said[option] for option in options if option in said} or None

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return len(read) == len(target.options)


class Text(Kind):
    settings: ClassVar[Json] = {"ignore_case": bool, "characters": dict, "trim": str}

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return self.folded(read, settings) == self.folded(target.answer, settings)

    def folded(self, text: str, settings: Json) -> str:
        text = fold(text) if settings["ignore_case"] else text
        spaced = " ".join("".join(map(settings["characters"].get, text, text)).split())
        return spaced.strip(settings["trim"]) or spaced


class Vqa(Kind):
    expects = "a list of people's answers, each as text"
    settings: ClassVar[Json] = {"marks": str, "words": dict, "threshold": (int, float)}

    def is_answer(self, value: Any, options: Sequence[str]) -> bool:
        answers = value if isinstance(value, list) else []
        return all(isinstance(each, str) and len(each) <= MAX_ANSWER for each in answers) and any(answers)

    def check(self, target: Target, read: Any, settings: Json) -> bool:
        return bool(self.credit(target, read, settings) >= settings["threshold"])

    def credit(self, target: Target, read: Any, settings: Json) -> float:
        """The mean of min(1, matches / 3) with each person left out in turn. Under four, any match is 1."""
        said = self._normalised(read, settings) if read and len(read) <= MAX_ANSWER else ""
        people, agree = len(target.answer), sum(self._normalised(a, settings) == said for a in target.answer)
        if people < 4 or not said:
            return float(bool(said and agree))
        return float(agree * min(3, agree - 1) + (people - agree) * min(3, agree)) / (3 * people)

    def _normalised(self, text: str, settings: Json) -> str:
        """The VQA benchmark's normalisation, applied always, and without its limit of 32 full stops."""
        text = " ".join(text.split())
        in_number = re.search("[0-9],[0-9]", text)
        marks = {
            ord(mark): "" if in_number or f"{mark} " in text or f" {mark}" in text else " "
            for mark in set(settings["marks"]).intersection(text)
        }
        words = fold(re.sub(r"\.(?![0-9])", "", text.translate(marks))).split()
        return " ".join(filter(None, map(settings["words"].get, words, words))) or fold(text)


class Regex(Kind):
    expects = "text"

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


class Code(Kind):
    """Scored by a probe's own Python, which never comes with the evidence. It has no rules."""

    def validate(self, target: Target) -> None:
        """Its answer, options and tolerance mean whatever that Python takes them to."""


KINDS: dict[str, Kind] = {
    "count": Count(),
    "number": Number(),
    "time": Time(),
    "yes_no": YesNo(),
    "choice": Choice(),
    "letter": Letter(),
    "text": Text(),
    "vqa": Vqa(),
    "regex": Regex(),
    "labels": Labels(),
    "code": Code(),
}
