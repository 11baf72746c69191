"""Thresholds: the difficulty at which accuracy is halfway between guessing and the best that can be had.

One method serves fixed and adaptive runs, since a likelihood does not depend on how the levels were chosen.
A grid of logistic curves over the rungs is weighed by the outcomes. A curve has a slope on each side of its
threshold, because real curves are seldom symmetric, and a share of lapses.
docs/reference/thresholds.md has the method.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, product
from operator import mul
from statistics import median_low
from typing import TYPE_CHECKING, NamedTuple, Optional

from eyechart.core.records import Source
from eyechart.summary.tally import Tally

if TYPE_CHECKING:
    from eyechart.summary.score import Score

FEWEST_LEVELS, MOST_LEVELS = 3, 20  # more levels than that are put into bins of equal size
STEPS, BEYOND = 8, 3  # thresholds that are tried for each rung; rungs that they reach past each end
SLOPES = (0.3, 0.55, 1.0, 1.8, 3.5, 9.0)  # of the log odds, for each rung
LAPSES = (0.01, 0.06, 0.16)
UNEQUAL_SLOPES = 0.25  # the prior weight of a curve, for each step between its two slopes
LEAST_RANGE = 1 / 8  # between guessing and the accuracy on clean cases, for a threshold to mean anything
MISFIT_MARGIN, MISFIT_Z = 0.08, 2.9  # a curve may be this far off at a level; past that, one test in 500

Ends = tuple[Optional[float], Optional[float]]


class Threshold(NamedTuple):
    model: str
    probe: str  # for a degradation, the source of the clean cases
    source: str
    prompt: str
    difficulty: str
    unit: str
    threshold: float | None  # None if it is off the ladder or could be anywhere, or if the curve does not fit
    interval: Ends | None  # 95%, the smaller number first; an end that is off the ladder is None
    calls: int
    beyond: str | None  # "easiest" or "hardest"
    fits: bool
    levels: list[tuple[float, int, int]]  # from the easiest on, each with its correct and planned calls
    curve: list[float]  # the fitted accuracy at each of the levels
    floor: float
    ceiling: float

    @property
    def quantity(self) -> str:
        """The difficulty's name, less whatever its unit says too."""
        unit = self.unit
        return "" if self.difficulty in unit.split() else self.difficulty.removesuffix(f"_{unit}")

    @property
    def axis(self) -> str:
        """Such as "gap (px)" or "% contrast"."""
        quantity, unit = self.quantity, self.unit
        named = quantity not in ("", "about")  # "about 20 objects" reads well, but not "about (objects)"
        return f"{quantity} ({unit})" if named and unit else unit or quantity

    @property
    def range_text(self) -> str:
        """From the easiest level to the hardest, such as "gap 48 to 0.6 px"."""
        return f"{self.quantity} {self.ladder[0]:g} to {amount(self.ladder[-1], self.unit)}".strip()

    @property
    def ladder(self) -> list[float]:
        """The levels, easiest first."""
        return [level for level, _, _ in self.levels]

    @property
    def criterion(self) -> float:
        """The accuracy that defines the threshold."""
        return (self.floor + self.ceiling) / 2

    def rungs(self, ladder: Sequence[float]) -> tuple[float, float, float] | None:
        """The interval's easier end, the threshold and the harder end, in rungs up `ladder`.

        Whatever is off its own ladder is put at that end. None if no curve fits.
        """
        easiest, hardest = self.levels[0][0], self.levels[-1][0]
        level = {"easiest": easiest, "hardest": hardest}.get(self.beyond or "", self.threshold)
        if level is None:
            return None
        way = 1 if easiest < hardest else -1
        easier, harder = (self.interval or (None, None))[::way]
        if easier is None:
            easier = level if self.beyond else easiest
        if harder is None:
            harder = level if self.beyond else hardest
        rising = [way * each for each in ladder]
        return _place(rising, way * easier), _place(rising, way * level), _place(rising, way * harder)

    @property
    def reach(self) -> float | None:
        """How far up its ladder the threshold is, from 0 to 1."""
        rungs = self.rungs(self.ladder)
        return rungs[1] / max(len(self.levels) - 1, 1) if rungs else None


