"""Thresholds: the difficulty at which accuracy is halfway between guessing and the best that can be had."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from statistics import fmean, median_low
from typing import TYPE_CHECKING, Literal, NamedTuple, Optional

from eyechart.core.files import Json, digest
from eyechart.core.records import ENCODER, Case, Registration, Source
from eyechart.summary.curve import allowed_shares, design_effect, fit_curve, is_near
from eyechart.summary.following import (
    more_than,
    mostly_unanswered,
    practice_of,
    surely_followed,
    why_not_followed,
)
from eyechart.summary.measure import Basis, class_weights, measure, weighted
from eyechart.summary.tally import Tally
from eyechart.text import TABLE_NAME, source_text

if TYPE_CHECKING:
    from eyechart.summary.score import Score

FEWEST_LEVELS, MOST_LEVELS = 3, 20  # more levels than that are put into bins of equal size
FEWEST_CALLS = 16  # that can give a threshold
LEAST_RANGE = 1 / 8  # between guessing and the accuracy on clean cases, for a threshold to mean anything
TOO_FEW, FAILS_CLEAN = "there are too few calls to tell", "it fails the clean cases too"
UNSTEADY = "accuracy does not fall steadily with difficulty"
NO_ROOM = "a model that sees nothing can score almost as well as one that sees"
UNANSWERED = "most of its misses were refused, cut off or empty, so they say nothing of its sight"
NO_READOUT = "the readout finds nothing, which proves nothing about the encoder"
_BRIEFLY = {
    NO_READOUT: "nothing found",
    TOO_FEW: "too few calls",
    UNANSWERED: "refused, cut off or empty",
    FAILS_CLEAN: "fails when clean",
    UNSTEADY: "no steady fall",
    NO_ROOM: "guessing scores as well",
}

Ends = tuple[Optional[float], Optional[float]]
Verdict = Literal["threshold", "passes_hardest", "fails_easiest", "not_followed", "no_fit", "incomplete"]


class Threshold(NamedTuple):
    model: str
    probe: str  # for a degradation, the source of the clean cases
    source: str
    prompt: str
    difficulty: str
    unit: str
    threshold: float | None  # None unless the verdict is "threshold"
    interval: Ends | None  # 95%, the smaller number first; an end that is off the ladder is None
    calls: int  # on the ladder, without those of the practice
    beyond: str | None  # "easiest" or "hardest"
    fits: bool
    levels: list[tuple[float, int, int]]  # from the easiest on, each with its correct and planned calls
    curve: list[float]  # the fitted accuracy at each of the levels
    floor: float
    ceiling: float
    verdict: Verdict
    reason: str | None  # for the verdicts not_followed, no_fit and incomplete
    practice: list[Json]  # for each wording: {wording, correct, calls, followed}
    version: int | None  # of the built-in probe, if the ladder is that probe's own
    custom: bool  # whether it is a user's own probe or table, or a built-in probe with options
    answer: str = "said"  # where the model's answer is taken from
    basis: Basis = "pooled"  # "balanced" if the curve, its floor and its ceiling are of balanced accuracy

    @property
    def quantity(self) -> str:
        """Returns the difficulty's name, less whatever its unit says too."""
        unit = self.unit
        return "" if self.difficulty in unit.split() else self.difficulty.removesuffix(f"_{unit}")

    @property
    def axis(self) -> str:
        """Returns the label of an axis, such as "gap (px)" or "% contrast"."""
        quantity, unit = self.quantity, self.unit
        named = quantity not in ("", "about")  # "about 20 objects" reads well, but not "about (objects)"
        return f"{quantity} ({unit})" if named and unit else unit or quantity

    @property
    def range_text(self) -> str:
        """Returns the ladder's span from its easiest level to its hardest, such as "gap 48 to 0.6 px"."""
        return f"{self.quantity} {self.ladder[0]:g} to {amount(self.ladder[-1], self.unit)}".strip()

    @property
    def ladder(self) -> list[float]:
        """Returns the levels, easiest first."""
        return [level for level, _, _ in self.levels]

    @property
    def criterion(self) -> float:
        """Returns the accuracy that defines the threshold."""
        return (self.floor + self.ceiling) / 2

    def rungs(self, ladder: Sequence[float]) -> tuple[float, float, float] | None:
        """Returns the interval's easier end, the threshold and the harder end, in rungs up `ladder`.

        Whatever is off its own ladder is put at that end. It returns None if nothing was measured.
        """
        easiest, hardest = self.levels[0][0], self.levels[-1][0]
        level = {"easiest": easiest, "hardest": hardest}.get(self.beyond or "", self.threshold)
        if level is None or self.verdict == "not_followed":
            return None
        way = 1 if easiest < hardest else -1
        easier, harder = (self.interval or (None, None))[::way]
        if easier is None:
            easier = level if self.beyond else easiest
        if harder is None:
            harder = level if self.beyond else hardest
        rising = [way * rung for rung in ladder]
        return _place(rising, way * easier), _place(rising, way * level), _place(rising, way * harder)

    @property
    def reach(self) -> float | None:
        """Returns how far up its ladder the threshold is, from 0 to 1."""
        rungs = self.rungs(self.ladder)
        return rungs[1] / max(len(self.levels) - 1, 1) if rungs else None


