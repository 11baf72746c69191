"""Compare what was read with a case's expected answer. No pattern from the evidence runs here."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from eyechart.scoring.rulebook import KINDS, settings_of
from eyechart.scoring.similarity import error_rate, fold_text, normalise_vqa, vqa_accuracy
from eyechart.scoring.values import LETTERS, MOST_OPTIONS, as_time
from eyechart.text import printable, unknown

if TYPE_CHECKING:
    from fractions import Fraction

Case = Mapping[str, Any]
LONGEST_ANSWER = 10_000
TOLERANCE = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?"


class Verdict(NamedTuple):
    read: Any
    correct: bool
    credit: float | None = None
    error_rate: float | None = None


def checker(rules: Any, kind: str) -> Callable[[Case, Any, bool], Verdict]:
    """The check of one kind. It takes a case, what was read, and whether that passed the case's patterns."""
    settings = settings_of(rules, kind)
    if kind == "text":
        return partial(_check_text, partial(fold_text, settings))
    if kind == "vqa":
        normalise = lru_cache(maxsize=65_536)(partial(normalise_vqa, settings))
        return partial(_check_vqa, normalise, settings["threshold"])
    return _CHECKS.get(kind, _check_equal)


def matches(rules: Any, case: Case, value: Any) -> bool:
    """Whether a reply that read as `value` would be correct. Never for `regex`, `labels` and `code` cases."""
    kind = case["kind"]
    if kind in ("regex", "labels", "code") or not _is_value(kind, value):
        return False
    return checker(rules, kind)(case, value, False).correct


def chance(case: Case) -> float | None:
    """The accuracy of a blind guess, where the possible answers can be listed."""
    if case["kind"] in ("choice", "letter"):
        return 1 / len(case["options"])
    return 0.5 if case["kind"] == "yes_no" else None


def check_problem(case: Case) -> str | None:
    """Why the case has no usable check, if it has none."""
    kind = case.get("kind")
    if not isinstance(kind, str):
        return "it has no kind"
    if kind == "code":
        return "only a regex case takes checks" if case.get("checks") else None
    if kind not in KINDS:
        return unknown("kind", kind[:80], [*KINDS, "code"])
    return (
        _options_problem(kind, case.get("options"))
        or _answer_problem(kind, case.get("answer"), case.get("options") or [])
        or _tolerance_problem(kind, case.get("tolerance"))
        or _checks_problem(kind, case.get("checks"))
    )


def _check_equal(case: Case, read: Any, passed: bool) -> Verdict:
    return Verdict(read, read == case["answer"])


def _check_count(case: Case, read: int | None, passed: bool) -> Verdict:
    answer = case["answer"]
    credit = 0.0 if read is None else max(0.0, 1 - abs(read - answer) / (answer or 1))
    return Verdict(read, read == answer, credit)


def _check_number(case: Case, read: float | None, passed: bool) -> Verdict:
    return Verdict(read, read is not None and _within(read, case["answer"], case.get("tolerance") or "0"))


def _check_time(case: Case, read: str | None, passed: bool) -> Verdict:
    if read is None:
        return Verdict(None, False)
    apart = (_minutes(read) - _minutes(case["answer"])) % 720
    return Verdict(read, _within(min(apart, 720 - apart), 0, case.get("tolerance") or "0"))


def _check_text(fold: Callable[[str], str], case: Case, read: str | None, passed: bool) -> Verdict:
    rate = 1.0 if read is None else error_rate(fold(read), fold(case["answer"]))
    return Verdict(read, rate == 0, None, rate)


def _check_vqa(
    normalise: Callable[[str], str], threshold: float, case: Case, read: str | None, passed: bool
) -> Verdict:
    if read is None:
        return Verdict(None, False, 0.0)
    # No short answer is this long, and the cache of normalised answers should not hold an essay.
    said = normalise(read) if len(read) <= LONGEST_ANSWER else None
    credit = vqa_accuracy(list(map(normalise, case["answer"])).count(said or ""), len(case["answer"]))
    credit = credit if said else 0.0
    return Verdict(read, credit >= threshold, credit)