class Fit(NamedTuple):
    """In rungs, where the easiest is 0."""

    middle: float
    low: float
    high: float
    curve: list[float]


def thresholds(score: Score) -> list[Threshold]:
    """For each model, source and prompt that has a difficulty, three levels of it, and every reply."""
    found = []
    for (model, name, prompt), tally in {**score.groups, **score.copies}.items():
        source = score.study.registration.sources[name]
        of = source.ladder and source.ladder.of
        whole = tally if of else score.groups.get((model, name, prompt), tally)
        tally = _with_a_level(source, whole)
        clean = score.groups.get((model, of, prompt)) if of else None
        ceiling = clean.accuracy if clean else 1.0
        if source.difficulty and whole.complete and ceiling is not None and (rungs := _rungs(source, tally)):
            found.append(_threshold(model, prompt, source, tally, rungs, ceiling))
    return found


def threshold_text(found: Threshold, *, short: bool = False) -> str:
    """`short` is for a table that shows the ladder and its unit beside it."""
    easiest, hardest = found.levels[0][0], found.levels[-1][0]
    if found.ceiling - found.floor < LEAST_RANGE:
        return "fails when clean" if short else "none: it fails the clean cases too"
    if found.interval is None:
        return "no steady fall" if short else "none: accuracy does not fall steadily with difficulty"
    low, high = found.interval
    if found.beyond:
        verb, level = ("fails", easiest) if found.beyond == "easiest" else ("passes", hardest)
        end = f"{verb} the {found.beyond}" + f" level, {amount(level, found.unit)}" * (not short)
        return end if low is None and high is None else f"probably {end}"
    if found.threshold is None:
        return "too few calls" if short else "none: there are too few calls to tell"
    least, most = sorted((easiest, hardest))
    start = f"under {least:g}" if low is None else f"{low:g}"
    stop = f"over {most:g}" if high is None else f"{high:g}"
    return f"{amount(found.threshold, '' if short else found.unit)} ({start} to {stop})"


def amount(level: float, unit: str) -> str:
    unit = unit.removesuffix("s") if level == 1 and " " not in unit and len(unit) > 3 else unit
    return f"{level:g} {unit}".rstrip().replace(" %", "%")


def _with_a_level(source: Source, tally: Tally) -> Tally:
    """Without the cases that have no number as their difficulty, such as a probe's own controls."""
    kept = [each for each in tally if type(source.level(each.call.case)) in (int, float)]
    return Tally(kept, tally.rules, tally.cluster)