def thresholds(score: Score) -> list[Threshold]:
    """Returns a threshold for each model, source and prompt with three or more levels of a difficulty."""
    fits = []
    for (model, name, prompt), tally in {**score.groups, **score.copies}.items():
        source = score.study.registration.sources[name]
        clean_source = source.ladder and source.ladder.of
        whole = tally if clean_source else score.groups.get((model, name, prompt), tally)
        clean = score.groups.get((model, clean_source, prompt)) if clean_source else None
        if source.difficulty and (rungs := _rungs(source, with_a_level(source, whole))):
            fits.append(_threshold(score, source, whole, rungs, clean))
    return fits


def brought(registration: Registration, case: Case) -> bool:
    """Returns whether the case is of a user's table, a dataset or an import, and not of a probe."""
    source = registration.sources[case.source]
    named = source.name.partition("+")[0] == TABLE_NAME
    imported = bool(registration.imported) and not source.design
    return named or imported or bool(source.dataset) or any(image.file for image in case.images)


def ladder_identity(source: Source) -> Hashable:
    """Returns a value that two sources share only if a level means the same in both."""
    ladder = source.ladder
    # A degradation's accuracy of guessing is that of its cases, and its levels mean the same for any.
    scale = ladder and (ladder.unit, None if ladder.of else ladder.guess)
    probe = {**source.probe, "options": {**_options(source), "levels": None}} if source.probe else {}
    return source.name, source.difficulty, source.harder, scale, digest(probe)


def ladder_caveats(score: Score) -> Iterator[str]:
    """Yields a caveat on the ladders that are not eyechart's, since any probe can take a built-in name."""
    fits = score.thresholds
    custom = (f"{source_text(fit.source, score.table_file)} ({fit.floor:.0%})" for fit in fits if fit.custom)
    if named := list(dict.fromkeys(custom)):
        listed = ", ".join(named[:20]) + f" and {len(named) - 20:,} more" * (len(named) > 20)
        yield f"custom ladders, which are not eyechart's own, with the accuracy of guessing: {listed}"
    adaptive = (fit for fit in fits if fit.source in score.adaptive and fit.source == fit.probe)
    if old := list(dict.fromkeys(fit.source for fit in adaptive if fit.version is None and not fit.custom)):
        listed = ", ".join(old) if len(old) <= 3 else f"{len(old):,} ladders"
        yield f"no version of a probe is recorded for {listed}, so none is a ladder of today's exam"


