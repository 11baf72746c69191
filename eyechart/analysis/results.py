"""What `analyse` gives: values that the text, the JSON, the figures and the report are all drawn from.

Shares are from 0 to 1. An incomplete group has a tally, and no figure that its errors could move.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Union

from eyechart.core.records import Source
from eyechart.summary.circular import Circular
from eyechart.summary.markup import html_list, html_text
from eyechart.summary.ranking import Accuracy, weighted_accuracy
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, Tally
from eyechart.summary.thresholds import Threshold, ladder_identity, with_a_level
from eyechart.summary.wording import (
    NO_FINDINGS,
    OBSERVATIONS_NOTE,
    all_notes,
    brought,
    p_equals,
    sources_heading,
    task_names,
)
from eyechart.text import counted, printable

Level = Union[str, int, float, bool]
ALPHA = 0.05
RELIABLE = 0.9
UNKNOWN = ("unreadable", "truncated")  # the model may have known the answer
UNREAD = (*UNKNOWN, "refused")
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
    # Of a hypothesis: confirmed, contradicted, mixed, no direction, not shown or not tested.
    verdict: str | None = None
    lead: str = ""  # the first sentence of `text`, which is about its own group alone
    # Which of its group's calls show it, as the report's filters. A list holds alternatives.
    where: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def standing(self) -> str:
        """Such as "exploratory, adjusted p = 0.003"."""
        if self.adjusted_p is None:
            return "registered, not tested"
        adjusted = f"adjusted {p_equals(self.adjusted_p)}"
        if not self.confirmatory:
            return f"exploratory, {adjusted}"
        return f"confirmatory, {adjusted}" if self.holds else f"registered, {self.verdict}, {adjusted}"


class Tested(NamedTuple):
    """One of the tests that a study's findings were corrected for, whatever came of it."""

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
    """Accuracy against difficulty: a fitted threshold, with the calls behind it."""

    fit: Threshold
    source: Source
    calls: Tally
    clean: Tally | None  # for a degradation, the same model and prompt on the clean images

    @property
    def adaptive(self) -> bool:
        return self.source.adaptive

    @property
    def harder(self) -> str:
        return self.source.harder

    @property
    def of(self) -> str | None:
        """For a degradation, the source of the clean cases."""
        return self.source.ladder.of if self.source.ladder else None

    @cached_property
    def levels(self) -> dict[float, Tally]:
        """Those that were asked, in rising order. Where the fit puts levels into bins, these are its bins."""
        calls = with_a_level(self.source, self.calls)
        in_order = iter(
            sorted(calls, key=lambda each: self.source.level(each.call.case), reverse=self.harder == "lower")
        )
        parts = {level: list(islice(in_order, planned)) for level, _, planned in self.fit.levels if planned}
        return {level: Tally(parts[level], calls.rules, calls.cluster) for level in sorted(parts)}

    def joint_ladder(self, *others: Curve) -> list[float]:
        return sorted(
            {level for each in (self, *others) for level in each.fit.ladder}, reverse=self.harder == "lower"
        )


def curves(score: Score) -> dict[GroupKey, Curve]:
    """By model, source and prompt."""
    tallies, found = {**score.copies, **score.groups}, {}
    for fit in (fit for fit in score.thresholds if fit.verdict != "incomplete"):
        source, key = score.study.registration.sources[fit.source], (fit.model, fit.source, fit.prompt)
        clean = score.groups.get((fit.model, fit.probe, fit.prompt)) if fit.probe != fit.source else None
        found[key] = Curve(fit, source, tallies[key], clean)
    return found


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
    curve: Curve | None  # None without three levels of a difficulty, and every reply
    taxonomy: dict[str, int]  # each miss under one name, commonest first
    confusion: dict[Any, dict[Any, int]]  # expected, then read (None if nothing was); empty for open answers
    source: Source  # if it is adaptive, accuracy means nothing, and of the figures only `curve` is filled in
    guessing: float | None = None  # the better of chance and a constant answer; None if it is `by_level`
    circular: Circular | None = None

    @property
    def key(self) -> GroupKey:
        return self.model, self.probe, self.prompt

    @cached_property
    def accuracy(self) -> Accuracy | None:
        return None if self.by_level else weighted_accuracy(self.tally)

    @property
    def standing(self) -> str | None:
        """Of its accuracy: `reliable`, `partial`, or `guessing` if it is not shown to be better than that."""
        if self.accuracy is None:
            return None
        if self.guessing is not None and self.accuracy.interval[0] <= self.guessing:
            return "guessing"
        return "reliable" if self.accuracy.share >= RELIABLE else "partial"

    @property
    def brought(self) -> bool:
        return brought(self.source, self.tally)

    @property
    def by_level(self) -> bool:
        """Whether it is shown only level by level, as an adaptive source and a degradation are."""
        return self.source.adaptive or bool(self.source.ladder and self.source.ladder.of)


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


class WithCaveats:
    """Of one or more studies, whose caveats go with it."""

    scores: tuple[Score, ...]

    @property
    def complete(self) -> bool:
        return all(score.complete for score in self.scores)

    @property
    def caveats(self) -> list[str]:
        return all_notes(self.scores)


@dataclass(frozen=True, repr=False)
class Analysis(WithCaveats):
    scores: tuple[Score, ...]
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
        """The most that any finding was corrected for."""
        return max(self.tests_by_study)

    @property
    def fixed_groups(self) -> list[Group]:
        """Those whose accuracy can be shown and compared."""
        return [group for group in self.groups if not group.by_level]

    @property
    def findings_note(self) -> str:
        tests = counted(self.tests, "test")
        if len(set(self.tests_by_study)) > 1:
            each = zip(self.scores, self.tests_by_study)
            tests = ", ".join(f"{counted(tests, 'test')} in {score.name}" for score, tests in each)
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


def grouped(groups: Iterable[Group], key: Callable[[Group], str]) -> dict[str, list[Group]]:
    parts: dict[str, list[Group]] = {}
    for group in groups:
        parts.setdefault(key(group), []).append(group)
    return parts


def by_probe(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return grouped(groups, lambda group: group.probe)


def by_task(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """By probe, and by prompt where a probe has several. Unlike ladders of one name go by their studies."""
    members = list(groups)
    names = task_names(group.key for group in members)
    tasks: dict[str, list[Group]] = {}
    for task, name in names.items():
        own = [group for group in members if (group.probe, group.prompt) == task]
        kinds = grouped(own, lambda group: str(group.by_level and ladder_identity(group.source)))
        for alike in kinds.values():
            tasks[f"{name} of {alike[0].study}" if len(kinds) > 1 else name] = alike
    return tasks


def groups_heading(groups: Iterable[Group]) -> str:
    return sources_heading((group.source, group.tally) for group in groups)
