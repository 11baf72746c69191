"""Tests that allow for clustering, and the correction for making many of them.

A correction over hundreds of tests needs p-values that are right at 0.0001 with forty cases, where a normal
approximation is not. So each test is exact, or a saddlepoint approximation, on effective counts; with a call
a cluster, those are the plain counts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, expit, logit, ndtr, stdtrit

from eyechart.core.records import Call
from eyechart.summary.intervals import effective_size
from eyechart.summary.tally import Tally

Counts = Collection[Sequence[Any]]  # (hits, calls) of each cluster
Cases = dict[Hashable, tuple[str, float]]  # by what pairs them, each case's cluster and accuracy


def above(counts: Counts, null: float) -> float:
    """One-sided binomial test that the share of hits is above `null`, on the effective size."""
    hits, calls = (sum(count[side] for count in counts) for side in (0, 1))
    if not hits or null >= 1:
        return 1.0
    size = effective_size(counts)
    return _upper_tail(size * hits / calls, size, null)


def sign_test(differences: Collection[float]) -> float:
    """Two-sided test that the clusters' differences average 0. On 0 and ±1 it is McNemar's exact test."""
    total = math.fsum(map(abs, differences))
    if total < 1e-9:
        return 1.0
    size = total**2 / math.fsum(difference**2 for difference in differences)
    return min(1.0, 2 * _upper_tail(size * (1 + abs(math.fsum(differences)) / total) / 2, size, 0.5))


def mean_interval(clusters: Collection[Sequence[float]]) -> tuple[float, float]:
    """95% interval of a mean difference in accuracy, from each cluster's (sum of differences, cases).

    A cluster that one side wholly wins is added for each side, as Bonett and Price (2012) do for single
    pairs, so that the interval has width when no call differs.
    """
    sums, sizes = np.array(list(clusters), dtype=float).T
    typical = (sizes @ sizes) / sizes.sum()
    sums, sizes = np.append(sums, [typical, -typical]), np.append(sizes, [typical, typical])
    centre = sums.sum() / sizes.sum()
    freedom = max(1, sizes.sum() ** 2 / (sizes @ sizes) - 1)
    margin = stdtrit(freedom, 0.975) * np.linalg.norm(sums - centre * sizes) / sizes.sum()
    return max(-1.0, float(centre - margin)), min(1.0, float(centre + margin))


@dataclass(frozen=True)
class Difference:
    """In accuracy, between two sets of calls on the same cases. Each case counts equally."""

    cases: int
    accuracy_a: float
    accuracy_b: float
    difference: float  # A less B
    interval: tuple[float, float]
    p: float
    a_better: int  # cases
    b_better: int


def by_case(tally: Tally, key: Callable[[Call], Hashable]) -> Cases:
    cluster = {key(call): tally.cluster[call.case.id] for call, _, _ in tally}
    return {
        case: (cluster[case], correct / planned) for case, (correct, planned) in tally.counts(key).items()
    }


def difference(a: Cases, b: Cases) -> Difference | None:
    """None if they have no case in common."""
    shared = [(*a[case], b[case][1]) for case in a if case in b]
    if not shared:
        return None
    clusters: dict[str, list[float]] = {}
    for cluster, first, second in shared:
        total = clusters.setdefault(cluster, [0.0, 0])
        total[0] += first - second
        total[1] += 1
    accuracy_a = math.fsum(first for _, first, _ in shared) / len(shared)
    accuracy_b = math.fsum(second for _, _, second in shared) / len(shared)
    return Difference(
        len(shared),
        accuracy_a,
        accuracy_b,
        accuracy_a - accuracy_b,
        mean_interval(clusters.values()),
        sign_test([total for total, _ in clusters.values()]),
        sum(first > second for _, first, second in shared),
        sum(first < second for _, first, second in shared),
    )


class Trend(NamedTuple):
    p: float  # two-sided
    rising: bool


class Cells:
    """(hits, calls) for each (cluster, stratum, level), where a level is a whole number."""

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
        """The score test of hits against each cell's score, within strata (Mantel, 1963)."""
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

    def _stratum_mean(self, totals: Any) -> Any:
        return (np.bincount(self.stratum, totals) / np.bincount(self.stratum, self.calls))[self.stratum]


def holm(ps: Sequence[float], weights: Sequence[float] | None = None) -> list[float]:
    """Holm's adjusted p-values, in the weighted form of his 1979 paper, which statsmodels lacks."""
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
    """The chance that the sum of score × (hit - share) reaches `excess`, by Barndorff-Nielsen's formula."""
    from scipy.optimize import brentq  # slow to import, and `compare` does without it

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
