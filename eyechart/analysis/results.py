"""What `analyse` gives: values that the text, the JSON, the figures and the report are all drawn from.

Shares are from 0 to 1. An incomplete group has a tally, and no figure that its errors could move.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from eyechart.scoring.tally import Score, Tally

Level = str | int | float | bool
ALPHA = 0.05
SMALLEST_P = 1e-12  # below it, the approximations mean no more than "very small"


class Table(NamedTuple):
    """A titled table of finished text, for any medium. The first `left` columns are labels."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    left: int = 1
    note: str = ""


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
    levels: dict[float, Tally]  # in rising order
    criterion: float  # the accuracy that defines the threshold: halfway from chance to 100%
    curve: Curve | None = None
    threshold: float | None = None
    interval: tuple[float | None, float | None] | None = None  # an end is None if it is past the levels tried
    reason: str | None = None  # why there is no threshold
    reliable_to: float | None = None  # the hardest level up to which every level has 90% or more


@dataclass(frozen=True)
class Group:
    """One model, asked one probe with one prompt."""

    study: str
    model: str
    probe: str
    prompt: str
    tally: Tally
    control: Tally | None  # the blind one
    factors: dict[str, dict[Level, Tally]]  # a factor with many values is put in bands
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
    levels: dict[Level, Tally]
    odds_ratio: float | None  # may be infinite; None if every call is right, or none
    interval: tuple[float, float]
    p: float  # Fisher's exact, pooled


@dataclass(frozen=True)
class Dose:
    """Accuracy against the dose, at one level of the two-level factor."""

    model: str | None  # None for all of them
    level: Level | None  # None if the design has no such factor
    doses: dict[float, Tally]  # in rising order
    trend: PooledTest | None  # Cochran-Armitage


@dataclass(frozen=True)
class Factorial:
    """The classical analysis of a probe with a `design`, once all of its calls have replies."""

    study: str
    probe: str
    effect: str | None  # the names of the factors
    dose: str | None
    tally: Tally
    models: dict[str, Tally]
    prompts: dict[str, Tally]
    effects: tuple[Effect, ...]
    doses: tuple[Dose, ...]
    tests: tuple[PooledTest, ...]  # zero dose, model, prompt, their pairs, nuisance factors
    cells: dict[int, int]  # how many (model, prompt, case) cells have each number of trials


@dataclass(frozen=True)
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


def p_text(p: float) -> str:
    return f"< {SMALLEST_P:g}" if p < SMALLEST_P else f"{p:.2g}"


def p_equals(p: float) -> str:
    return f"p {p_text(p)}" if p < SMALLEST_P else f"p = {p_text(p)}"
