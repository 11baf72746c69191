"""From claims to findings: correct across the study, drop restatements, fold repeats, and put in order.

Registered hypotheses and everything else are two families. If there are both, each gets half of the 5%.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from eyechart.analysis.claims import Placed
from eyechart.analysis.inference import holm
from eyechart.analysis.results import ALPHA, Finding
from eyechart.analysis.wording import short_names
from eyechart.scoring.tally import Score

MOST_NAMED = 8  # of one probe's groups, when they are summed up under one finding
# Added to an effect's size to rank it: a named way of failing tells more than a bare difference.
_RANK = {"bias": 1.5, "same answer": 0.6, "cliff": 0.5, "lure": 0.5, "blind": 0.5, "one-sided": 0.3}
# What the probes were built to test gets this many times the share of the 5% that an incidental test gets.
MAIN_WEIGHT = 5.0
_NOT_OF_A_FACTOR = ("model", "prompt", "above chance", "below chance")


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
    hypotheses = [
        entry for entry in score.study.registration.header.get("hypotheses", ()) if isinstance(entry, dict)
    ]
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


def _target(hypothesis: dict[str, Any]) -> tuple[str, str]:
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
        self.study = score.study.name
        self.complete = score.complete
        self.names = short_names(model for model, _, _ in score.groups)
        self.columns = {(case["probe"], name) for case in score.headline.cases for name in case["factors"]}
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

    def hypothesis(self, entry: dict[str, Any], tests: Sequence[Tested]) -> Finding:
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
