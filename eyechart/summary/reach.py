"""Reach: how far up their shared ladders some models get, and whether one gets further than another."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple

from eyechart.summary.intervals import Z
from eyechart.summary.thresholds import FAILS_CLEAN, Threshold, joint_ladder

Ladders = Mapping[Hashable, Threshold]  # one model's thresholds, by what makes two ladders alike


class Reach(NamedTuple):
    """A reach is in shares of a ladder, from 0 at its easiest level to 1 at its hardest."""

    share: float
    below: float  # how far the 95% interval goes each way
    above: float

    @property
    def interval(self) -> tuple[float, float]:
        return round(max(self.share - self.below, 0.0), 6), round(min(self.share + self.above, 1.0), 6)


class Lead(NamedTuple):
    """One reach less another, with its 95% interval and the p of a two-sided z test."""

    share: float
    interval: tuple[float, float]
    p: float


def reach_on(fit: Threshold, ladder: Sequence[float]) -> Reach | None:
    """Returns the reach, or None if it was not measured. Its error is at least half a rung."""
    rungs, last = fit.rungs(ladder), max(len(ladder) - 1, 1)
    if rungs is None:
        return None
    easier, place, harder = rungs
    return Reach(place / last, max(place - easier, 0.5) / last, max(harder - place, 0.5) / last)


def never_began(fit: Threshold) -> bool:
    """Returns whether the model could not do the task at all, so that it got nowhere on the ladder."""
    return fit.verdict == "not_followed" or fit.reason == FAILS_CLEAN


def shared_reaches(models: Sequence[Ladders]) -> tuple[list[Reach | None], int]:
    """Returns each model's mean reach on the ladders that have a result for all, and how many those are.

    A ladder that a model never began counts as 0 for it, since leaving it out could lift that model. A
    model with no threshold anywhere has no reach, and takes no ladder from the others.
    """
    measured = [any(fit.reach is not None for fit in fits.values()) for fits in models]
    ranked = [fits for fits, has_one in zip(models, measured) if has_one]
    shared = [
        key
        for key in (ranked[0] if ranked else ())
        if all(key in fits and (fits[key].reach is not None or never_began(fits[key])) for fits in ranked)
    ]
    ladders = {key: joint_ladder([fits[key] for fits in ranked]) for key in shared}

    def mean(fits: Ladders) -> Reach:
        shares, below, above = zip(*(reach_on(fits[key], ladders[key]) or (0, 0, 0) for key in shared))
        return Reach(fmean(shares), math.hypot(*below) / len(shared), math.hypot(*above) / len(shared))

    reaches = [mean(fits) if has_one and shared else None for fits, has_one in zip(models, measured)]
    return reaches, len(shared)


def lead(a: Reach, b: Reach) -> Lead:
    """Returns how far `a` is ahead of `b`. The error of each is taken on the side that faces the other."""
    share, down, up = a.share - b.share, math.hypot(a.below, b.above), math.hypot(a.above, b.below)
    error = (down if share > 0 else up) / Z
    p = 2 * NormalDist().cdf(-abs(share) / error) if error else 1.0
    return Lead(share, (share - down, share + up), p)


def threshold_lead(a: Threshold, b: Threshold) -> Lead | None:
    """Returns how far `a` is ahead of `b` on alike ladders, or None if either was not measured.

    A threshold that is off the ladder is put at that end, which can only make the difference smaller.
    """
    ladder = joint_ladder([a, b])
    first, second = reach_on(a, ladder), reach_on(b, ladder)
    if first is None or second is None or len(ladder) < 2:
        return None
    gap = lead(first, second)
    strong, weak = (a, b) if gap.share > 0 else (b, a)
    # Where one ladder stops short of the other, its end says nothing of what lies past it.
    unknown = weak.beyond == "hardest" or strong.beyond == "easiest"
    return gap._replace(share=0.0, p=1.0) if unknown else gap
