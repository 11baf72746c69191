"""Defines what `analyse` gives: the rows that it adds to the results, and the values behind them.

Shares are from 0 to 1. An incomplete group has a tally, and no figure that its errors could move.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from statistics import median
from typing import Any, NamedTuple, Union

from eyechart.core.files import Json
from eyechart.core.records import Source
from eyechart.summary.markup import html_list, html_text
from eyechart.summary.measure import Measure, pooled, weighted
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, Tally
from eyechart.summary.thresholds import Threshold, with_a_level
from eyechart.summary.wording import NO_FINDINGS, OBSERVATIONS_NOTE, all_notes, p_equals
from eyechart.text import counted, printable

Level = Union[str, int, float, bool]
ALPHA = 0.05
RELIABLE = 0.9
UNKNOWN = ("unreadable", "truncated")  # the model may have known the answer
UNREAD = (*UNKNOWN, "refused")
MANY_UNREAD = 0.1  # a greater share of a model's replies is worth a mention
MOST_POINTS, BANDS = 8, 5  # a fixed ladder with more levels than the first is drawn in so many bands


@dataclass(frozen=True)
class Finding:
    """Holds a tested statement. An exploratory one is listed only if it holds, a confirmatory one always."""

    text: str  # stands alone: it names the model and the probe, and has its numbers
    kind: str
    study: str
    model: str | None  # None if it is about several
    probe: str
    prompt: str | None
    p: float | None  # None for a hypothesis that could not be tested
    adjusted_p: float | None  # across the whole study; it holds at 0.05 or less
    confirmatory: bool
    holds: bool
    also: tuple[Finding, ...] = ()  # the same thing, found in other groups and summed up in `text`
    # A hypothesis has the verdict confirmed, contradicted, mixed, no direction, not shown or not tested.
    verdict: str | None = None
    lead: str = ""  # the first sentence of `text`, which is about its own group alone
    # These filters of the report select the calls of its group that show it. A list holds alternatives.
    where: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def standing(self) -> str:
        """Returns words such as "exploratory, adjusted p = 0.003"."""
        if self.adjusted_p is None:
            return "registered, not tested"
        adjusted = f"adjusted {p_equals(self.adjusted_p)}"
        if not self.confirmatory:
            return f"exploratory, {adjusted}"
        return f"confirmatory, {adjusted}" if self.holds else f"registered, {self.verdict}, {adjusted}"


class Tested(NamedTuple):
    """Records one of the tests that a study's findings were corrected for, whatever came of it."""

    study: str
    kind: str
    model: str | None
    probe: str
    prompt: str | None
    factor: str | None
    confirmatory: bool  # which of the two families it was corrected in
    weight: float
    p: float
    adjusted_p: float


