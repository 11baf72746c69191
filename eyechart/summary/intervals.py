"""95% intervals that allow for repeats of one image and halves of one pair being alike."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

from eyechart.core.records import Case
from eyechart.core.schedules import Plan

Z = 1.959964  # of a two-sided 95% interval
Z_POWER = 0.841621  # of 80% power


def clusters(cases: Iterable[Case]) -> dict[str, str]:
    """Returns, for each case id, one id for all the cases tied to it by their images, pair or cluster.

    A derived case follows its source alone, since one grey image would otherwise tie all the controls.
    """
    parent: dict[str, str] = {}
    first: dict[object, str] = {}

    def root(case_id: str) -> str:
        while parent[case_id] != case_id:
            parent[case_id] = parent[parent[case_id]]
            case_id = parent[case_id]
        return case_id

    for case in cases:
        parent[case.id] = case.id
        if case.derived and case.derived.of in parent:
            tied = [case.derived.of]
        else:
            ties = (frozenset(image.name for image in case.images), pair_of(case), case.cluster)
            tied = [first.setdefault(tie, case.id) for tie in ties if tie]
        for other in tied:
            parent[root(case.id)] = root(other)
    return {case_id: root(case_id) for case_id in parent}


def pair_of(case: Case) -> tuple[str, str] | None:
    return None if case.pair is None else (case.source, case.pair)


def effective_size(counts: Collection[Sequence[float]]) -> float:
    """Returns how many independent calls these clusters, each (correct, planned), are worth.

    It is the calls over Kish's design effect, as in Korn and Graubard (1998). Unlike there, the effect is
    estimated with one wholly right and one wholly wrong cluster added: near 0% or 100% the data cannot show
    how alike a cluster's calls are, and this errs towards alike.
    """
    calls = sum(planned for _, planned in counts)
    typical = sum(planned * planned for _, planned in counts) / calls
    padded = [*counts, (0, typical), (typical, typical)]
    total = calls + 2 * typical
    share = (sum(correct for correct, _ in counts) + typical) / total
    spread = math.fsum((correct - share * planned) ** 2 for correct, planned in padded)
    effect = spread / (total * share * (1 - share))
    return calls / min(max(effect, 1.0), typical)


def interval(counts: Collection[Sequence[float]]) -> tuple[float, float]:
    """Returns Wilson's interval with continuity correction (Newcombe 1998, method 4), on the effective size.

    Without the correction it covers only 86% near 0% at n = 30.
    """
    size = effective_size(counts)
    share = sum(correct for correct, _ in counts) / sum(planned for _, planned in counts)
    return round(_lower_limit(share, size), 6), round(1 - _lower_limit(1 - share, size), 6)


def _lower_limit(share: float, size: float) -> float:
    share -= 0.5 / size
    if share <= 0:
        return 0.0
    margin = Z * math.sqrt(share * (1 - share) / size + Z * Z / (4 * size * size))
    return (share + Z * Z / (2 * size) - margin) / (1 + Z * Z / size)


def smallest_differences(plan: Plan) -> Iterator[tuple[str, int, float]]:
    """Yields each source with a fixed design, its number of original cases, and its `smallest_difference`."""
    registration, by_source = plan.schedule.registration, dict[str, list[Case]]()
    for case in map(registration.cases.__getitem__, plan.schedule.cases):
        if not (case.derived or registration.sources[case.source].adaptive):
            by_source.setdefault(case.source, []).append(case)
    return ((source, len(cases), smallest_difference(cases)) for source, cases in by_source.items())


def smallest_difference(cases: Iterable[Case]) -> float:
    """Returns the difference in accuracy between two arms on these cases that is found four times in five.

    This is the worst case: accuracy near 50%, repeats that add nothing, and arms that err independently.
    """
    return min(1.0, (Z + Z_POWER) * math.sqrt(0.5 / len(set(clusters(cases).values()))))
