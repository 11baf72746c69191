"""Turns claims into findings: it corrects across the study, drops restatements, folds repeats, and sorts.

Registered hypotheses and everything else are two families. If there are both, each gets half of the 5%.
Observations are plain descriptions beside them. They rest on counts or uncorrected intervals.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from eyechart.analysis.claims import MOSTLY, Claim
from eyechart.analysis.inference import balanced_difference, holm
from eyechart.analysis.results import (
    ALPHA,
    MANY_UNREAD,
    RELIABLE,
    UNREAD,
    Finding,
    Group,
    Tested,
    standing,
    unread_share,
)
from eyechart.core.files import Json
from eyechart.core.records import Call
from eyechart.summary.score import Score
from eyechart.text import counted, short_names, source_text

MOST_NAMED = 8  # of one probe's groups, when they are summed up under one finding
# This is added to an effect's size to rank it: a named way of failing tells more than a bare difference.
_RANK = {"bias": 1.5, "same answer": 0.6, "confusion": 0.55, "one-sided": 0.3}
_RANK |= dict.fromkeys(("some answers", "cliff", "lure", "blind"), 0.5)
# What the probes were built to test gets this many times the share of the 5% that an incidental test gets.
MAIN_WEIGHT = 5.0
_VERDICTS = {
    "confirmed": "It holds.",
    "contradicted": "The effect goes the other way.",
    "mixed": "The effect goes that way in some groups, and the other way in others.",
    "no direction": "It has no direction, so the test does not say whether it is true. What was found:",
}
_NOT_OF_A_FACTOR = ("model", "prompt", "above chance", "below chance")


class ScopedClaim(NamedTuple):
    """Holds a claim, and whom it is about."""

    claim: Claim
    model: str | None
    probe: str
    prompt: str | None


class _Corrected(NamedTuple):
    scoped: ScopedClaim
    adjusted: float
    weight: float

    @property
    def importance(self) -> float:
        claim = self.scoped.claim
        of_all_models = claim.kind == "bias" and self.scoped.model is None
        return _RANK.get(claim.kind, 0) + claim.size + (0.5 if of_all_models else 0)


class Findings(NamedTuple):
    ranked: list[tuple[float, Finding]]  # each with its importance
    tested: tuple[Tested, ...]


def findings_of(
    score: Score, claims: Sequence[ScopedClaim], directed: Mapping[int, Sequence[ScopedClaim]]
) -> Findings:
    """`directed` holds the tests of each hypothesis that has a direction, by its registered place."""
    writer = _Writer(score)
    hypotheses = hypotheses_of(score)
    tests_of = {place: list(directed.get(place, ())) for place in hypotheses}
    open_ended = {place: _target(entry) for place, entry in hypotheses.items() if not entry.get("direction")}
    registered = {(_target(hypotheses[n]), *test[1:], test.claim.p) for n in tests_of for test in tests_of[n]}
    others = []
    for scoped in claims:
        target = scoped.probe, scoped.claim.factor or ""
        # A table can have a column `model`, `prompt` or `chance`. A hypothesis then means that column alone.
        shadowed = scoped.claim.kind in _NOT_OF_A_FACTOR and target in writer.columns
        places = [place for place in open_ended if open_ended[place] == target and not shadowed]
        for place in places:
            tests_of[place].append(scoped)
        if not places and scoped.claim.explored and (target, *scoped[1:], scoped.claim.p) not in registered:
            others.append(scoped)
    families = 2 if hypotheses else 1
    confirmed = _corrected([(t, 1 / len(tests)) for tests in tests_of.values() for t in tests], families)
    explored = _corrected([(scoped, MAIN_WEIGHT if scoped.claim.main else 1) for scoped in others], families)
    in_order = iter(confirmed)
    ranked = [
        (float("inf"), writer.hypothesis(entry, list(islice(in_order, len(tests_of[place])))))
        for place, entry in hypotheses.items()
    ]
    for alike in _folded([test for test in explored if test.adjusted <= ALPHA]):
        ranked.append((alike[0].importance, writer.finding(alike, confirmatory=False)))
    tested = (
        Tested(
            score.name,
            claim.kind,
            model,
            probe,
            prompt,
            claim.factor,
            family is confirmed,
            weight,
            claim.p,
            adjusted,
        )
        for family in (confirmed, explored)
        for (claim, model, probe, prompt), adjusted, weight in family
    )
    return Findings(ranked, tuple(tested))


def hypotheses_of(score: Score) -> dict[int, Json]:
    stated = enumerate(score.study.registration.hypotheses)
    return {place: entry for place, entry in stated if isinstance(entry, dict)}


def _target(hypothesis: Json) -> tuple[str, str]:
    return str(hypothesis.get("probe")), str(hypothesis.get("factor"))


def _corrected(weighted: Sequence[tuple[ScopedClaim, float]], families: int) -> list[_Corrected]:
    adjusted = holm([scoped.claim.p for scoped, _ in weighted], [weight for _, weight in weighted])
    return [
        _Corrected(scoped, min(1.0, families * p), weight) for (scoped, weight), p in zip(weighted, adjusted)
    ]


def _folded(holding: Sequence[_Corrected]) -> Iterator[list[_Corrected]]:
    """Yields lists of like findings, the most important of each first."""
    told: set[Hashable] = set()
    folds: dict[Hashable, list[_Corrected]] = {}
    for test in sorted(holding, key=lambda test: (-_RANK.get(test.scoped.claim.kind, 0), -test.importance)):
        claim, model, probe, prompt = test.scoped
        if claim.topic and (model, probe, prompt, claim.topic) in told:
            continue
        told.add((model, probe, prompt, claim.topic))
        # These are traits of a model more than of a probe.
        within = model if claim.kind in ("one-sided", "model", "prompt") else probe
        folds.setdefault((claim.kind, within, claim.detail), []).append(test)
    yield from folds.values()


class _Writer:
    def __init__(self, score: Score) -> None:
        self.study = score.name
        self.complete, self.table_file = score.complete, score.table_file
        self.names = short_names(m for m, _, _ in score.groups if score.planned[m].answer == score.answer)
        self.columns = {(case.source, name) for case in score.headline.cases for name in case.factors}
        self.groups = Counter(probe for _, probe, _ in (*score.groups, *score.copies))
        self.prompts: dict[str, set[str]] = {}
        for _, probe, prompt in (*score.groups, *score.copies):
            self.prompts.setdefault(probe, set()).add(prompt)

    def finding(self, alike: Sequence[_Corrected], *, confirmatory: bool) -> Finding:
        (claim, model, probe, prompt), adjusted, _ = lead = alike[0]
        text = first = f"{self._subject(lead.scoped)}: {claim.says}."
        by_group = all(test.scoped.probe == probe and test.scoped.prompt for test in alike[1:])
        if len(alike) > MOST_NAMED + 1 and by_group:
            apart = sum(test.scoped.prompt is not None for test in alike)
            text += f" It holds separately in {apart} of {self.groups[probe]} pairings of model and prompt."
        elif len(alike) > 1:
            others = (
                f"{self._subject(test.scoped, lead.scoped)}: {test.scoped.claim.brief}" for test in alike[1:]
            )
            text += f" Also {'; '.join(others)}."
        also = tuple(self.finding([test], confirmatory=confirmatory) for test in alike[1:])
        holds = adjusted <= ALPHA
        return Finding(
            text,
            claim.kind,
            self.study,
            model,
            probe,
            prompt,
            claim.p,
            adjusted,
            confirmatory,
            holds,
            also,
            lead=first,
            where=dict(claim.where),
        )

    def hypothesis(self, entry: Json, tests: Sequence[_Corrected]) -> Finding:
        probe, factor = _target(entry)
        direction, level, claim = (entry.get(key) for key in ("direction", "level", "claim"))
        of_chance = factor == "chance" and (probe, factor) not in self.columns
        meant = "accuracy differs from chance" if of_chance else f"accuracy depends on {factor}"
        if direction:
            where = f"the greater {factor} is" if level is None else f"when {factor} is {level}"
            meant = f"accuracy is {direction} {'than chance' if of_chance else where}"
        gloss = f" ({meant})" if claim and direction else ""
        stated = f'Registered for {source_text(probe, self.table_file)}: "{claim or meant}"{gloss}.'
        if not tests:
            why = (
                f"these calls have no contrast in {factor}"
                if self.complete
                else "calls have no reply or no score"
            )
            if direction and self.complete:
                why += ", or it needs a level" if level is None else f" at the level {level}"
            text = f"{stated} Not tested: {why}."
            untested = Finding(text, "hypothesis", self.study, None, probe, None, None, None, True, False)
            return replace(untested, verdict="not tested")
        shown = sorted((test for test in tests if test.adjusted <= ALPHA), key=lambda test: -test.importance)
        if not shown:
            finding = self.finding([min(tests, key=lambda test: test.scoped.claim.p)], confirmatory=True)
            text = f"{stated} No effect was shown. The nearest test: {finding.text}"
            return replace(finding, text=text, verdict="not shown")
        if direction:
            agreeing = {test.scoped.claim.higher == (direction == "higher") for test in shown}
            verdict = "mixed" if len(agreeing) > 1 else "confirmed" if True in agreeing else "contradicted"
        else:  # a claim is free text, which may mean either way
            verdict = "no direction" if claim else "confirmed"
        sentences = (self.finding(alike, confirmatory=True).text for alike in _folded(shown))
        conclusion = _VERDICTS[verdict] if direction or claim else "There is an effect."
        text = f"{stated} {conclusion} {' '.join(sentences)}"
        finding = self.finding(shown, confirmatory=True)
        return replace(finding, text=text, holds=verdict == "confirmed", verdict=verdict)

    def _subject(self, scoped: ScopedClaim, beside: ScopedClaim | None = None) -> str:
        """Returns whom a claim is about, less what it shares with the claim that it stands beside."""
        claim, model, probe, prompt = scoped
        words = [self.names[model]] if model and not (beside and beside.model == model) else []
        if not model and len(self.names) > 1 and claim.kind != "model":
            words.append("all models together")
        if not (beside and beside.probe == probe):
            words.append(source_text(probe, self.table_file))
        if prompt and len(self.prompts[probe]) > 1:
            words.append(f"prompt {prompt}")
        return ", ".join(words) or source_text(probe, self.table_file)


FEW = 3  # probes; more are counted, or summed up if they are all

# The statements are in the order shown, each with its word for all of a model's probes.
_INCOMPLETE = "has calls with no reply or no score, so nothing is tested, on", "every"
_RELIABLE = f"is right in {RELIABLE:.0%} or more on", "every"
_ABOVE = f"scores above guessing, but under {RELIABLE:.0%}, on", "every"
_GUESSING = "is not distinguishably better than guessing on", "any"
_BLIND = "is not distinguishably better than blind on", "any"
_SAME = "mostly gives both halves of a pair one answer on", "every"
_UNREAD = "often gives no answer that can be read on", "every"
_Statement = tuple[str, str]


def observations(score: Score, groups: Sequence[Group], rows: Sequence[Json]) -> Iterator[str]:
    """Yields the observations on one study's groups. `rows` has each group's row of the results."""
    several_prompts = len({group.key[1:] for group in groups}) > len({group.probe for group in groups})
    noun = "set of cases" if any(row["brought"] for row in rows) else "probe"
    for model, name in short_names(group.model for group in groups).items():
        of_model = [(group, row) for group, row in zip(groups, rows) if group.model == model]
        by_statement: dict[_Statement, list[str]] = {
            statement: [] for statement in (_INCOMPLETE, _RELIABLE, _ABOVE, _GUESSING, _BLIND, _SAME, _UNREAD)
        }
        for group, row in of_model:
            label = row["source_name"] + f" with {group.prompt}" * several_prompts
            for statement, figures in _statements(score, group, row):
                by_statement[statement].append(f"{label} ({figures})")
        for (says, every), labels in by_statement.items():
            if len(labels) == len(of_model) > FEW:
                yield f"{name} {says} {every} {noun}{f', with {every} prompt' if several_prompts else ''}."
            elif len(labels) > FEW:
                yield f"{name} {says} {len(labels)} of {len(of_model)}: {', '.join(labels)}."
            elif labels:
                yield f"{name} {says} {', '.join(labels)}."


def _statements(score: Score, group: Group, row: Json) -> Iterator[tuple[_Statement, str]]:
    tally = group.tally
    if not tally.complete:
        yield _INCOMPLETE, counted(tally.undecided, "call")
        return
    if unread_share(tally) > MANY_UNREAD:
        shares = {outcome: tally.outcomes[outcome] / tally.planned for outcome in UNREAD}
        yield _UNREAD, ", ".join(f"{share:.0%} {outcome}" for outcome, share in shares.items() if share)
    if row["by_level"]:
        return
    measure, baseline = row["measure"], row["measure"].baseline
    bases = {"equal_weights": " with equal weights", "balanced": " in balanced accuracy"}
    accuracy = f"{measure.estimate:.0%}{bases.get(measure.basis, '')}"
    if standing(measure) == "guessing":
        yield _GUESSING, f"{accuracy} against {baseline:.0%}"
    else:
        if standing(measure) == "reliable":
            yield _RELIABLE, accuracy
        elif baseline is not None:
            yield _ABOVE, f"{accuracy} against {baseline:.0%}"
        yield from _against_blind(score, group)
    # Where a pair's halves have one right answer, that is no fault, and both are then often right.
    unchanged = tally.pair_unchanged or 0
    if unchanged - (tally.pair_consistency or 0) > 0.5:
        pairs = f"{round(unchanged * len(tally.pairs)):,} of {counted(len(tally.pairs), 'pair')}"
        plain = group.factors.get("negated", {}).get(False)
        if plain and plain.correct < MOSTLY * plain.planned:
            pairs += f"; it fails the plain questions too, with {plain.correct:,} of {plain.planned:,} right"
        yield _SAME, pairs


def _against_blind(score: Score, group: Group) -> Iterator[tuple[_Statement, str]]:
    def original(call: Call) -> str:
        return call.case.derived.of if call.case.derived else call.case.id

    if group.control and group.control.complete:
        gain = balanced_difference(score, group.tally, group.control, original)
        if gain and gain.interval[0] <= 0:
            yield _BLIND, f"{gain.accuracy_a:.0%} against {gain.accuracy_b:.0%}"
