"""Whether some calls have an accuracy, which one, and what a model that sees nothing would score.

`measure` decides this for every output and every gate.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from eyechart.core.records import EMPTY, Case
from eyechart.summary.classes import Classes
from eyechart.summary.intervals import interval
from eyechart.summary.tally import Tally

if TYPE_CHECKING:
    from eyechart.summary.score import Score

State = Literal["measured", "incomplete", "adaptive"]
Basis = Literal["pooled", "equal_weights", "balanced"]


class Measure(NamedTuple):
    state: State
    planned: int
    correct: int
    outcomes: dict[str, int]
    estimate: float | None  # None unless the state is "measured"
    low: float | None  # the ends of its 95% interval; while it is incomplete, those of the accuracy
    high: float | None  # that is still possible
    baseline: float | None = None  # the estimate of a model that sees nothing, if that is known
    basis: Basis = "pooled"  # what counts equally in the estimate: each call, each case or each class

    @property
    def ends(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    @property
    def beats_baseline(self) -> bool:
        """Returns whether the whole interval is above the baseline."""
        return self.estimate is not None and (self.baseline is None or (self.low or 0) > self.baseline)


def measure(score: Score, tally: Tally) -> Measure:
    """Returns the figure of some of a study's calls.

    Levels that were chosen adaptively give no accuracy. Where one answer dominates a source, its classes
    count equally. Otherwise its cases do, since unequal trials can lift a pooled accuracy by themselves.
    """
    if any(case.source in score.adaptive for case in tally.cases):
        return Measure("adaptive", tally.planned, tally.correct, tally.outcomes, None, None, None)
    return weighted(tally, score.dominated)._replace(baseline=baseline(score, tally.cases))


def pooled(tally: Tally) -> Measure:
    """Returns the measure with each call counting equally, for a figure that stands beside its counts."""
    low, high = tally.interval or tally.accuracy_range
    state: State = "measured" if tally.complete else "incomplete"
    return Measure(state, tally.planned, tally.correct, tally.outcomes, tally.accuracy, low, high)


def weighted(tally: Tally, classes: Mapping[str, Classes] = EMPTY) -> Measure:
    """Returns the measure with each case counting equally, or each class in the sources among `classes`."""
    weights, plain = class_weights(classes, tally.cases), pooled(tally)
    if not tally.complete or not (weights or tally.equal_weight_accuracy is not None):
        return plain
    if not weights:
        low, high = interval(cluster_counts(tally))
        return plain._replace(estimate=tally.equal_weight_accuracy, low=low, high=high, basis="equal_weights")
    # The classes' intervals are combined by recovering the variance on each side (Zou and Donner, 2008).
    strata = _strata(classes, tally.cases)
    shares, below, above = [], [], []
    for part in tally.by(lambda call: strata[call.case.id]).values():
        weight = math.fsum(weights[case.id] for case in part.cases) / len(tally.cases)
        counts = cluster_counts(part)
        share = math.fsum(right for right, _ in counts) / math.fsum(size for _, size in counts)
        low, high = interval(counts)
        shares.append(weight * share)
        below.append(weight * (share - low))
        above.append(weight * (high - share))
    estimate = round(math.fsum(shares), 12)
    low, high = round(estimate - math.hypot(*below), 6), round(estimate + math.hypot(*above), 6)
    return plain._replace(estimate=estimate, low=low, high=high, basis="balanced")


def class_weights(classes: Mapping[str, Classes], cases: Sequence[Case]) -> dict[str, float]:
    """Returns, by case id, weights that average 1 and make the classes of each source count equally.

    It is empty if no source among `classes` has two classes in these cases.
    """
    if not any(case.source in classes for case in cases):
        return {}
    strata = _strata(classes, cases)
    sizes, of_source = Counter(strata.values()), Counter(case.source for case in cases)
    present = Counter(source for source, _ in sizes)
    if max(present.values()) < 2:
        return {}
    return {id_: of_source[key[0]] / present[key[0]] / sizes[key] for id_, key in strata.items()}


def cluster_counts(tally: Tally, weights: Mapping[str, float] = EMPTY) -> list[list[float]]:
    """Returns each cluster's (correct, planned), with each case counting equally, or by its weight."""
    fewest, heaviest = min(scored.call.arm.reps for scored in tally), max(weights.values(), default=1)
    counts: dict[str, list[float]] = {}
    for call, outcome, _ in tally:
        weight = fewest / call.arm.reps * weights.get(call.case.id, 1) / heaviest
        count = counts.setdefault(tally.cluster[call.case.id], [0, 0])
        count[0] += (outcome == "correct") * weight
        count[1] += weight
    return list(counts.values())


def _strata(classes: Mapping[str, Classes], cases: Iterable[Case]) -> dict[str, tuple[str, Hashable]]:
    return {
        case.id: (case.source, classes[case.source].stratum(case) if case.source in classes else None)
        for case in cases
    }


def baseline(score: Score, cases: Sequence[Case]) -> float | None:
    """Returns what a model that sees nothing can score on these cases, or None if none is known to score.

    Replies that have nothing to do with the truth have a balanced accuracy of one in so many classes, or less
    if they must get other fields right too.
    """
    by_source: dict[str, list[Case]] = {}
    for case in cases:
        by_source.setdefault(case.source, []).append(case)
    total = 0.0
    for source_cases in by_source.values():
        classes = len(set(_strata(score.dominated, source_cases).values()))
        total += len(source_cases) * min(score.blind_accuracy(source_cases), 1 / classes)
    return round(total / len(cases), 12) or None
