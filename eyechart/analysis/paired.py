"""The difference in accuracy between two sets of calls on the same cases. Each case counts equally."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from eyechart.analysis.inference import mean_interval, sign_test
from eyechart.evidence.calls import Call
from eyechart.scoring.tally import Tally

Cases = dict[Hashable, tuple[str, float]]  # by what pairs them, each case's cluster and accuracy


@dataclass(frozen=True)
class Difference:
    cases: int
    accuracy_a: float
    accuracy_b: float
    difference: float  # A less B
    interval: tuple[float, float]
    p: float
    a_better: int  # cases
    b_better: int


def by_case(tally: Tally, key: Callable[[Call], Hashable]) -> Cases:
    cluster = {key(call): tally.cluster[call.case["id"]] for call in tally.calls}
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
