"""What kind of miss each miss is, and what was read for each expected answer."""

from __future__ import annotations

from collections import Counter
from typing import Any

from eyechart.analysis.factors import MOST_LEVELS, answer_of
from eyechart.protocols.base import Json
from eyechart.scoring.baselines import lures_taken
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Tally

CLOSED = ("yes_no", "choice", "letter")  # the kinds whose answers can be listed
NUMERIC = ("count", "number")
MISS_NOTE = "Each miss is counted once, and named for the answer, not the cause: a guess can take a lure."


def taxonomy(tally: Tally) -> dict[str, int]:
    """Each miss is counted once: by its outcome, else by the lure that it took, else by how it differs."""
    names: dict[tuple[str, str], str] = {}
    counts: Counter[str] = Counter()
    for call, mark in tally:
        if mark.outcome == "wrong":
            key = call.case["id"], repr(mark.read)
            if key not in names:
                names[key] = _name(tally.rules, call.case, mark)
            counts[names[key]] += 1
        elif mark.outcome != "correct":
            counts["no reply" if mark.outcome == "error" else mark.outcome] += 1
    return dict(counts.most_common())


def confusion(tally: Tally) -> dict[Any, dict[Any, int]]:
    """Empty unless the cases are of one kind, with few enough expected answers to tabulate."""
    kinds = {case["kind"] for case in tally.cases}
    answers = set(map(answer_of, tally.cases))
    if len(kinds) > 1 or not kinds <= {*CLOSED, "count"} or len(answers) > MOST_LEVELS:
        return {}
    table: dict[Any, Counter[Any]] = {answer: Counter() for answer in sorted(answers, key=answer_order)}
    for call, mark in tally:
        table[call.case["answer"]][mark.read] += 1
    return {answer: dict(reads) for answer, reads in table.items()}


def answer_order(answer: Any) -> tuple[bool, Any]:
    return answer is None, answer


def _name(rules: Json, case: Json, mark: Mark) -> str:
    if lures := lures_taken(rules, case, mark.read):
        return lures[0]
    kind = case["kind"]
    if kind == "count":
        error = mark.read - case["answer"]
        if abs(error) == 1:
            return "off by one, under" if error < 0 else "off by one, over"
        return "under-count by 2 or more" if error < 0 else "over-count by 2 or more"
    if kind == "number":
        return "too low" if mark.read < case["answer"] else "too high"
    if kind == "yes_no":
        return f"false {mark.read}"
    if kind == "text":
        return "a few characters wrong" if (mark.error_rate or 0) <= 1 / 3 else "other text"
    return "another option" if kind in CLOSED else "other wrong answer"
