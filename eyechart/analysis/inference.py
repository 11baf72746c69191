"""Holds the tests that allow for clustering, and the correction for making many of them.

A correction over hundreds of tests needs p-values that are right at 0.0001 with forty cases, where a normal
approximation is not. So each test is exact, or a saddlepoint approximation, on effective counts; with a call
a cluster, those are the plain counts.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import betainc, betaincinv, expit, logit, ndtr

from eyechart.analysis.results import ALPHA, UNKNOWN, Curve
from eyechart.core.records import Call, Scored
from eyechart.summary.intervals import effective_size
from eyechart.summary.measure import class_weights
from eyechart.summary.reach import threshold_lead
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import joint_ladder, ladder_identity
from eyechart.summary.wording import could_reverse

Counts = Collection[Sequence[Any]]  # (hits, calls) of each cluster
_Unread = Mapping[str | None, float]  # the share of calls with each unreadable reply; None stands for cut off
Cases = dict[Hashable, tuple[str, float, _Unread]]  # by what pairs them, each case's cluster and accuracy
_QUANTILES = (np.arange(250) + 0.5) / 250


def above(counts: Counts, null: float) -> float:
    """Returns the one-sided binomial p that the share of hits is above `null`, on the effective size."""
    hits, calls = (sum(count[side] for count in counts) for side in (0, 1))
    if not hits or null >= 1:
        return 1.0
    size = effective_size(counts)
    return _upper_tail(size * hits / calls, size, null)


def sign_test(differences: Collection[float]) -> float:
    """Returns the two-sided p that clusters' differences average 0. On 0 and ±1 it is McNemar's exact p."""
    wins, losses = _wins_and_losses(differences)
    return min(1.0, 2 * _upper_tail(max(wins, losses), wins + losses, 0.5)) if wins + losses else 1.0


def mean_interval(clusters: Collection[Sequence[float]]) -> tuple[float, float]:
    """Returns the 95% interval of a mean difference, from each cluster's (sum of differences, cases).

    The difference is the share that differs times (2 × the share of that which is won - 1). Their exact
    intervals are melded as by Fay and Lumbard (2021), here on effective counts. So it leaves out 0 exactly
    when `sign_test` gives less than 0.05.
    """
    sums, sizes = np.array(list(clusters), dtype=float).T
    size = sizes.sum() ** 2 / (sizes @ sizes)
    differing = size * np.abs(sums).sum() / sizes.sum()
    same = size - differing
    fewest = betaincinv(differing, same + 1, _QUANTILES) if differing > 1e-9 else np.zeros(1)
    most = betaincinv(differing + 1, same, _QUANTILES) if same > 1e-9 else np.ones(1)

    def lower_limit(wins: float, losses: float) -> float:
        def tail(limit: float) -> float:
            share = np.maximum(fewest if limit > 0 else most, 1e-300)
            return float(betainc(wins, losses + 1, np.clip((1 + limit / share) / 2, 0, 1)).mean()) - ALPHA / 2

        if not wins:
            return -float(betaincinv(differing + 1, same, 1 - ALPHA / 2)) if same > 1e-9 else -1.0
        return float(brentq(tail, *((0, 1) if tail(0) < 0 else (-1, 0)), xtol=1e-7))

    wins, losses = _wins_and_losses(sums.tolist())
    return lower_limit(wins, losses), -lower_limit(losses, wins)


def _wins_and_losses(differences: Collection[float]) -> tuple[float, float]:
    """Returns how many independent, whole wins and losses these differences are worth."""
    won, lost = (math.fsum(max(0.0, side * gap) for gap in differences) for side in (1, -1))
    if won + lost < 1e-9:
        return 0.0, 0.0
    worth = (won + lost) / math.fsum(gap**2 for gap in differences)
    return round(won * worth, 9), round(lost * worth, 9)


@dataclass(frozen=True)
class Difference:
    """Holds the difference in accuracy between two sets of calls on the same cases, which count equally."""

    cases: int
    accuracy_a: float
    accuracy_b: float
    a_better: int  # cases
    b_better: int
    unread: float  # the weaker side's share of unreadable or cut-off replies, less those that both gave
    clusters: tuple[tuple[float, float], ...]  # each (sum of differences, cases)
    balanced: bool = False  # whether each class counts equally instead

    @property
    def difference(self) -> float:
        """Returns A's accuracy less B's."""
        return self.accuracy_a - self.accuracy_b

    @cached_property
    def interval(self) -> tuple[float, float]:
        return mean_interval(self.clusters)

    @cached_property
    def p(self) -> float:
        return sign_test([total for total, _ in self.clusters])

    @property
    def reversible(self) -> bool:
        """Returns whether the weaker side would have caught up, had its unread replies all been right."""
        return bool(could_reverse(abs(self.difference), self.unread, ""))


def by_case(tally: Tally, key: Callable[[Call], Hashable]) -> Cases:
    cases: dict[Hashable, list[Scored]] = {}
    for scored in tally:
        cases.setdefault(key(scored.call), []).append(scored)

    def facts(calls: Sequence[Scored]) -> tuple[str, float, _Unread]:
        unread: dict[str | None, float] = defaultdict(float)
        for call, outcome, _ in calls:
            if outcome in UNKNOWN:
                unread[call.reply if outcome == "unreadable" else None] += 1 / len(calls)
        correct = sum(scored.outcome == "correct" for scored in calls)
        return tally.cluster[calls[0].call.case.id], correct / len(calls), unread

    return {case: facts(calls) for case, calls in cases.items()}


def _unread(weaker: _Unread, stronger: _Unread) -> float:
    """Returns the share unread, less the unreadable replies that both gave: reading those helps both."""
    return sum(
        share if reply is None else max(0.0, share - stronger.get(reply, 0.0))
        for reply, share in weaker.items()
    )


def balanced_difference(
    score: Score, a: Tally, b: Tally, key: Callable[[Call], Hashable]
) -> Difference | None:
    """Returns the difference in the accuracy that `score`, the study of `a`, is measured by."""
    first, second = by_case(a, key), by_case(b, key)
    if not score.dominated:
        return difference(first, second)
    shared = a.only(lambda call: key(call) in second)
    weights = class_weights(score.dominated, shared.cases)
    return difference(first, second, {key(call): weights[call.case.id] for call, _, _ in shared if weights})


def difference(a: Cases, b: Cases, weights: Mapping[Hashable, float] | None = None) -> Difference | None:
    """Returns None if they share no case. Cases that either side puts in one cluster are one cluster."""
    shared = [(*a[case], *b[case]) for case in a if case in b]
    if not shared:
        return None
    clusters_a, right_a, unread_a, clusters_b, right_b, unread_b = zip(*shared)
    count, gaps = len(shared), np.subtract(right_a, right_b)
    weight = np.array([weights[case] for case in a if case in b]) if weights else np.ones(count)
    weight, total = weight / weight.max(), weight.sum() / weight.max()
    weaker, stronger = (unread_b, unread_a) if gaps @ weight > 0 else (unread_a, unread_b)
    in_a, in_b = _numbered(clusters_a), count + _numbered(clusters_b)
    ties = coo_array((np.ones(count), (in_a, in_b)), (2 * count, 2 * count))
    cluster = _numbered(connected_components(ties, directed=False)[1][in_a].tolist())
    return Difference(
        count,
        float(math.fsum(weight * right_a) / total),
        float(math.fsum(weight * right_b) / total),
        int((gaps > 0).sum()),
        int((gaps < 0).sum()),
        float(math.fsum(weight * list(map(_unread, weaker, stronger))) / total),
        tuple(zip(np.bincount(cluster, gaps * weight).tolist(), np.bincount(cluster, weight).tolist())),
        bool(weights),
    )


class ThresholdDifference(NamedTuple):
    share: float  # of the ladder, by which A's threshold is harder than B's
    p: float
    warning: str  # a clause, if unread replies could reverse it


def threshold_difference(a: Curve, b: Curve) -> ThresholdDifference | None:
    """Returns None if either has no threshold, or if their ladders are not alike."""
    gap = threshold_lead(a.fit, b.fit) if ladder_identity(a.source) == ladder_identity(b.source) else None
    if not (gap and gap.share):
        return gap and ThresholdDifference(0.0, 1.0, "")
    ladder, (stronger, weaker) = joint_ladder([a.fit, b.fit]), (a, b) if gap.share > 0 else (b, a)
    strong, weak = ((curve.fit.rungs(ladder) or (0, 0, 0))[1] for curve in (stronger, weaker))
    between = ladder[math.ceil(weak) : max(math.ceil(weak), math.floor(strong)) + 1]
    outcomes = Counter(scored.outcome for level in between for scored in weaker.levels.get(level, ()))
    unread, warning = sum(outcomes[outcome] for outcome in UNKNOWN), ""
    if outcomes:
        short = weaker.fit.criterion - outcomes["correct"] / outcomes.total()
        warning = could_reverse(short, unread / outcomes.total(), "the weaker one's at the levels in between")
    return ThresholdDifference(gap.share, gap.p, warning)


class Trend(NamedTuple):
    p: float  # two-sided
    rising: bool


class StratifiedCounts:
    """Holds (hits, calls) for each (cluster, stratum, level), where a level is a whole number."""

    def __init__(self, counts: Mapping[Any, Sequence[int]]) -> None:
        clusters, strata, levels = zip(*counts)
        self.cluster, self.stratum, self.level = _numbered(clusters), _numbered(strata), np.array(levels)
        self.hits, self.calls = np.array(list(counts.values()), dtype=float).T
        self.share = self._stratum_mean(self.hits)
        spread = np.bincount(
            [stratum for _, stratum in set(zip(self.cluster.tolist(), self.stratum.tolist()))]
        )
        # A stratum's share is estimated from its own clusters, which hides part of their variance.
        self.inflation = (spread / np.maximum(spread - 1, 0.5))[self.stratum]

    def trend(self, scores: Any) -> Trend:
        """Makes the score test of hits against each cell's score, within strata (Mantel, 1963)."""
        centred = scores - self._stratum_mean(scores * self.calls)
        share, hits, calls = self.share, self.hits, self.calls
        variances = centred**2 * calls * share * (1 - share)
        if variances.sum() < 1e-9:
            return Trend(1.0, False)
        parts = np.bincount(self.cluster, centred * (hits - calls * share))
        apart = centred**2 @ (hits * (1 - share) ** 2 + (calls - hits) * share**2)
        effect = max(1.0, parts @ parts / apart) * (variances @ self.inflation) / variances.sum()
        excess = max(0.0, abs(parts.sum()) / effect - 0.5)
        z = excess / math.sqrt(variances.sum() / effect)
        if z < 1.5:  # near the middle the normal curve is close enough, and the saddlepoint unstable
            return Trend(float(2 * ndtr(-z)), bool(parts.sum() > 0))
        used = variances > 1e-12
        tails = (
            _saddlepoint(side * centred[used], share[used], calls[used] / effect, excess) for side in (1, -1)
        )
        return Trend(min(1.0, sum(tails)), bool(parts.sum() > 0))

    def gap(self, chosen: Any) -> float:
        """Returns the share of hits in the `chosen` cells less that in the others, within strata."""
        weight = (chosen - self._stratum_mean(chosen * self.calls)) @ (chosen * self.calls)
        return float(chosen @ (self.hits - self.calls * self.share) / weight) if weight > 1e-9 else 0.0

    def _stratum_mean(self, totals: Any) -> Any:
        return (np.bincount(self.stratum, totals) / np.bincount(self.stratum, self.calls))[self.stratum]


