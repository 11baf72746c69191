"""From claims to findings: correct across the study, drop restatements, fold repeats, and put in order.

Registered hypotheses and everything else are two families. If there are both, each gets half of the 5%.
Observations are plain descriptions beside them. They rest on counts or uncorrected intervals.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from eyechart.analysis.acuity import RELIABLE
from eyechart.analysis.calls import Calls
from eyechart.analysis.claims import Claim
from eyechart.analysis.inference import by_case, difference, holm
from eyechart.analysis.results import (
    ALPHA,
    MANY_UNREAD,
    UNREAD,
    Finding,
    Group,
    by_probe,
    by_task,
    unread_share,
)
from eyechart.analysis.wording import short_names
from eyechart.core.files import Json
from eyechart.summary.intervals import interval
from eyechart.summary.score import Score
from eyechart.text import counted

MOST_NAMED = 8  # of one probe's groups, when they are summed up under one finding
# Added to an effect's size to rank it: a named way of failing tells more than a bare difference.
_RANK = {"bias": 1.5, "same answer": 0.6, "cliff": 0.5, "lure": 0.5, "blind": 0.5, "one-sided": 0.3}
# What the probes were built to test gets this many times the share of the 5% that an incidental test gets.
MAIN_WEIGHT = 5.0
_NOT_OF_A_FACTOR = ("model", "prompt", "above chance", "below chance")


class Placed(NamedTuple):
    """A claim, and whom it is about."""

    claim: Claim
    model: str | None
    probe: str
    prompt: str | None


class Tested(NamedTuple):
    placed: Placed
    adjusted: float

    @property
    def importance(self) -> float:
        claim = self.placed.claim
        of_all_models = claim.kind == "bias" and self.placed.model is None
        return _RANK.get(claim.kind, 0) + claim.size + (0.5 if of_all_models else 0)


class Findings(NamedTuple):
    ranked: list[tuple[float, Finding]]  # each with its importance
    tests: int


def findings_of(score: Score, claims: Sequence[Placed]) -> Findings:
    writer = _Writer(score)
    hypotheses = [entry for entry in score.study.registration.hypotheses if isinstance(entry, dict)]
    registered: dict[tuple[str, str], list[Placed]] = {_target(entry): [] for entry in hypotheses}
    others = []
    for placed in claims:
        target = placed.probe, placed.claim.factor or ""
        # A table can have a column `model`, `prompt` or `chance`. A hypothesis then means that column alone.
        shadowed = placed.claim.kind in _NOT_OF_A_FACTOR and target in writer.columns
        if target in registered and not shadowed:
            registered[target].append(placed)
        elif placed.claim.explored:
            others.append(placed)
    families = 2 if registered else 1
    chosen = [(placed, 1 / len(tests)) for tests in registered.values() for placed in tests]
    confirmed = _corrected(chosen, families)
    explored = _corrected([(placed, MAIN_WEIGHT if placed.claim.main else 1) for placed in others], families)
    ranked = []
    for entry in hypotheses:
        tests = [
            test for test in confirmed if (test.placed.probe, test.placed.claim.factor) == _target(entry)
        ]
        ranked.append((float("inf"), writer.hypothesis(entry, tests)))
    for alike in _folded([test for test in explored if test.adjusted <= ALPHA]):
        ranked.append((alike[0].importance, writer.finding(alike, confirmatory=False)))
    return Findings(ranked, len(confirmed) + len(explored))


def _target(hypothesis: Json) -> tuple[str, str]:
    return str(hypothesis.get("probe")), str(hypothesis.get("factor"))


def _corrected(weighted: Sequence[tuple[Placed, float]], families: int) -> list[Tested]:
    adjusted = holm([placed.claim.p for placed, _ in weighted], [weight for _, weight in weighted])
    return [Tested(placed, min(1.0, families * p)) for (placed, _), p in zip(weighted, adjusted)]


def _folded(holding: Sequence[Tested]) -> Iterator[list[Tested]]:
    """Lists of like findings, the most important of each first."""
    told: set[Hashable] = set()
    folds: dict[Hashable, list[Tested]] = {}
    for test in sorted(holding, key=lambda test: (-_RANK.get(test.placed.claim.kind, 0), -test.importance)):
        claim, model, probe, prompt = test.placed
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
        self.complete = score.complete
        self.names = short_names(model for model, _, _ in score.groups)
        self.columns = {(case.source, name) for case in score.headline.cases for name in case.factors}
        self.groups = Counter(probe for _, probe, _ in score.groups)
        self.prompts: dict[str, set[str]] = {}
        for _, probe, prompt in score.groups:
            self.prompts.setdefault(probe, set()).add(prompt)

    def finding(self, alike: Sequence[Tested], *, confirmatory: bool) -> Finding:
        (claim, model, probe, prompt), adjusted = lead = alike[0]
        text = f"{self._subject(lead.placed)}: {claim.says}."
        by_group = all(test.placed.probe == probe and test.placed.prompt for test in alike[1:])
        if len(alike) > MOST_NAMED + 1 and by_group:
            apart = sum(test.placed.prompt is not None for test in alike)
            text += f" It holds separately in {apart} of {self.groups[probe]} pairings of model and prompt."
        elif len(alike) > 1:
            others = (
                f"{self._subject(test.placed, lead.placed)}: {test.placed.claim.brief}" for test in alike[1:]
            )
            text += f" Also {'; '.join(others)}."
        also = tuple(self.finding([test], confirmatory=confirmatory) for test in alike[1:])
        holds = adjusted <= ALPHA
        return Finding(
            text, claim.kind, self.study, model, probe, prompt, claim.p, adjusted, confirmatory, holds, also
        )

    def hypothesis(self, entry: Json, tests: Sequence[Tested]) -> Finding:
        probe, factor = _target(entry)
        default = f"accuracy depends on {factor}"
        if factor == "chance" and (probe, factor) not in self.columns:
            default = "accuracy differs from chance"
        stated = f'Registered for {probe}: "{entry.get("claim") or default}".'
        if not tests:
            why = f"these calls have no contrast in {factor}" if self.complete else "calls have no reply"
            text = f"{stated} Not tested: {why}."
            return Finding(text, "hypothesis", self.study, None, probe, None, None, None, True, False)
        holding = sorted(
            (test for test in tests if test.adjusted <= ALPHA), key=lambda test: -test.importance
        )
        if not holding:
            found = self.finding([min(tests, key=lambda test: test.placed.claim.p)], confirmatory=True)
            return replace(found, text=f"{stated} No effect was shown. The nearest test: {found.text}")
        # The claim is free text, so only its reader can tell whether the effect goes the way that it says.
        sentences = (self.finding(alike, confirmatory=True).text for alike in _folded(holding))
        found = self.finding(holding, confirmatory=True)
        return replace(found, text=f"{stated} There is an effect. {' '.join(sentences)}")

    def _subject(self, placed: Placed, beside: Placed | None = None) -> str:
        """Whom a claim is about, less what it shares with the claim that it stands beside."""
        claim, model, probe, prompt = placed
        words = [self.names[model]] if model and not (beside and beside.model == model) else []
        if not model and len(self.names) > 1 and claim.kind != "model":
            words.append("all models together")
        if not (beside and beside.probe == probe):
            words.append(probe)
        if prompt and len(self.prompts[probe]) > 1:
            words.append(f"prompt {prompt}")
        return ", ".join(words) or probe


FEW = 3  # probes; more are counted, or summed up if they are all

# Each statement, in the order shown, and the word for all of a model's probes.
_INCOMPLETE = "has calls with no reply, so nothing is tested, on", "every"
_RELIABLE = f"is right in {RELIABLE:.0%} or more on", "every"
_ABOVE = f"scores above guessing, but under {RELIABLE:.0%}, on", "every"
_GUESSING = "is not distinguishably better than guessing on", "any"
_BLIND = "is not distinguishably better than blind on", "any"
_SAME = "mostly gives both halves of a pair one answer on", "every"
_UNREAD = "often gives no answer that can be read on", "every"
_Statement = tuple[str, str]


def observations(groups: Sequence[Group]) -> Iterator[str]:
    """Of one study's groups."""
    prompts = len(by_task(groups)) > len(by_probe(groups))
    for model, name in short_names(group.model for group in groups).items():
        own = [group for group in groups if group.model == model]
        lists: dict[_Statement, list[str]] = {
            statement: [] for statement in (_INCOMPLETE, _RELIABLE, _ABOVE, _GUESSING, _BLIND, _SAME, _UNREAD)
        }
        for group in own:
            label = f"{group.probe} with {group.prompt}" if prompts else group.probe
            for statement, figures in _statements(group):
                lists[statement].append(f"{label} ({figures})")
        for (says, every), listed in lists.items():
            if len(listed) == len(own) > FEW:
                yield f"{name} {says} {every} probe{f', with {every} prompt' if prompts else ''}."
            elif len(listed) > FEW:
                yield f"{name} {says} {len(listed)} of {len(own)}: {', '.join(listed)}."
            elif listed:
                yield f"{name} {says} {', '.join(listed)}."