def threshold_text(fit: Threshold, *, short: bool = False) -> str:
    """`short` is for a table that shows the ladder and its unit beside it."""
    easiest, hardest = fit.levels[0][0], fit.levels[-1][0]
    if fit.verdict == "not_followed":
        return "did not follow the question" + f": {fit.reason}" * (not short)
    if fit.reason:
        return _BRIEFLY.get(fit.reason, "incomplete") if short else f"none: {fit.reason}"
    low, high = fit.interval or (None, None)
    if fit.threshold is None:
        verb, level = ("fails", easiest) if fit.beyond == "easiest" else ("passes", hardest)
        end = f"{verb} the {fit.beyond}" + f" level, {amount(level, fit.unit)}" * (not short)
        return end if low is None and high is None else f"probably {end}"
    least, most = sorted((easiest, hardest))
    start = f"under {least:g}" if low is None else f"{low:g}"
    stop = f"over {most:g}" if high is None else f"{high:g}"
    return f"{amount(fit.threshold, '' if short else fit.unit)} ({start} to {stop})"


def amount(level: float, unit: str) -> str:
    unit = unit.removesuffix("s") if level == 1 and " " not in unit and len(unit) > 3 else unit
    return f"{level:g} {unit}".rstrip().replace(" %", "%")


def with_a_level(source: Source, tally: Tally) -> Tally:
    """Leaves out the cases that have no number as their difficulty, such as a practice or a control."""
    return tally.only(lambda call: type(source.level(call.case)) in (int, float))


def joint_ladder(fits: Sequence[Threshold]) -> list[float]:
    """Returns all the levels of some alike ladders, easiest first."""
    first = fits[0].ladder
    return sorted({level for fit in fits for level in fit.ladder}, reverse=first[0] > first[-1])


def _rungs(source: Source, tally: Tally) -> list[list[float]]:
    """Returns the levels that each rung stands for, easiest first, or none if there is no curve to fit."""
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


def _options(source: Source) -> Json:
    options = source.probe.get("options")
    return options if isinstance(options, dict) else {}


def _threshold(
    score: Score, source: Source, whole: Tally, rungs: list[list[float]], clean: Tally | None
) -> Threshold:
    tally, ladder, first_call = with_a_level(source, whole), source.ladder, whole.scored[0].call
    places = {level: place for place, rung in enumerate(rungs) for level in rung}
    by_rung = tally.by(lambda call: places[source.level(call.case)])
    parts = map(by_rung.get, range(len(rungs)))
    counts = [(part.correct, part.planned) if part else (0, 0) for part in parts]
    # A table may give a difficulty to one class alone, such as the width of a crack.
    one_class = not (clean or source.adaptive or class_weights(score.dominated, tally.cases))
    balanced = source.name in score.dominated and not one_class
    version = source.probe.get("version") if not _options(source) else None
    unfitted = Threshold(
        model=first_call.model,
        probe=(ladder and ladder.of) or source.name,
        source=source.name,
        prompt=first_call.prompt,
        difficulty=source.difficulty or "",
        unit=ladder.unit if ladder else "",
        threshold=None,
        interval=None,
        calls=tally.planned,
        beyond=None,
        fits=False,
        levels=[(median_low(rung), correct, planned) for rung, (correct, planned) in zip(rungs, counts)],
        curve=[],
        floor=_balanced_floor(score, source, clean or tally, by_rung.values())
        if balanced
        else _floor(score, source, tally, clean),
        ceiling=(measure(score, clean).estimate or 0.0) if clean else 1.0,
        verdict="no_fit",
        reason=None,
        practice=practice_of(source, whole),
        version=version if type(version) is int else None,
        custom=bool(source.probe) and type(version) is not int,
        answer=first_call.arm.model.answer,
        basis="balanced" if balanced else "pooled",
    )
    if not whole.complete or (clean and not clean.complete):
        return unfitted._replace(verdict="incomplete", reason="some calls have no reply or no score")
    if unfitted.practice and not any(wording["followed"] for wording in unfitted.practice):
        return unfitted._replace(verdict="not_followed", reason=why_not_followed(whole, "in its practice"))
    by_cluster: dict[tuple[str, int], list[float]] = {}
    for place, part in by_rung.items():
        worth = _worth_when_balanced(score, part) if balanced else {}
        for call, outcome, _ in part:
            weight = worth.get(call.case.id, 0) if balanced else 1
            count = by_cluster.setdefault((tally.cluster[call.case.id], place), [0, 0])
            count[0] += weight * (outcome == "correct")
            count[1] += weight
    if sum(planned for _, planned in by_cluster.values()) < FEWEST_CALLS:
        return unfitted._replace(reason=TOO_FEW)
    fit = _fitted(unfitted, by_cluster, _stated_guess(source, tally))
    if fit.answer == ENCODER and (fit.verdict == "fails_easiest" or fit.reason == FAILS_CLEAN):
        return fit._replace(verdict="no_fit", reason=NO_READOUT, beyond=None, interval=None, fits=False)
    # Without a sure practice or clean cases, only the easiest rung can show that the question was followed.
    if fit.verdict == "fails_easiest" and not (surely_followed(fit.practice) or clean):
        easiest = by_rung.get(0, tally)
        above = (weighted(easiest, score.dominated).low or 0) > fit.floor
        if not (above if balanced else more_than(fit.floor, easiest.correct, easiest.planned)):
            reason = why_not_followed(easiest, "at the easiest level")
            return fit._replace(verdict="not_followed", reason=reason)
    if fit.verdict in ("threshold", "fails_easiest") and mostly_unanswered(tally):
        return unfitted._replace(reason=UNANSWERED)
    return fit


