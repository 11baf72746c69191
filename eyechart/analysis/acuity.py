"""Acuity: a psychometric curve through accuracy against difficulty, and where it crosses the criterion.

The interval is a profile likelihood one, which unlike a standard error still exists when every call on one
side of a level is right and every call on the other wrong. Levels count by their effective size.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from eyechart.analysis.calls import Calls, band_starts, is_number
from eyechart.analysis.results import Acuity, Curve
from eyechart.summary.intervals import effective_size

RELIABLE = 0.9
MOST_LEVELS = 64
# Half the 96.5% point of chi-square: the 95% point covers too little at three calls a level.
DROP = 2.22
STEEPNESS_COST = 0.002  # added to the misfit for each unit of slope; it only breaks ties
BANDS = 20  # for more than MOST_LEVELS levels

# The fit's own scale runs from 0 at the easiest level tried to 1 at the hardest.
_THRESHOLDS = np.concatenate(
    [[-4, -2, -1, -0.5, -0.2, -0.1], np.linspace(0, 1, 201), [1.1, 1.2, 1.5, 2, 3, 5]]
)
_SLOPES = np.geomspace(0.5, 500, 22)
_LAPSES = np.array([0, 0.03, 0.08, 0.16, 0.3])  # as shares of the way from 100% down to chance


class Fit(NamedTuple):
    curve: Curve
    threshold: float | None
    interval: tuple[float | None, float | None]


def acuity(calls: Calls, factor: str, harder: str) -> Acuity | None:
    levels = _levels(calls, factor)
    if not levels:
        return None
    floor = calls.chance or 0.0
    found = Acuity(factor, harder, levels, (1 + floor) / 2)
    if not calls.complete:
        return replace(found, reason="some calls have no reply")
    if len(levels) < 2:
        return replace(found, reason="only one level was tried")
    easiest_first = sorted(levels, reverse=harder == "lower")
    parts = [levels[level] for level in easiest_first]
    reliable = list(takewhile(lambda part: part.correct >= RELIABLE * part.planned, parts))
    found = replace(found, reliable_to=easiest_first[len(reliable) - 1] if reliable else None)
    shares = [part.correct / part.planned for part in parts]
    sizes = [effective_size(part.counts(lambda call: calls.cluster[call.case.id]).values()) for part in parts]
    curve, threshold, interval = fit(easiest_first, shares, sizes, floor)
    if threshold is None or interval == (None, None) or not min(shares) < found.criterion <= max(shares):
        reason, beyond = _no_threshold(shares, found.criterion, curve(easiest_first[0]))
        return replace(found, curve=curve, reason=reason, beyond=beyond)
    return replace(found, curve=curve, threshold=threshold, interval=interval)


def fit(levels: Sequence[float], shares: Sequence[float], sizes: Sequence[float], floor: float) -> Fit:
    """`levels` go from the easiest to the hardest. A threshold or an end past them is None."""
    log_scale = min(levels) > 0 and _widest_gap(np.log(levels)) < _widest_gap(np.array(levels))
    scaled = np.log(levels) if log_scale else np.array(levels, dtype=float)
    start, span = float(scaled[0]), float(scaled[-1] - scaled[0])
    places = (scaled - start) / span
    right = np.multiply(shares, sizes)
    wrong = np.subtract(sizes, right)

    def level_at(place: float) -> float:
        return math.exp(start + place * span) if log_scale else start + place * span

    def misfit(threshold: Any, slope: Any, lapse: Any) -> Any:
        """Minus the log likelihood. The last term of the logit keeps the curve halfway at `threshold`."""
        fitted = (1 - lapse) * expit(slope * (threshold - places) - np.log1p(-2 * lapse))
        fitted = np.clip(floor + (1 - floor) * fitted, 1e-9, 1 - 1e-9)
        return -(np.log(fitted) @ right + np.log1p(-fitted) @ wrong)

    def penalised(point: Any) -> float:
        """Of curves that fit equally well, the gentlest: under separation it crosses between levels."""
        return float(misfit(point[0], math.exp(point[1]), point[2]) + STEEPNESS_COST * math.exp(point[1]))

    grid = misfit(_THRESHOLDS[:, None, None, None], _SLOPES[:, None, None], _LAPSES[:, None])
    at = np.unravel_index(np.argmin(grid + STEEPNESS_COST * _SLOPES[:, None]), grid.shape)
    bounds = [(axis[0], axis[-1]) for axis in (_THRESHOLDS, np.log(_SLOPES), _LAPSES)]
    first = [_THRESHOLDS[at[0]], math.log(_SLOPES[at[1]]), _LAPSES[at[2]]]
    # L-BFGS-B finds the same point, and spends several times as long waking BLAS's threads.
    place, log_slope, lapse = map(float, minimize(penalised, first, bounds=bounds, method="SLSQP").x)
    slope = math.exp(log_slope)
    midpoint = level_at(place - math.log1p(-2 * lapse) / slope)
    curve = Curve(floor, 1 - lapse * (1 - floor), midpoint, -slope / span, bool(log_scale))

    likely = np.flatnonzero(grid.min(axis=(1, 2)) <= grid.min() + DROP)
    # Each end is the first place on the grid that is ruled out, so a coarse grid can only widen the interval.
    outer = _THRESHOLDS[[max(likely[0] - 1, 0), min(likely[-1] + 1, len(_THRESHOLDS) - 1)]]
    threshold, *ends = (level_at(end) if 0 <= end <= 1 else None for end in (place, *map(float, outer)))
    return Fit(curve, threshold, (ends[0], ends[1]) if span > 0 else (ends[1], ends[0]))


def _levels(calls: Calls, factor: str) -> dict[float, Calls]:
    values: dict[str, Any] = {case.id: case.factors.get(factor) for case in calls.cases}
    values = {case_id: value for case_id, value in values.items() if is_number(value)}
    if len(set(values.values())) > MOST_LEVELS:
        starts = band_starts(list(values.values()), BANDS)
        bands: dict[int, list[float]] = {}
        for value in sorted(values.values()):
            bands.setdefault(bisect_right(starts, value), []).append(value)
        middles = {place: band[len(band) // 2] for place, band in bands.items()}
        values = {case_id: middles[bisect_right(starts, value)] for case_id, value in values.items()}
    parts = calls.split(calls.per_row(values))
    return {level: parts[level] for level in sorted(parts)}


def _widest_gap(places: Any) -> float:
    return float(np.abs(np.diff(places)).max() / np.ptp(places))


def _no_threshold(shares: Sequence[float], criterion: float, fitted_easiest: float) -> tuple[str, str | None]:
    """Why there is none, and which end of the levels it lies beyond, if either."""
    if min(shares) >= criterion:
        return f"accuracy is {criterion:.0%} or more at every level", "hardest"
    if max(shares) < criterion:
        return f"accuracy is under {criterion:.0%} at every level", "easiest"
    if max(fitted_easiest, shares[0]) < criterion:
        return f"accuracy is under {criterion:.0%} even at the easiest level", "easiest"
    return f"accuracy does not clearly cross {criterion:.0%}", None
