"""A claim is one test, and the sentence that it would support.

Which claims are made depends on the cases and never on the replies, so that the correction counts them all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

from eyechart.evidence.calls import Call
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Tally

UNREAD = ("unreadable", "truncated", "refused")
MANY_UNREAD = 0.1  # a greater share of a model's replies is worth a mention


class Claim(NamedTuple):
    kind: str
    p: float
    says: str = ""  # a sentence without its subject
    brief: str = ""  # its main figure, for when it is summed up under a like claim
    size: float = 0  # of the effect, from 0 to 1
    factor: str | None = None  # the registered hypothesis that it tests
    topic: str | None = None  # of one group's claims on a topic, only the most telling is shown
    detail: Hashable = None  # claims are alike if their kind, probe and detail are
    main: bool = False  # whether it is what the probe was built to test
    explored: bool = True  # False if it is of interest only as a registered hypothesis


class Placed(NamedTuple):
    """A claim, and whom it is about."""

    claim: Claim
    model: str | None
    probe: str
    prompt: str | None


class Hits(NamedTuple):
    counts: list[list[float]]  # (hits, calls) of each cluster, with every case weighted equally
    hits: int
    calls: int

    @property
    def share(self) -> float:
        return self.hits / self.calls if self.calls else 0.0


def count_hits(tally: Tally, hit: Callable[[Call, Mark], bool | None]) -> Hits:
    """Calls for which `hit` gives None are left out."""
    counts: dict[str, list[float]] = {}
    hits = calls = 0
    fewest = min(call.arm.reps for call in tally.calls)
    for call, mark in tally:
        if (is_hit := hit(call, mark)) is not None:
            count = counts.setdefault(tally.cluster[call.case["id"]], [0, 0])
            weight = fewest / call.arm.reps
            count[0] += is_hit * weight
            count[1] += weight
            hits += is_hit
            calls += 1
    return Hits(list(counts.values()), hits, calls)


def correct_hits(tally: Tally) -> Hits:
    return count_hits(tally, lambda _, mark: mark.outcome == "correct")


def guessing(tally: Tally) -> float | None:
    """The best that can be had without looking: by chance, or by one constant answer to each kind of case."""
    kinds = {case["kind"] for case in tally.cases}
    if len(kinds) == 1:
        return max(tally.chance or 0, tally.best_constant[1] if tally.best_constant else 0) or None
    parts = tally.by(lambda call: call.case["kind"]).values()
    levels = [guessing(part) for part in parts]
    if None in levels:
        return None
    return math.fsum((level or 0) * len(part.cases) for level, part in zip(levels, parts)) / len(tally.cases)


def unread_share(tally: Tally) -> float:
    return sum(tally.outcomes[outcome] for outcome in UNREAD) / tally.planned