def _stated_guess(source: Source, tally: Tally) -> float:
    """Returns the accuracy of a uniform guess."""
    if source.ladder:
        return source.ladder.guess[0] / source.ladder.guess[1]
    return tally.chance or 0.0


def _balanced_floor(score: Score, source: Source, tally: Tally, rungs: Iterable[Tally]) -> float:
    present = (len(set(map(score.dominated[source.name].stratum, rung.cases))) for rung in rungs)
    by_classes = fmean([1 / count for count in present if count > 1] or [1 / 2])
    return min(by_classes, score.blind_accuracy(tally.cases)) if tally.planned else by_classes


def _floor(score: Score, source: Source, tally: Tally, clean: Tally | None) -> float:
    """Returns what the curve falls towards: the baseline of its cases.

    A probe keeps the guess that it states, unless a constant answer would get halfway from there to 100%.
    Its answers are balanced, or go with the level as a count does, so that no constant answer is a floor.
    """
    guess, registration = _stated_guess(source, tally), score.study.registration
    if not tally.planned or (source.adaptive and source.probe.get("version")):
        return guess
    pool = (case for case in registration.cases.values() if case.source == source.name)
    baseline = score.blind_accuracy(clean.cases if clean else list(pool) if source.adaptive else tally.cases)
    baseline_applies = clean or brought(registration, tally.cases[0]) or baseline >= (guess + 1) / 2
    # Where every case has the same answer, the ladder can only ask at what level the model stops giving it.
    return max(guess, baseline) if baseline_applies and baseline < 1 else guess


def _worth_when_balanced(score: Score, rung: Tally) -> dict[str, float]:
    """Returns, by case id, how many independent calls a call is worth once the rung's classes count equally.

    They add up to Kish's effective size. It is empty for a rung of one class, which shows nothing.
    """
    weights = class_weights(score.dominated, rung.cases)
    scale = sum(weights.values()) / (sum(weight**2 for weight in weights.values()) or 1)
    return {case_id: scale * weight for case_id, weight in weights.items()}


