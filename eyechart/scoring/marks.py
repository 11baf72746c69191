"""One outcome for each planned call of a verified study."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from eyechart.errors import EvidenceError
from eyechart.evidence.calls import Call
from eyechart.evidence.study import Study
from eyechart.protocols.base import Json
from eyechart.scoring.checks import Verdict, check_problem, checker
from eyechart.scoring.custom import Code, find_scorer
from eyechart.scoring.guard import Item, judge_replies
from eyechart.scoring.rulebook import check_rules

OUTCOMES = ("correct", "wrong", "unreadable", "truncated", "refused", "error")


class Mark(NamedTuple):
    outcome: str
    read: Any = None
    credit: float | None = None  # the soft score of a count, or the VQA accuracy
    error_rate: float | None = None  # by character, of a text


def require_checks(study: Study) -> None:
    """The part of layer 2 that needs the interpreter: the rules are known, and each check is usable."""
    registration = study.registration
    check_rules(registration.header["rules"])
    kinds = {*registration.header["rules"]["kinds"], "code"}
    problems = []
    for case in registration.cases.values():
        if problem := check_problem(case):
            problems.append(f"case {case['id']}: has no usable check: {problem}")
        elif case["kind"] not in kinds:
            problems.append(f"case {case['id']}: no rule reads its kind, {case['kind']}")
    if problems:
        raise EvidenceError(f"{study.folder}: the evidence does not hold, so nothing is scored", problems)


def mark_calls(study: Study, rules: Json, code: Code) -> list[Mark]:
    """A mark for each of `study.calls`."""
    registration = study.registration
    scorers = {
        probe: find_scorer(probe, registration.header["probes"][probe].get("code", {}), code)
        for probe in sorted({call.arm.probe for call in study.calls if call.case["kind"] == "code"})
    }
    items = (
        Item(case, registration.prompt(case, arm.prompt), reply, ending == "length")
        for case, arm, _, reply, ending in study.calls
        if reply is not None and ending != "refused" and case["kind"] != "code"
    )
    marks = []
    verdicts = judge_replies(rules, items)
    for call in study.calls:
        if call.reply is None:
            marks.append(_ERROR)
        elif call.ending == "refused":
            marks.append(_refusal(rules, call))
        elif call.case["kind"] == "code":
            correct = scorers[call.arm.probe](call.case, call.reply)
            marks.append(_mark(call.ending, None if correct is None else call.reply, bool(correct)))
        else:
            verdict = next(verdicts)
            # Equal marks share one object; labels, which are read as a dict, cannot.
            marks.append((_mark if call.case["kind"] == "labels" else _shared_mark)(call.ending, *verdict))
    return marks


def _refusal(rules: Json, call: Call) -> Mark:
    """It earns what an unreadable reply earns, so that refusing cannot raise a soft score."""
    kind = call.case["kind"]
    nothing = Verdict(None, False) if kind == "code" else checker(rules, kind)(call.case, None, False)
    return Mark("refused", None, nothing.credit, nothing.error_rate)


def _mark(
    ending: str | None, read: Any, correct: bool, credit: float | None = None, error_rate: float | None = None
) -> Mark:
    if read is None:
        return Mark("truncated" if ending == "length" else "unreadable", None, credit, error_rate)
    return Mark("correct" if correct else "wrong", read, credit, error_rate)


_ERROR = Mark("error")
_shared_mark = lru_cache(maxsize=4096, typed=True)(_mark)