_CHECKS: dict[str, Callable[[Case, Any, bool], Verdict]] = {
    "count": _check_count,
    "number": _check_number,
    "time": _check_time,
    "regex": lambda case, read, passed: Verdict(read, passed),
    "labels": lambda case, read, passed: Verdict(
        read and dict(read), len(read or ()) == len(case["options"])
    ),
}


@lru_cache(maxsize=65_536)
def _within(read: float, answer: float, tolerance: str) -> bool:
    allowed = _exact(tolerance.rstrip("%"))
    if tolerance.endswith("%"):
        allowed *= abs(_exact(answer)) / 100
    return abs(_exact(read) - _exact(answer)) <= allowed


def _exact(number: float | str) -> Fraction:
    """The decimal that was written, so that 1.2 is within 0.1 of 1.1."""
    from fractions import Fraction  # Slow to import, and most studies have no use for it.

    return Fraction(number if isinstance(number, str) else repr(float(number)))


def _minutes(time: str) -> int:
    hour, minute = time.split(":")
    return 60 * int(hour) + int(minute)


def _is_value(kind: str, value: Any) -> bool:
    if kind == "count":
        return type(value) is int and 0 <= value < 10**15
    if kind == "number":
        return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1e100
    if kind == "time":
        return (
            isinstance(value, str) and value[-3:-2] == ":" and "-" not in value and bool(as_time(value, ()))
        )
    return isinstance(value, str) and bool(value.strip()) and len(value) <= LONGEST_ANSWER


def _answer_problem(kind: str, answer: Any, options: list[str]) -> str | None:
    if kind == "labels":
        return None if answer is None else "a labels case takes no answer"
    if kind == "regex":
        return None if answer is None or isinstance(answer, str) else "the answer must be text"
    if kind == "vqa":
        listed = isinstance(answer, list) and all(isinstance(each, str) for each in answer)
        usable = listed and any(answer) and max(map(len, answer)) <= LONGEST_ANSWER
        return None if usable else "the answer must be a list of people's answers, each as text"
    if kind in ("yes_no", "choice", "letter"):
        valid = {"yes_no": ["yes", "no"], "choice": options, "letter": list(LETTERS[: len(options)])}[kind]
        return None if answer in valid else f"the answer must be one of {printable(', '.join(valid), 120)}"
    wanted = {
        "count": "a whole number, 0 or more, of at most 15 digits",
        "number": "a finite number",
        "time": "a time such as 3:45",
        "text": "text of 1 to 10,000 characters",
    }
    return None if _is_value(kind, answer) else f"the answer must be {wanted[kind]}"


def _options_problem(kind: str, options: Any) -> str | None:
    if kind not in ("choice", "letter", "labels"):
        usable = options is None or (isinstance(options, list) and all(isinstance(o, str) for o in options))
        return None if usable else "options must be a list of texts"
    fewest, most = 1 if kind == "labels" else 2, len(LETTERS) if kind == "letter" else MOST_OPTIONS
    if not isinstance(options, list) or not fewest <= len(options) <= most:
        return f"a {kind} case needs {fewest} to {most:,} options"
    if not all(_is_value("text", option) for option in options):
        return "each option must be text of 1 to 10,000 characters"
    return "an option is listed twice" if kind != "letter" and len(set(options)) < len(options) else None


def _tolerance_problem(kind: str, tolerance: Any) -> str | None:
    if tolerance is None:
        return None
    if kind not in ("number", "time"):
        return "only a number or time case takes a tolerance"
    if isinstance(tolerance, str) and re.fullmatch(TOLERANCE + "%?" * (kind == "number"), tolerance):
        return None
    return f"the tolerance must be written like {'5 or 2%' if kind == 'number' else '5, in minutes'}"


def _checks_problem(kind: str, checks: Any) -> str | None:
    if kind != "regex":
        return "only a regex case takes checks" if checks else None
    if not isinstance(checks, list) or not checks:
        return "a regex case needs at least one check"
    for check in checks:
        if not isinstance(check, dict) or not isinstance(check.get("pattern"), str) or not check["pattern"]:
            return "each check needs a pattern"
        if not isinstance(check.get("must", True), bool):
            return "a check's must is either true or false"
    return None