def holm(ps: Sequence[float], weights: Sequence[float] | None = None) -> list[float]:
    """Returns Holm's adjusted p-values, in the weighted form of his 1979 paper, which statsmodels lacks."""
    weights = weights or [1.0] * len(ps)
    adjusted = [1.0] * len(ps)
    left, highest = math.fsum(weights), 0.0
    for place in sorted(range(len(ps)), key=lambda place: ps[place] / weights[place]):
        highest = adjusted[place] = min(1.0, max(highest, ps[place], ps[place] * left / weights[place]))
        left -= weights[place]
    return adjusted


def _upper_tail(hits: float, size: float, null: float) -> float:
    return float(betainc(hits, size - hits + 1, null))


def _saddlepoint(scores: Any, share: Any, calls: Any, excess: float) -> float:
    """Returns the chance that the sum of score × (hit - share) reaches `excess`, by Barndorff-Nielsen."""
    odds, weights = logit(share), calls * scores

    def gap(tilt: float) -> float:
        return float(weights @ (expit(odds + tilt * scores) - share)) - excess

    if gap(1e4) <= 0:  # it is more than the calls can give
        return 0.0
    tilt = brentq(gap, 0, 1e4, xtol=1e-12)
    tilted = expit(odds + tilt * scores)
    cumulant = calls @ (np.logaddexp(0, odds + tilt * scores) + np.log1p(-share) - tilt * scores * share)
    root = math.sqrt(2 * (tilt * excess - cumulant))
    scale = tilt * math.sqrt((weights * scores) @ (tilted * (1 - tilted)))
    # Chernoff's bound holds where the formula does not, at the very end of the range.
    bound = math.exp(-(root**2) / 2)
    return min(bound, float(ndtr(-root - math.log(scale / root) / root))) if scale else bound


def _numbered(labels: Sequence[Hashable]) -> Any:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])