def _statements(group: Group) -> Iterator[tuple[_Statement, str]]:
    tally = group.tally
    assert isinstance(tally, Calls)
    if tally.accuracy is None:
        yield _INCOMPLETE, counted(tally.outcomes["error"], "call")
        return
    level, weighted = tally.guessing, tally.equal_weight_accuracy
    accuracy = f"{tally.accuracy:.0%}" if weighted is None else f"{weighted:.0%} with equal weights"
    # The hits are weighted, since unequal trials can lift a pooled accuracy over chance by themselves.
    if level is not None and interval(tally.correct_hits.counts)[0] <= level:
        yield _GUESSING, f"{accuracy} against {level:.0%}"
    else:
        if (weighted or tally.accuracy) >= RELIABLE:
            yield _RELIABLE, accuracy
        elif level is not None:
            yield _ABOVE, f"{accuracy} against {level:.0%}"
        yield from _against_blind(group)
    # Where a pair's halves have one right answer, that is no fault, and both are then often right.
    unchanged = tally.pair_unchanged or 0
    if unchanged - (tally.pair_consistency or 0) > 0.5:
        yield _SAME, f"{round(unchanged * len(tally.pairs)):,} of {counted(len(tally.pairs), 'pair')}"
    if unread_share(tally) > MANY_UNREAD:
        shares = {outcome: tally.outcomes[outcome] / tally.planned for outcome in UNREAD}
        yield _UNREAD, ", ".join(f"{share:.0%} {outcome}" for outcome, share in shares.items() if share)


def _against_blind(group: Group) -> Iterator[tuple[_Statement, str]]:
    if group.control and group.control.complete:
        sighted = by_case(group.tally, lambda call: call.case.id)
        gain = difference(
            sighted, by_case(group.control, lambda call: call.case.derived and call.case.derived.of)
        )
        if gain and gain.interval[0] <= 0:
            yield _BLIND, f"{gain.accuracy_a:.0%} against {gain.accuracy_b:.0%}"
