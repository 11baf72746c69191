"""What a model could score without looking, which tempting wrong answer it gave, and how near a text was."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS, PLACE_KINDS, Text
from eyechart.core.records import Case, Target

_MOST_TRIALS = 20_000  # of one candidate constant against one distinct check
_OFTEN = 50  # cases of one question; with fewer, its commonest answer is common by luck
_WITHOUT_AN_ANSWER = ("regex", "first_line", "labels", "graded", "code", "json", *PLACE_KINDS)


def chance(case: Case) -> float | None:
    """Returns the accuracy of a uniform guess, if each target lists its possible answers."""
    shares = [KINDS[target.kind].chance(target) for target in case.targets]
    return None if None in shares else math.prod(filter(None, shares))


def mean_chance(cases: Sequence[Case]) -> float | None:
    known = [share for share in map(chance, cases) if share is not None]
    return math.fsum(known) / len(cases) if len(known) == len(cases) else None


def matches(rules: Json, target: Target, value: Any) -> bool:
    """Returns whether a reply read as `value` would be correct, which needs a kind with a plain answer."""
    kind = KINDS[target.kind]
    if target.kind in _WITHOUT_AN_ANSWER:
        return False
    usable = kind.is_answer([value] if target.kind == "vqa" else value, target.options)
    return usable and kind.accepts(target, value, rules["kinds"][target.kind])


def best_constant(
    rules: Json, cases: Sequence[Case], tried: dict[Hashable, bool] | None = None
) -> tuple[Any, float] | None:
    """Returns the common expected answer that scores best when it is given every time, and its accuracy.

    Searches under the same rules may share `tried`, which keeps whether each answer passed each check.
    """
    passed = {} if tried is None else tried
    weights: Counter[tuple[str, Any, str | None]] = Counter()
    examples = {}
    answers: Counter[Any] = Counter()
    for target, *others in (case.targets for case in cases):
        if others or target.field or target.accepted or target.unscored or target.kind in _WITHOUT_AN_ANSWER:
            return None
        check = target.kind, tuple(target.answer) if target.kind == "vqa" else target.answer, target.tolerance
        weights[check] += 1
        examples[check] = target
    for (kind, answer, _), weight in weights.items():
        for candidate in answer if kind == "vqa" else [answer]:
            answers[candidate] += weight
    # Under a tolerance a rare answer can cover more cases than the commonest, so more are tried.
    tolerant = any(tolerance for _, _, tolerance in weights)
    tries = max(1, min(_MOST_TRIALS // len(weights), len(answers) if tolerant else 3))
    hits = dict.fromkeys((answer for answer, _ in answers.most_common(tries)), 0)
    for answer, (check, weight) in product(hits, weights.items()):
        trial = answer, check, examples[check].options
        if trial not in passed:
            passed[trial] = matches(rules, examples[check], answer)
        hits[answer] += weight * passed[trial]
    best = max(hits, key=hits.__getitem__)
    return best, hits[best] / len(cases)


def blind_accuracy(rules: Json, cases: Sequence[Case], tried: dict[Hashable, bool]) -> float:
    """Returns the best accuracy to be had without looking: by chance, or by one constant answer.

    Each kind of case has its own constant answer, and so has each question that is asked often. Those
    in which no answer is right twice share one, or a table of unlike questions would seem easy to guess.
    """
    question_counts = Counter(case.question for case in cases)
    parts: dict[Hashable, list[Case]] = {}
    for case in cases:
        target, often = case.targets[0], question_counts[case.question] >= _OFTEN
        parts.setdefault((target.field or target.kind, often and case.question), []).append(case)
    total = lone_chance = lone_hits = 0.0
    for part in parts.values():
        if constant := best_constant(rules, part, tried):
            share = constant[1]
        else:  # its answers cannot be tried against each other, so only equal ones count
            sizes = Counter(repr(case.answer) for case in part if case.targets[0].answer is not None)
            share = max((size for size in sizes.values() if size > 1), default=0) / len(part)
        by_chance, hits = (len(part) * rate for rate in (mean_chance(part) or 0, share))
        if round(hits) > 1:
            total += max(by_chance, hits)
        else:
            lone_chance, lone_hits = lone_chance + by_chance, max(lone_hits, hits)
    return (total + max(lone_chance, lone_hits)) / len(cases)


def lures_taken(rules: Json, target: Target, read: Any) -> list[str]:
    """Returns the names of the target's lures under which `read` would have been correct."""
    is_answer = KINDS[target.kind].is_answer
    return [
        name
        for name, answers in target.lures.items()
        if isinstance(answers, list)
        and any(
            is_answer(answer, target.options) and matches(rules, target._replace(answer=answer), read)
            for answer in answers
        )
    ]


def error_rate(rules: Json, target: Target, read: str | None) -> float | None:
    """Returns the edits per character, at most 1, that turn a text that was read into the nearest answer."""
    kind = KINDS[target.kind]
    if type(kind) is not Text or target.unscored:
        return None
    if read is None:
        return 1.0
    said, *answers = (
        kind.folded(text, rules["kinds"][target.kind]) for text in (read, target.answer, *target.accepted)
    )
    return min(_edits_per_character(said, answer) for answer in answers)


def _edits_per_character(said: str, answer: str) -> float:
    if said == answer:
        return 0.0
    return 1.0 if len(said) >= 2 * len(answer) else min(edit_distance(said, answer) / len(answer), 1.0)


def edit_distance(text: str, target: str) -> int:
    """Returns the Levenshtein distance by Myers' bit vectors, a column of the usual table at a time."""
    places: dict[str, int] = {}
    for place, char in enumerate(target):
        places[char] = places.get(char, 0) | 1 << place
    mask = (1 << len(target)) - 1
    # Bit i says that row i + 1 of the column is one more (`up`) or one less (`down`) than row i.
    up, down = mask, 0
    for char in text:
        same = places.get(char, 0) | down
        diagonal = ((same & up) + up) ^ up | same
        gained = (down | ~(diagonal | up)) << 1 | 1
        lost = (up & diagonal) << 1
        up, down = (lost | ~(diagonal | gained)) & mask, gained & diagonal & mask
    return len(text) + bin(up).count("1") - bin(down).count("1")
