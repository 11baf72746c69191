"""What `analyse` gives: values that the text, the JSON, the figures and the report are all drawn from.

Shares are from 0 to 1. An incomplete group has a tally, and no figure that its errors could move.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Union

from eyechart.analysis.wording import (
    NO_FINDINGS,
    OBSERVATIONS_NOTE,
    all_notes,
    estimate,
    html_list,
    html_text,
    level_text,
    p_equals,
)
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.text import counted, printable

Level = Union[str, int, float, bool]
ALPHA = 0.05
UNREAD = ("unreadable", "truncated", "refused")
MANY_UNREAD = 0.1  # a greater share of a model's replies is worth a mention


@dataclass(frozen=True)
class Finding:
    """A tested statement. An exploratory one is listed only if it holds, a confirmatory one always."""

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

    @property
    def standing(self) -> str:
        """Such as "exploratory, adjusted p = 0.003"."""
        family = "confirmatory" if self.confirmatory else "exploratory"
        if self.adjusted_p is None:
            return f"{family}, not tested"
        adjusted = f"adjusted {p_equals(self.adjusted_p)}"
        return f"{family}, {adjusted}" if self.holds else f"{family}, not shown, {adjusted}"


@dataclass(frozen=True)
class Curve:
    """A logistic fall from `ceiling` to `floor`. Call it with a level to get the fitted accuracy."""

    floor: float
    ceiling: float
    midpoint: float  # a level
    slope: float  # in log odds for each unit of the level, or of its logarithm; negative if higher is harder
    log_scale: bool

    def __call__(self, level: float) -> float:
        distance = math.log(level / self.midpoint) if self.log_scale else level - self.midpoint
        return self.floor + (self.ceiling - self.floor) * (1 + math.tanh(self.slope * distance / 2)) / 2


@dataclass(frozen=True)
class Acuity:
    factor: str
    harder: str  # "higher" or "lower"
    levels: Mapping[float, Tally]  # in rising order
    criterion: float  # the accuracy that defines the threshold: halfway from chance to 100%
    curve: Curve | None = None
    threshold: float | None = None
    interval: tuple[float | None, float | None] | None = None  # an end is None if it is past the levels tried
    reason: str | None = None  # why there is no threshold
    reliable_to: float | None = None  # the hardest level up to which every level has 90% or more
    beyond: str | None = None  # "easiest" or "hardest", if the threshold is off that end of the levels

    @property
    def threshold_text(self) -> str:
        if self.curve is None:
            return f"not fitted: {self.reason}"
        if self.threshold is None or self.interval is None:
            return f"none in the range tried: {self.reason}"
        low, high = self.interval
        start = f"below {level_text(min(self.levels))}" if low is None else estimate(low)
        end = f"above {level_text(max(self.levels))}" if high is None else estimate(high)
        return f"{estimate(self.threshold)} ({start} to {end})"


@dataclass(frozen=True)
class Group:
    """One model, asked one probe with one prompt."""

    study: str
    model: str
    probe: str
    prompt: str
    tally: Tally
    control: Tally | None  # the blind one
    factors: dict[str, Mapping[Level, Tally]]  # a factor with many values is put in bands
    acuity: Acuity | None  # None if the probe has no difficulty
    taxonomy: dict[str, int]  # each miss under one name, commonest first
    confusion: dict[Any, dict[Any, int]]  # expected, then read (None if nothing was); empty for open answers


@dataclass(frozen=True)
class PooledTest:
    """A classical test, which takes every call to be independent."""

    name: str
    subject: str
    p: float
    statistic: float | None = None
    df: int | None = None
    holm_p: float | None = None  # among the pairs of one effect


@dataclass(frozen=True)
class Effect:
    """Of the two-level factor. The odds ratio is the conditional one, of the first level over the second."""

    model: str | None  # None for all of them
    levels: Mapping[Level, Tally]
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
    """Accuracy against the dose, at one level of the two-level factor."""

    model: str | None  # None for all of them
    level: Level | None  # None if the design has no such factor
    doses: Mapping[float, Tally]  # in rising order
    trend: PooledTest | None  # Cochran-Armitage


@dataclass(frozen=True)
class Factorial:
    """The classical analysis of a probe with a `design`, once all of its calls have replies."""

    study: str
    probe: str
    effect: str | None  # the names of the factors
    dose: str | None
    tally: Tally
    models: Mapping[str, Tally]
    prompts: Mapping[str, Tally]
    effects: tuple[Effect, ...]
    doses: tuple[Dose, ...]
    tests: tuple[PooledTest, ...]  # zero dose, model, prompt, their pairs, nuisance factors
    cells: dict[int, int]  # how many (model, prompt, case) cells have each number of trials


@dataclass(frozen=True, repr=False)
class Analysis:
    scores: tuple[Score, ...]
    findings: tuple[Finding, ...]  # the most important first
    observations: tuple[str, ...]  # descriptive, and not corrected for their number
    groups: tuple[Group, ...]
    factorials: tuple[Factorial, ...]
    tests: int  # how many were corrected for

    @property
    def complete(self) -> bool:
        return all(score.complete for score in self.scores)

    @property
    def caveats(self) -> list[str]:
        return all_notes(self.scores)

    @property
    def findings_note(self) -> str:
        return f"corrected for {counted(self.tests, 'test')}, repeats and pairs; intervals are 95%"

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


def grouped(groups: Iterable[Group], key: Callable[[Group], str]) -> dict[str, list[Group]]:
    parts: dict[str, list[Group]] = {}
    for group in groups:
        parts.setdefault(key(group), []).append(group)
    return parts


def by_probe(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return grouped(groups, lambda group: group.probe)


def by_task(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """By probe, and by prompt where a probe has several."""
    tasks = {}
    for probe, members in by_probe(groups).items():
        prompts = grouped(members, lambda group: group.prompt)
        for prompt, part in prompts.items():
            tasks[f"{probe}, {prompt}" if len(prompts) > 1 else probe] = part
    return tasks
