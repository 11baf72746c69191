"""What a model could score without looking, and which tempting wrong answer it gave."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from eyechart.protocols.base import Json
from eyechart.scoring.checks import chance, check_problem, matches

_MOST_TRIALS = 20_000  # of one candidate constant against one distinct check


def mean_chance(cases: Sequence[Json]) -> float | None:
    """The accuracy of a uniform guess, if every case lists its possible answers."""
    known = [share for share in map(chance, cases) if share is not None]
    return math.fsum(known) / len(cases) if len(known) == len(cases) else None


def best_constant(rules: Json, cases: Sequence[Json]) -> tuple[Any, float] | None:
    """Of the commonest expected answers, the one that scores best when given every time, and its accuracy."""
    weights: Counter[tuple[str, Any, str | None]] = Counter()
    examples = {}
    answers: Counter[Any] = Counter()
    for case in cases:
        kind, answer = case["kind"], case.get("answer")
        if kind in ("regex", "labels", "code"):
            return None
        check = kind, tuple(case["answer"]) if kind == "vqa" else answer, case.get("tolerance")
        weights[check] += 1
        examples[check] = case
    for (kind, answer, _), weight in weights.items():
        for each in answer if kind == "vqa" else [answer]:
            answers[each] += weight
    # Under a tolerance a rare answer can cover more cases than the commonest, so more are tried.
    tolerant = any(tolerance for _, _, tolerance in weights)
    tries = max(1, min(_MOST_TRIALS // len(weights), len(answers) if tolerant else 3))
    hits = {
        answer: sum(weight for check, weight in weights.items() if matches(rules, examples[check], answer))
        for answer, _ in answers.most_common(tries)
    }
    best = max(hits, key=hits.__getitem__)
    return best, hits[best] / len(cases)


def lures_taken(rules: Json, case: Json, read: Any) -> list[str]:
    """The names of the case's lures under which `read` would have been correct."""
    taken = []
    for name, answers in case.get("lures", {}).items():
        lured = [{**case, "answer": answer} for answer in answers] if isinstance(answers, list) else []
        if any(check_problem(other) is None and matches(rules, other, read) for other in lured):
            taken.append(name)
    return taken
