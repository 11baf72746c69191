"""Cases that were asked in every rotation of their options: how many are always right, and any bias."""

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
    """Returns the calls on the cases that have rotations. Each is a miss unless every rotation is right."""
    turns: dict[tuple[str, str, str, int], list[Scored]] = {}
    for key in originals.by(group_key):
        for copy in score.copies.get(key, ()):
            call = copy.call
            if call.case.derived:
                turns.setdefault((call.case.derived.of, call.model, call.prompt, call.rep), []).append(copy)
    scored = []
    for original in originals:
        call = original.call
        if rotations := turns.get((call.case.id, call.model, call.prompt, call.rep)):
            worst = next((turn for turn in (original, *rotations) if turn.outcome != "correct"), original)
            scored.append(original._replace(outcome=worst.outcome))
    return originals.of(scored)


def circular(score: Score, group: tuple[str, str, str]) -> Circular | None:
    """Returns the figures of one model, source and prompt, or None without rotations and every reply."""
    copies, originals = score.copies.get(group), score.groups.get(group)
    if not (copies and originals and copies.complete and originals.complete):
        return None
    turns: dict[tuple[str, int], list[Scored]] = {}
    for scored in (*originals, *copies):
        case = scored.call.case
        turns.setdefault((case.derived.of if case.derived else case.id, scored.call.rep), []).append(scored)
    counts: dict[str, list[int]] = {}
    letter_counts: Counter[str] = Counter()
    # By letter, this holds for each case how much more often it was given than its share.
    surplus: dict[str, list[float]] = {}
    for (case_id, _), rotations in turns.items():
        if len(rotations) > 1:
            count = counts.setdefault(originals.cluster.get(case_id, case_id), [0, 0])
            count[0] += all(scored.outcome == "correct" for scored in rotations)
            count[1] += 1
            letters = list(LETTERS[: len(rotations)])
            read = [scored.read for scored in rotations if scored.read in letters]
            letter_counts.update(read)
            for letter in letters:
                surplus.setdefault(letter, []).append(read.count(letter) - len(read) / len(rotations))
    if not counts:
        return None
    z_scores = {letter: sum(excess) / (math.hypot(*excess) or 1) for letter, excess in surplus.items()}
    best = max(z_scores, key=z_scores.__getitem__)
    liked = best if z_scores[best] > NormalDist().inv_cdf(1 - 0.05 / len(z_scores)) else None
    correct, planned = map(sum, zip(*counts.values()))
    positions = {letter: letter_counts[letter] / (sum(letter_counts.values()) or 1) for letter in surplus}
    return Circular(correct / planned, interval(counts.values()), positions, liked)
