"""Fitting accuracy against the rungs of a ladder, and testing the fit.

One method serves fixed and adaptive runs, since a likelihood does not depend on how the levels were chosen.
A grid of logistic curves over the rungs is weighed by the outcomes. A curve has a slope on each side of its
threshold, because real curves are seldom symmetric, and a share of lapses.
docs/spec/thresholds.md has the method.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product
from operator import mul
from typing import NamedTuple

STEPS, BEYOND = 8, 3  # thresholds that are tried for each rung; rungs that they reach past each end
SLOPES = (0.3, 0.55, 1.0, 1.8, 3.5, 9.0)  # of the log odds, for each rung
LAPSES = (0.01, 0.06, 0.16)
UNEQUAL_SLOPES = 0.25  # the prior weight of a curve, for each step between its two slopes
MISFIT_MARGIN, MISFIT_Z = 0.08, 2.9  # a curve may be this far off at a level; past that, one test in 500


class Fit(NamedTuple):
    """A threshold and its interval in rungs, where the easiest is 0, and the accuracy at each rung."""

    middle: float
    low: float
    high: float
    curve: list[float]


def fit_curve(
    counts: Sequence[Sequence[float]], floor: float, ceiling: float, effect: float = 1.0, drop: float = 0.0
) -> Fit:
    """Returns the fit to `counts`, which are (correct, planned) for each rung.

    `effect` calls are worth one independent call.
    The threshold is halfway between `floor` and `ceiling`, and the curve ends `drop` under the floor.
    """
    rungs = len(counts)
    right, wrong = [c / effect for c, _ in counts], [(planned - c) / effect for c, planned in counts]
    tables, reach = _tables(rungs, floor, ceiling, drop), STEPS * (rungs - 1 + BEYOND)
    steps = range(-STEPS * BEYOND, reach + 1)

    def side(step: int, first: int, last: int, table: tuple[list[float], ...]) -> float:
        """Returns the log likelihood of the rungs from `first` up to `last`, given a threshold at `step`."""
        places = slice(reach + STEPS * first - step, reach + STEPS * last - step, STEPS)
        of_right = sum(map(mul, right[first:last], table[1][places]))
        return of_right + sum(map(mul, wrong[first:last], table[2][places]))

    shapes = list(product(range(len(LAPSES)), range(len(SLOPES)), range(len(SLOPES))))
    priors = [abs(easy - hard) * math.log(UNEQUAL_SLOPES) for _, easy, hard in shapes]
    logs = []
    for step in steps:
        split = min(max(step // STEPS + 1, 0), rungs)
        before = [[side(step, 0, split, table) for table in by_slope] for by_slope in tables]
        after = [[side(step, split, rungs, table) for table in by_slope] for by_slope in tables]
        logs.append(
            [
                before[lapse][easy] + after[lapse][hard] + prior
                for (lapse, easy, hard), prior in zip(shapes, priors)
            ]
        )
    best, step, row = max(zip(map(max, logs), steps, logs))
    sums = list(
        accumulate(sum(math.exp(x - best) for x in row) if max(row) > best - 20 else 0 for row in logs)
    )
    middle, low, high = (steps[bisect_left(sums, share * sums[-1])] / STEPS for share in (0.5, 0.025, 0.975))
    lapse, easy, hard = shapes[row.index(best)]
    distances = (STEPS * rung - step for rung in range(rungs))
    return Fit(middle, low, high, [tables[lapse][hard if d > 0 else easy][0][reach + d] for d in distances])


@lru_cache(maxsize=32)
def _tables(rungs: int, floor: float, ceiling: float, drop: float) -> list[list[tuple[list[float], ...]]]:
    """Returns a table for each lapse and slope.

    A table has the accuracy at each distance past the threshold, its log, and the log of its complement.
    """
    reach, bottom = STEPS * (rungs - 1 + BEYOND), floor - drop
    halfway = 0.5 + drop / (ceiling - bottom) / 2  # as a share of the way from the bottom to the ceiling

    def table(lapse: float, slope: float) -> tuple[list[float], ...]:
        by_distance = (math.exp(-slope * distance / STEPS) for distance in range(-reach, reach + 1))
        shift = max((1 - lapse) / halfway - 1, 0.02)
        rising = ((1 - lapse) * odds / (odds + shift) for odds in by_distance)
        shares = [max(bottom + (ceiling - bottom) * height, 0.01) for height in rising]
        return shares, list(map(math.log, shares)), [math.log(1 - share) for share in shares]

    return [[table(lapse, slope) for slope in SLOPES] for lapse in LAPSES]


def design_effect(counts: dict[tuple[str, int], list[float]], curve: Sequence[float]) -> float:
    """Returns how much more the clusters differ from the curve than independent calls would.

    `counts` are (correct, planned) for each cluster and rung.
    """
    surplus: dict[str, float] = {}
    sizes: dict[str, float] = {}
    for (cluster, rung), (correct, planned) in counts.items():
        surplus[cluster] = surplus.get(cluster, 0.0) + correct - planned * curve[rung]
        sizes[cluster] = sizes.get(cluster, 0) + planned
    expected = sum(planned * curve[rung] * (1 - curve[rung]) for (_, rung), (_, planned) in counts.items())
    typical = sum(size * size for size in sizes.values()) / sum(sizes.values())
    # Few clusters say little of how alike their calls are, so one that is wholly alike is counted with them.
    effect = (len(sizes) * sum(extra * extra for extra in surplus.values()) / expected + typical) / len(sizes)
    return min(max(effect, 1.0), typical)


def allowed_shares(curve: Sequence[float], beyond: str | None, half: float) -> Iterator[tuple[float, float]]:
    """Yields for each rung the range of accuracies that agree with what would be reported."""
    for share in curve:
        if beyond == "easiest":
            yield 0.0, half
        elif beyond == "hardest":
            yield half, 1.0
        else:
            yield share - MISFIT_MARGIN, share + MISFIT_MARGIN


def is_near(counts: Sequence[Sequence[float]], allowed: Iterator[tuple[float, float]], effect: float) -> bool:
    """Tests the deviance from the allowed accuracies, by Wilson and Hilferty's form of chi-squared."""
    deviances = []
    for (correct, planned), (low, high) in zip(counts, allowed):
        if planned and (nearest := min(max(correct / planned, low), high)) != correct / planned:
            cells = (correct, nearest), (planned - correct, 1 - nearest)
            deviances.append(
                2 * sum(n * math.log(n / planned / share) for n, share in cells if n > 1e-9) / effect
            )
    ninth = 2 / (9 * max(len(deviances), 2))
    return bool(sum(deviances) <= max(len(deviances), 2) * (1 - ninth + MISFIT_Z * math.sqrt(ninth)) ** 3)