def _fitted(unfitted: Threshold, by_cluster: dict[tuple[str, int], list[float]], guess: float) -> Threshold:
    """`by_cluster` holds the correct and planned calls of each cluster on each rung."""
    levels, counts = unfitted.ladder, [[0.0, 0.0] for _ in unfitted.levels]
    for (_, place), (correct, planned) in by_cluster.items():
        counts[place] = [counts[place][0] + correct, counts[place][1] + planned]
    floor, last = unfitted.floor, len(levels) - 1
    top = max(unfitted.ceiling, floor + LEAST_RANGE)
    if top > 1:
        return unfitted._replace(reason=NO_ROOM)
    # A model that no longer sees need not find the best blind answer, so it can fall past the baseline.
    drop = _drop(counts, floor, top) if floor > guess or unfitted.basis == "balanced" else None
    fit = fit_curve(counts, floor, top, 1.0, drop or 0.0)
    if (effect := design_effect(by_cluster, fit.curve)) > 1.05:  # less would move no interval
        fit = fit_curve(counts, floor, top, effect, drop or 0.0)
    if drop is not None:  # how far it falls is no part of the curve's test
        counts = [[max(correct, (floor - drop) * planned), planned] for correct, planned in counts]
    fitted = unfitted._replace(curve=[round(share, 6) for share in fit.curve])
    beyond = "easiest" if fit.middle < 0 else "hardest" if fit.middle > last else None
    if top != unfitted.ceiling:
        return fitted._replace(reason=FAILS_CLEAN)
    steady = is_near(counts, allowed_shares(fit.curve, beyond, (floor + top) / 2), effect)
    if not steady or _far_half_disagrees(counts, beyond, (floor + top) / 2, effect):
        return fitted._replace(reason=UNSTEADY)
    if fit.low < 0 and fit.high > last:
        return fitted._replace(fits=True, interval=(None, None), reason=TOO_FEW)
    # Rounded outwards to half rungs: of a step, the data say only which two rungs it lies between.
    ends = _level_at(levels, math.floor(2 * fit.low) / 2), _level_at(levels, math.ceil(2 * fit.high) / 2)
    if beyond and ends in ((None, levels[0]), (levels[-1], None)):
        ends = None, None
    return fitted._replace(
        threshold=_level_at(levels, fit.middle),
        interval=ends if levels[0] < levels[-1] else (ends[1], ends[0]),
        beyond=beyond,
        fits=True,
        verdict="fails_easiest" if beyond == "easiest" else "passes_hardest" if beyond else "threshold",
    )


def _far_half_disagrees(
    counts: Sequence[Sequence[float]], beyond: str | None, criterion: float, effect: float
) -> bool:
    """To pass the hardest level a model must not fail the easier half of the ladder, and the reverse."""
    half = len(counts) // 2
    far = counts[:half] if beyond == "hardest" else counts[-half:]
    correct, planned = (sum(column) / effect for column in zip(*far))
    if beyond == "hardest":
        return more_than(1 - criterion, planned - correct, planned)
    return beyond == "easiest" and more_than(criterion, correct, planned)


def _drop(counts: Sequence[Sequence[float]], floor: float, top: float) -> float:
    """Returns how far under the floor accuracy lies on the rungs well past the threshold, or on the last."""
    start = min(math.ceil(fit_curve(counts, floor, top).middle) + 1, len(counts) - 1)
    correct, planned = map(sum, zip(*counts[max(start, 0) :]))
    return max(round(floor - correct / planned, 2), 0.0) if planned else 0.0


def _level_at(levels: Sequence[float], place: float) -> float | None:
    """Returns the level at a place, or None off the ladder. Between rungs it goes by equal ratios."""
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
    """Returns a level's place in rungs, by linear interpolation. A level past an end is put at that end."""
    above = bisect_right(rising, level)
    if above in (0, len(rising)):
        return float(max(above - 1, 0))
    low, high = rising[above - 1 : above + 1]
    return above - 1 + (level - low) / (high - low)