def _rungs(source: Source, tally: Tally) -> list[list[float]]:
    """The levels that each rung stands for, from the easiest on. Empty unless there is a curve to fit."""
    levels = [source.level(case) for case in tally.cases]
    if source.adaptive and source.ladder:
        return [[level] for level in source.ladder.levels]
    ordered = sorted(levels, reverse=source.harder == "lower")
    distinct = list(dict.fromkeys(ordered))
    if len(distinct) <= MOST_LEVELS:
        return [[level] for level in distinct] if len(distinct) >= FEWEST_LEVELS else []
    bins: dict[int, list[float]] = {}
    before = 0
    for level, count in Counter(ordered).items():
        bins.setdefault(before * MOST_LEVELS // len(ordered), []).append(level)
        before += count
    return list(bins.values())


def _threshold(
    model: str, prompt: str, source: Source, tally: Tally, rungs: list[list[float]], ceiling: float
) -> Threshold:
    ladder, places = source.ladder, {level: place for place, rung in enumerate(rungs) for level in rung}
    floor = ladder.guess[0] / ladder.guess[1] if ladder else tally.chance or 0.0
    levels = list(map(median_low, rungs))
    by_rung = tally.counts(lambda call: places[source.level(call.case)])
    counts = [by_rung.get(place, [0, 0]) for place in range(len(rungs))]

    top = max(ceiling, floor + LEAST_RANGE)
    fit = fit_curve(counts, floor, top)
    by_cluster = tally.counts(lambda call: (tally.cluster[call.case.id], places[source.level(call.case)]))
    if (effect := _design_effect(by_cluster, fit.curve)) > 1.05:  # less would move no interval
        fit = fit_curve(counts, floor, top, effect)
    beyond = "easiest" if fit.middle < 0 else "hardest" if fit.middle > len(rungs) - 1 else None
    fits = top == ceiling and _fits(counts, _allowed(fit.curve, beyond, (floor + top) / 2), effect)
    # Rounded outwards to half rungs: of a step, the data say only which two rungs it lies between.
    ends = _level_at(levels, math.floor(2 * fit.low) / 2), _level_at(levels, math.ceil(2 * fit.high) / 2)
    if unknown := fit.low < 0 and fit.high > len(rungs) - 1:
        beyond = None
    elif beyond and ends in ((None, levels[0]), (levels[-1], None)):
        ends = None, None
    return Threshold(
        model,
        (ladder and ladder.of) or source.name,
        source.name,
        prompt,
        source.difficulty or "",
        ladder.unit if ladder else "",
        _level_at(levels, fit.middle) if fits and not unknown else None,
        (ends if levels[0] < levels[-1] else (ends[1], ends[0])) if fits else None,
        tally.planned,
        beyond if fits else None,
        fits,
        [(level, correct, planned) for level, (correct, planned) in zip(levels, counts)],
        [round(share, 6) for share in fit.curve],
        floor,
        ceiling,
    )


def fit_curve(counts: Sequence[Sequence[int]], floor: float, ceiling: float, effect: float = 1.0) -> Fit:
    """`counts` are (correct, planned) for each rung. `effect` calls are worth one independent call."""
    rungs = len(counts)
    right, wrong = [c / effect for c, _ in counts], [(planned - c) / effect for c, planned in counts]
    tables, reach = _tables(rungs, floor, ceiling), STEPS * (rungs - 1 + BEYOND)
    steps = range(-STEPS * BEYOND, reach + 1)

    def side(step: int, first: int, last: int, table: tuple[list[float], ...]) -> float:
        """The log likelihood of the rungs from `first` up to `last`, with the threshold at this step."""
        own = slice(reach + STEPS * first - step, reach + STEPS * last - step, STEPS)
        of_right = sum(map(mul, right[first:last], table[1][own]))
        return of_right + sum(map(mul, wrong[first:last], table[2][own]))

    shapes = list(product(range(len(LAPSES)), range(len(SLOPES)), range(len(SLOPES))))
    priors = [abs(easy - hard) * math.log(UNEQUAL_SLOPES) for _, easy, hard in shapes]
    logs = []
    for step in steps:
        split = min(max(step // STEPS + 1, 0), rungs)
        before = [[side(step, 0, split, table) for table in own] for own in tables]
        after = [[side(step, split, rungs, table) for table in own] for own in tables]
        logs.append([before[at][a] + after[at][b] + prior for (at, a, b), prior in zip(shapes, priors)])
    best, step, row = max(zip(map(max, logs), steps, logs))
    sums = list(
        accumulate(sum(math.exp(x - best) for x in row) if max(row) > best - 20 else 0 for row in logs)
    )
    middle, low, high = (steps[bisect_left(sums, share * sums[-1])] / STEPS for share in (0.5, 0.025, 0.975))
    lapse, easy, hard = shapes[row.index(best)]
    distances = (STEPS * rung - step for rung in range(rungs))
    return Fit(middle, low, high, [tables[lapse][hard if d > 0 else easy][0][reach + d] for d in distances])


@lru_cache(maxsize=32)
def _tables(rungs: int, floor: float, ceiling: float) -> list[list[tuple[list[float], ...]]]:
    """By lapse and slope: accuracy by distance past the threshold, its log, and the log of its complement."""
    reach = STEPS * (rungs - 1 + BEYOND)

    def table(lapse: float, slope: float) -> tuple[list[float], ...]:
        odds = (math.exp(-slope * distance / STEPS) for distance in range(-reach, reach + 1))
        rising = ((1 - lapse) * each / (each + 1 - 2 * lapse) for each in odds)
        shares = [max(floor + (ceiling - floor) * each, 0.01) for each in rising]
        return shares, list(map(math.log, shares)), [math.log(1 - share) for share in shares]

    return [[table(lapse, slope) for slope in SLOPES] for lapse in LAPSES]


def _design_effect(counts: dict[tuple[str, int], list[int]], curve: Sequence[float]) -> float:
    """How much more the clusters differ from the curve than independent calls would. By cluster and rung."""
    surplus: dict[str, float] = {}
    sizes: Counter[str] = Counter()
    for (cluster, rung), (correct, planned) in counts.items():
        surplus[cluster] = surplus.get(cluster, 0.0) + correct - planned * curve[rung]
        sizes[cluster] += planned
    expected = sum(planned * curve[rung] * (1 - curve[rung]) for (_, rung), (_, planned) in counts.items())
    typical = sum(size * size for size in sizes.values()) / sum(sizes.values())
    # Few clusters say little of how alike their calls are, so one that is wholly alike is counted with them.
    effect = (len(sizes) * sum(each * each for each in surplus.values()) / expected + typical) / len(sizes)
    return min(max(effect, 1.0), typical)


def _allowed(curve: Sequence[float], beyond: str | None, half: float) -> Iterator[tuple[float, float]]:
    """The accuracies at each rung that agree with what would be reported."""
    for share in curve:
        if beyond == "easiest":
            yield 0.0, half
        elif beyond == "hardest":
            yield half, 1.0
        else:
            yield share - MISFIT_MARGIN, share + MISFIT_MARGIN


def _fits(counts: Sequence[Sequence[int]], allowed: Iterator[tuple[float, float]], effect: float) -> bool:
    """A test of the deviance from the allowed accuracies, by Wilson and Hilferty's form of chi-squared."""
    deviances = []
    for (correct, planned), (low, high) in zip(counts, allowed):
        if planned and (nearest := min(max(correct / planned, low), high)) != correct / planned:
            cells = (correct, nearest), (planned - correct, 1 - nearest)
            deviances.append(2 * sum(n * math.log(n / planned / share) for n, share in cells if n) / effect)
    ninth = 2 / (9 * max(len(deviances), 2))
    return bool(sum(deviances) <= max(len(deviances), 2) * (1 - ninth + MISFIT_Z * math.sqrt(ninth)) ** 3)


def _level_at(levels: Sequence[float], place: float) -> float | None:
    """Between two rungs it goes by equal ratios, as ladders do. None off the ladder."""
    if not 0 <= place <= len(levels) - 1:
        return None
    rung, part = int(place), place % 1
    if not part:
        return levels[rung]
    a, b = levels[rung : rung + 2]
    level = a * (b / a) ** part if min(a, b) > 0 else a + (b - a) * part
    # Two significant digits of the gap between the rungs are all that can be known.
    return float(round(level, 1 - math.floor(math.log10(abs(b - a)))))


def _place(rising: Sequence[float], level: float) -> float:
    """In rungs, by linear interpolation. A level past an end is put at that end."""
    above = bisect_right(rising, level)
    if above in (0, len(rising)):
        return float(max(above - 1, 0))
    low, high = rising[above - 1 : above + 1]
    return above - 1 + (level - low) / (high - low)
