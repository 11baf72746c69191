"""Cases that were asked in every rotation of their options: how many hold up, and which place is liked."""

from __future__ import annotations

import math
from collections import Counter
from statistics import NormalDist
from typing import NamedTuple

from eyechart.core.kinds import LETTERS
from eyechart.core.records import Scored
from eyechart.summary.intervals import interval
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally, group_key


class Circular(NamedTuple):
    accuracy: float  # the share of cases that are correct in every rotation
    interval: tuple[float, float]
    positions: dict[str, float]  # the share of the read answers that each letter has
    liked: str | None  # a letter that is given more often than the rotations can explain


def in_every_rotation(score: Score, originals: Tally) -> Tally:
    """The calls on the cases that have rotations. Each is a miss unless every rotation is right."""
    turns: dict[tuple[str, str, str, int], list[Scored]] = {}
    for key in originals.by(group_key):
        for each in score.copies.get(key, ()):
            call = each.call
            if call.case.derived:
                turns.setdefault((call.case.derived.of, call.model, call.prompt, call.rep), []).append(each)
    kept = []
    for each in originals:
        if own := turns.get((each.call.case.id, each.call.model, each.call.prompt, each.call.rep)):
            worst = next((turn for turn in (each, *own) if turn.outcome != "correct"), each)
            kept.append(each._replace(outcome=worst.outcome))
    return originals.of(kept)


def circular(score: Score, group: tuple[str, str, str]) -> Circular | None:
    """Of one model, source and prompt. None unless it has rotations, and every reply."""
    copies, originals = score.copies.get(group), score.groups.get(group)
    if not (copies and originals and copies.complete and originals.complete):
        return None
    turns: dict[tuple[str, int], list[Scored]] = {}
    for each in (*originals, *copies):
        case = each.call.case
        turns.setdefault((case.derived.of if case.derived else case.id, each.call.rep), []).append(each)
    counts: dict[str, list[int]] = {}
    given: Counter[str] = Counter()
    # By letter, for each case, how much more it was given than its share.
    surplus: dict[str, list[float]] = {}
    for (case_id, _), own in turns.items():
        if len(own) > 1:
            count = counts.setdefault(originals.cluster.get(case_id, case_id), [0, 0])
            count[0] += all(each.outcome == "correct" for each in own)
            count[1] += 1
            letters = list(LETTERS[: len(own)])
            read = [each.read for each in own if each.read in letters]
            given.update(read)
            for letter in letters:
                surplus.setdefault(letter, []).append(read.count(letter) - len(read) / len(own))
    if not counts:
        return None
    scores = {letter: sum(own) / (math.hypot(*own) or 1) for letter, own in surplus.items()}
    best = max(scores, key=scores.__getitem__)
    liked = best if scores[best] > NormalDist().inv_cdf(1 - 0.05 / len(scores)) else None
    correct, planned = map(sum, zip(*counts.values()))
    positions = {letter: given[letter] / (sum(given.values()) or 1) for letter in surplus}
    return Circular(correct / planned, interval(counts.values()), positions, liked)
