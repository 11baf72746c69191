"""From marks to figures. Accuracy is correct over planned; with any error there is a range and no figure."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from eyechart.errors import InputError
from eyechart.evidence.calls import Call
from eyechart.evidence.encoding import sha256
from eyechart.evidence.study import Study
from eyechart.protocols.base import Json
from eyechart.scoring.baselines import best_constant, lures_taken, mean_chance
from eyechart.scoring.custom import Code
from eyechart.scoring.intervals import clusters, interval, pair_of
from eyechart.scoring.marks import OUTCOMES, Mark, mark_calls, require_checks

Key = TypeVar("Key", bound=Hashable)


class Tally:
    """The figures of some of a study's calls. Each is worked out when first asked for."""

    def __init__(
        self, calls: Sequence[Call], marks: Sequence[Mark], rules: Json, cluster: dict[str, str]
    ) -> None:
        self.calls = calls
        self.marks = marks
        self.rules = rules
        self.cluster = cluster  # by case id
        self.planned = len(calls)
        counts = Counter(mark.outcome for mark in marks)
        self.outcomes = {outcome: counts[outcome] for outcome in OUTCOMES}
        self.correct = counts["correct"]
        self.complete = not counts["error"]

    def __iter__(self) -> Iterator[tuple[Call, Mark]]:
        return zip(self.calls, self.marks)

    def by(self, key: Callable[[Call], Key | None]) -> dict[Key, Tally]:
        """A tally for each value of `key`, in order of appearance. Calls that give None are left out."""
        parts: dict[Key, tuple[list[Call], list[Mark]]] = {}
        for call, mark in self:
            if (value := key(call)) is not None:
                calls, marks = parts.get(value) or parts.setdefault(value, ([], []))
                calls.append(call)
                marks.append(mark)
        return {value: Tally(*part, self.rules, self.cluster) for value, part in parts.items()}

    def counts(self, key: Callable[[Call], Key]) -> dict[Key, list[int]]:
        """[correct, planned] for each value of `key`."""
        counts: dict[Key, list[int]] = {}
        for call, mark in self:
            count = counts.get(value := key(call)) or counts.setdefault(value, [0, 0])
            count[0] += mark.outcome == "correct"
            count[1] += 1
        return counts

    @cached_property
    def cases(self) -> list[Json]:
        return list({call.case["id"]: call.case for call in self.calls}.values())

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.planned if self.complete else None

    @property
    def accuracy_range(self) -> tuple[float, float]:
        """The lowest and highest accuracy still possible."""
        return self.correct / self.planned, (self.correct + self.outcomes["error"]) / self.planned

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        cluster = self.cluster
        return (
            interval(self.counts(lambda call: cluster[call.case["id"]]).values()) if self.complete else None
        )

    @cached_property
    def equal_weight_accuracy(self) -> float | None:
        """With each (model, prompt, case) weighted equally; None if all have as many calls."""
        if not self.complete or len({call.arm.reps for call in self.calls}) < 2:
            return None
        cells = self.counts(lambda call: (call.arm.model, call.arm.prompt, call.case["id"]))
        return self._mean(correct / planned for correct, planned in cells.values())

    @property
    def soft_score(self) -> float | None:
        return self._mean(mark.credit for mark in self.marks)

    @property
    def character_error_rate(self) -> float | None:
        return self._mean(mark.error_rate for mark in self.marks)

    @cached_property
    def pairs(self) -> list[list[Mark]]:
        """The marks of the halves of each pair, for each model, prompt and rep that was asked both."""
        halves: dict[Hashable, list[Mark]] = {}
        for (case, arm, rep, _, _), mark in self:
            if "pair" in case:
                halves.setdefault((pair_of(case), arm.model, arm.prompt, rep), []).append(mark)
        return [marks for marks in halves.values() if len(marks) > 1]

    @property
    def pair_consistency(self) -> float | None:
        """The share of pairs with both halves right."""
        return self._mean(all(mark.outcome == "correct" for mark in pair) for pair in self.pairs)

    @property
    def pair_unchanged(self) -> float | None:
        """The share of pairs whose halves were read as the same answer."""
        return self._mean(
            first.read is not None and all(mark.read == first.read for mark in rest)
            for first, *rest in self.pairs
        )

    @property
    def chance(self) -> float | None:
        return mean_chance(self.cases)

    @cached_property
    def best_constant(self) -> tuple[Any, float] | None:
        return best_constant(self.rules, self.cases)

    @cached_property
    def lure_rates(self) -> dict[str, float]:
        """For each lure, the share of the calls that offered it which wrongly took it."""
        offered: Counter[str] = Counter()
        taken: Counter[str] = Counter()
        for call, mark in self:
            if "lures" in call.case:
                offered.update(call.case["lures"].keys())
                if mark.outcome == "wrong":
                    taken.update(lures_taken(self.rules, call.case, mark.read))
        return {name: taken[name] / offered[name] for name in sorted(offered)} if self.complete else {}

    def _mean(self, values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return math.fsum(known) / len(known) if known and self.complete else None


class Score:
    """A study's tallies. Controls are kept apart from the headline."""

    def __init__(self, study: Study, everything: Tally, *, reread: bool) -> None:
        self.study = study
        self.everything = everything
        self.reread = reread  # by other rules than the registered ones
        parts = everything.by(lambda call: "control" in call.case)
        self.headline = parts[False]
        # Both by (model, probe, prompt).
        self.groups = self.headline.by(_group)
        self.controls = parts[True].by(_group) if True in parts else {}

    @property
    def complete(self) -> bool:
        return self.everything.complete

    def caveats(self) -> list[str]:
        """What must be said wherever one of these figures is shown."""
        notes = self.study.caveats()
        if self.reread:
            notes.append("re-read with this release's rules: not the registered reading")
        if (weighted := self.headline.equal_weight_accuracy) is not None:
            reps = sorted({arm.reps for arm in self.study.plan.arms})
            notes.append(
                f"cells have unequal trials ({reps[0]} to {reps[-1]}): accuracy is "
                f"{self.headline.accuracy:.1%} pooled and {weighted:.1%} with cells weighted equally"
            )
        return notes

    def pinned_form(self) -> Json:
        """The `tally` of a pins file."""
        outcomes = "\n".join([*(mark.outcome for mark in self.everything.marks), ""])
        return {
            "correct": self.headline.correct,
            "planned": self.headline.planned,
            "outcomes_sha256": sha256(outcomes.encode()),
        }


def score(study: Study, code: Code = (), rules: Json | None = None) -> Score:
    """Score by the registered rules, or re-read by others."""
    if all("control" in call.case for call in study.calls):
        raise InputError(f"{study.name} has no calls to score; record some with: eyechart run --inputs STUDY")
    require_checks(study)
    used = rules or study.registration.header["rules"]
    marks = mark_calls(study, used, code)
    everything = Tally(study.calls, marks, used, clusters(study.registration.cases.values()))
    return Score(study, everything, reread=rules is not None)


def _group(call: Call) -> tuple[str, str, str]:
    return call.arm[:3]