@dataclass(frozen=True)
class Curve:
    """Holds accuracy against difficulty: a fitted threshold, with the calls behind it."""

    fit: Threshold
    source: Source
    calls: Tally
    score: Score

    @cached_property
    def levels(self) -> dict[float, Tally]:
        """Returns the calls at each level asked, rising. Where the fit bins levels, these are its bins."""
        calls, falling = with_a_level(self.source, self.calls), self.source.harder == "lower"
        in_order = iter(sorted(calls, key=lambda row: self.source.level(row.call.case), reverse=falling))
        parts = {level: list(islice(in_order, planned)) for level, _, planned in self.fit.levels if planned}
        return {level: calls.of(parts[level]) for level in sorted(parts)}

    def row(self) -> Json:
        """Returns the measures of its `levels`, the `points` to draw, and a degradation's `clean` cases.

        `spans` has, for each level, the lowest and the highest that it stands for.
        """
        fit, levels = self.fit, list(self.levels)
        points = measures = {level: self._measure(tally) for level, tally in self.levels.items()}
        # Many levels of a call or two each would fill a figure with bars.
        if not self.source.adaptive and len(levels) > MOST_POINTS:
            bands = (levels[len(levels) * n // BANDS : len(levels) * (n + 1) // BANDS] for n in range(BANDS))
            merged = {
                median(band): [scored for level in band for scored in self.levels[level]] for band in bands
            }
            points = {level: self._measure(self.calls.of(calls)) for level, calls in merged.items()}
        clean = self.score.groups.get((fit.model, fit.probe, fit.prompt)) if fit.probe != fit.source else None
        asked = {level: list(map(self.source.level, tally.cases)) for level, tally in self.levels.items()}
        spans = {level: (min(values), max(values)) for level, values in asked.items()}
        return {"levels": measures, "spans": spans, "points": points, "clean": clean and self._measure(clean)}

    def _measure(self, tally: Tally) -> Measure:
        return weighted(tally, self.score.dominated) if self.fit.basis == "balanced" else pooled(tally)


def curves(score: Score) -> dict[GroupKey, Curve]:
    """Returns the study's curves by model, source and prompt."""
    tallies, by_group = {**score.copies, **score.groups}, {}
    for fit in (fit for fit in score.thresholds if fit.verdict != "incomplete"):
        source, key = score.study.registration.sources[fit.source], (fit.model, fit.source, fit.prompt)
        by_group[key] = Curve(fit, source, tallies[key], score)
    return by_group


@dataclass(frozen=True)
class Group:
    """Holds the calls of one model on one probe with one prompt."""

    study: str
    model: str
    probe: str
    prompt: str
    tally: Tally
    control: Tally | None  # the blind one
    factors: dict[str, Mapping[Level, Tally]]  # a factor with many values is put in bands
    curve: Curve | None  # None without three levels of a difficulty, and every reply
    taxonomy: dict[str, int]  # each miss under one name, commonest first
    confusion: dict[Any, dict[Any, int]]  # expected, then read (None if nothing was); empty for open answers
    source: Source  # if it is adaptive, accuracy means nothing, and of the figures only `curve` is filled in

    @property
    def key(self) -> GroupKey:
        return self.model, self.probe, self.prompt


def standing(measure: Measure) -> str:
    """Returns `reliable`, `partial`, or `guessing` if the estimate is not shown to be better than that."""
    if not measure.beats_baseline:
        return "guessing"
    return "reliable" if (measure.estimate or 0) >= RELIABLE else "partial"


@dataclass(frozen=True)
class PooledTest:
    """Holds a classical test, which takes every call to be independent."""

    name: str
    subject: str
    p: float
    statistic: float | None = None
    df: int | None = None
    holm_p: float | None = None  # among the pairs of one effect


@dataclass(frozen=True)
class Effect:
    """Holds a two-level factor's effect. The odds ratio is conditional, of the first level to the second."""

    model: str | None  # None for all of them
    levels: Mapping[Level, Measure]
    odds_ratio: float | None  # may be infinite; None if every call is right, or none
    interval: tuple[float, float]
    p: float  # Fisher's exact, pooled

    @property
    def odds_text(self) -> str:
        if self.odds_ratio is None:
            return "undefined"
        values = self.odds_ratio, *self.interval
        ratio, low, high = (f"{value:,.1f}" if value >= 10 else f"{value:.3g}" for value in values)
        return f"{ratio} ({low} to {high})".replace("inf", "infinity")


@dataclass(frozen=True)
class Dose:
    """Holds accuracy against the dose, at one level of the two-level factor."""

    model: str | None  # None for all of them
    level: Level | None  # None if the design has no such factor
    doses: Mapping[float, Measure]  # in rising order
    trend: PooledTest | None  # Cochran-Armitage


class Figures(NamedTuple):
    """A published figure can be either of these."""

    pooled: Measure
    weighted: Measure  # with each case counting equally


@dataclass(frozen=True)
class Factorial:
    """Holds the classical analysis of a probe with a `design`, once all of its calls have replies."""

    study: str
    probe: str
    effect: str | None  # the names of the factors
    dose: str | None
    chance: float | None
    overall: Figures
    models: Mapping[str, Figures]
    prompts: Mapping[str, Figures]
    effects: tuple[Effect, ...]
    doses: tuple[Dose, ...]
    tests: tuple[PooledTest, ...]  # zero dose, model, prompt, their pairs, nuisance factors
    cells: dict[int, int]  # how many (model, prompt, case) cells have each number of trials


class WithCaveats:
    """Gives a result the caveats of the studies that it was made from."""

    scores: tuple[Score, ...]

    @property
    def complete(self) -> bool:
        return all(score.complete for score in self.scores)

    @property
    def studies(self) -> list[Json]:
        return Results(self.scores).studies

    @property
    def caveats(self) -> list[str]:
        return all_notes(self.scores)


@dataclass(frozen=True, repr=False)
class Analysis(WithCaveats):
    scores: tuple[Score, ...]
    results: Results
    answers: tuple[str, ...]  # for each ranking of the results, who is best
    cheapest: tuple[Json | None, ...]  # for each ranking, the cheapest choice that is not shown to be worse
    pairs: tuple[Json, ...]  # a row for each model and each other one on each ladder
    findings: tuple[Finding, ...]  # the most important first
    observations: tuple[str, ...]  # descriptive, and not corrected for their number
    groups: tuple[Group, ...]
    factorials: tuple[Factorial, ...]
    tested: tuple[tuple[Tested, ...], ...]  # for each study, all that its findings were corrected for

    @property
    def tests_by_study(self) -> tuple[int, ...]:
        return tuple(map(len, self.tested))

    @property
    def tests(self) -> int:
        """Returns the most tests that any finding was corrected for."""
        return max(self.tests_by_study)

    @cached_property
    def rows(self) -> list[Json]:
        """Returns for each of `groups` its row of the results, with its `fit` and its `curve` or None."""
        return rows_of(self.results, self.groups)

    @cached_property
    def levels(self) -> list[Json]:
        """Returns a row for each group, factor and level. Its `measure` counts each call equally."""
        return self._split(
            lambda group: (
                {"factor": name, "level": level, "measure": pooled(tally), "weighted": weighted(tally)}
                for name, split in group.factors.items()
                for level, tally in split.items()
            )
        )

    @cached_property
    def misses(self) -> list[Json]:
        """Returns a row for each group with an accuracy and each kind of miss."""
        rows = self._split(lambda group: ({"miss": miss, "calls": n} for miss, n in group.taxonomy.items()))
        return [row for row in rows if not row["by_level"]]

    @cached_property
    def confusions(self) -> list[Json]:
        """Returns a row for each group, expected answer and answer that was read."""
        return self._split(
            lambda group: (
                {"expected": expected, "read": read, "calls": calls}
                for expected, reads in group.confusion.items()
                for read, calls in reads.items()
            )
        )

    def _split(self, parts: Callable[[Group], Iterator[Json]]) -> list[Json]:
        return [{**row, **part} for group, row in zip(self.groups, self.rows) for part in parts(group)]

    @property
    def findings_note(self) -> str:
        tests = counted(self.tests, "test")
        if len(set(self.tests_by_study)) > 1:
            counts = zip(self.scores, self.tests_by_study)
            tests = ", ".join(f"{counted(count, 'test')} in {score.name}" for score, count in counts)
        elif len(self.scores) > 1:
            tests += " in each study"
        return printable(f"corrected for {tests}, repeats and pairs; intervals are 95%")

    def __repr__(self) -> str:
        counts = (self.findings, "finding"), (self.observations, "observation"), (self.caveats, "caveat")
        sizes = ", ".join(counted(len(items), noun) for items, noun in counts)
        return printable(f"<Analysis of {', '.join(score.name for score in self.scores)}: {sizes}>")

    def _repr_html_(self) -> str:
        findings = [f"{finding.text} [{finding.standing}]" for finding in self.findings]
        return (
            html_text("h4", f"Analysis of {', '.join(score.name for score in self.scores)}")
            + html_list("Caveats", self.caveats)
            + html_list(
                f"Findings ({self.findings_note})", findings or [NO_FINDINGS], "ol" if findings else "ul"
            )
            + html_list(f"Observations ({OBSERVATIONS_NOTE})", self.observations)
        )


def unread_share(tally: Tally) -> float:
    return sum(tally.outcomes[outcome] for outcome in UNREAD) / tally.planned


def row_key(row: Json) -> tuple[str, ...]:
    return row["study"], row["model"], row["probe"], row["prompt"]


def rows_of(results: Results, groups: Sequence[Group]) -> list[Json]:
    rows = {row_key(row): row for row in (*results.copies, *results.groups)}
    fits = {row_key(row): row for row in results.thresholds}
    return [
        {
            **rows[(group.study, *group.key)],
            "fit": None,
            **fits.get((group.study, *group.key), {}),
            "harder": group.source.harder,
            "curve": group.curve and group.curve.row(),
        }
        for group in groups
    ]
