"""From outcomes to figures. Accuracy is correct over planned; an undecided call leaves only a range."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from eyechart.core.files import Json
from eyechart.core.records import OUTCOMES, UNSCORED, Call, Case, Scored
from eyechart.summary.baselines import best_constant, error_rate, lures_taken, mean_chance
from eyechart.summary.intervals import interval, pair_of
from eyechart.summary.items import field_name, item_figures

GroupKey = tuple[str, str, str]  # a model, a source and a prompt
Key = TypeVar("Key", bound=Hashable)


def group_key(call: Call) -> GroupKey:
    return call.model, call.case.source, call.prompt


class Usage(NamedTuple):
    """What some replies say of themselves."""

    input_tokens: int
    output_tokens: int
    served: dict[str, int]


class Tally:
    """The figures of some of a study's calls. Each is worked out when first asked for."""

    def __init__(self, scored: Sequence[Scored], rules: Json, cluster: dict[str, str]) -> None:
        self.scored = scored
        self.rules = rules
        self.cluster = cluster  # by case id
        self.planned = len(scored)
        counts = Counter(each.outcome for each in scored)
        self.outcomes = {outcome: counts[outcome] for outcome in OUTCOMES}
        self.outcomes |= {UNSCORED: counts[UNSCORED]} if counts[UNSCORED] else {}
        self.undecided = counts["error"] + counts[UNSCORED]
        self.correct = counts["correct"]
        # A call that was given up has no reply, and none is awaited.
        errors = (each.call for each in scored if each.outcome == "error") if counts["error"] else ()
        self.answered = all(call.given_up for call in errors)
        self.complete = self.answered and not counts[UNSCORED]

    def __iter__(self) -> Iterator[Scored]:
        return iter(self.scored)

    def by(self, key: Callable[[Call], Key | None]) -> dict[Key, Tally]:
        """A tally for each value of `key`, in order of appearance. Calls that give None are left out."""
        parts: dict[Key, list[Scored]] = {}
        for each in self.scored:
            if (value := key(each.call)) is not None:
                parts.setdefault(value, []).append(each)
        return {value: self if len(part) == self.planned else self.of(part) for value, part in parts.items()}

    def of(self, scored: Iterable[Scored]) -> Tally:
        """A tally of other calls of the same study."""
        return Tally(list(scored), self.rules, self.cluster)

    def only(self, keep: Callable[[Call], object]) -> Tally:
        return self.of(each for each in self.scored if keep(each.call))

    def counts(self, key: Callable[[Call], Key]) -> dict[Key, list[int]]:
        """[correct, planned] for each value of `key`."""
        counts: dict[Key, list[int]] = {}
        for call, outcome, _ in self.scored:
            count = counts.get(value := key(call)) or counts.setdefault(value, [0, 0])
            count[0] += outcome == "correct"
            count[1] += 1
        return counts

    @cached_property
    def cases(self) -> list[Case]:
        return list({each.call.case.id: each.call.case for each in self.scored}.values())

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.planned if self.complete else None

    @property
    def accuracy_range(self) -> tuple[float, float]:
        """The lowest and highest accuracy still possible."""
        return self.correct / self.planned, (self.correct + self.undecided) / self.planned

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        if not self.complete:
            return None
        return interval(self.counts(lambda call: self.cluster[call.case.id]).values())

    @cached_property
    def equal_weight_accuracy(self) -> float | None:
        """With each (model, prompt, case) weighted equally; None if all have as many calls."""
        if not self.complete or len({each.call.arm.reps for each in self.scored}) < 2:
            return None
        cells = self.counts(lambda call: (call.model, call.prompt, call.case.id))
        return self._mean(correct / planned for correct, planned in cells.values())

    @cached_property
    def soft_scores(self) -> dict[str, float]:
        """By kind, the mean credit of the targets of that kind. Kinds without partial credit are left out."""
        credits: dict[str, list[float]] = {}
        for call, _, marks in self.scored:
            for target, mark in zip(call.case.targets, marks):
                if mark.credit is not None and not (target.field or "").endswith("#"):  # a list's length
                    credits.setdefault(target.kind, []).append(mark.credit)
        return {kind: math.fsum(own) / len(own) for kind, own in credits.items() if self.complete}

    @property
    def soft_score(self) -> float | None:
        """None where kinds differ, since a count's credit and a VQA accuracy are not on one scale."""
        return next(iter(self.soft_scores.values())) if len(self.soft_scores) == 1 else None

    @cached_property
    def character_error_rate(self) -> float | None:
        return self._mean(
            error_rate(self.rules, target, mark.read)
            for call, _, marks in self.scored
            for target, mark in zip(call.case.targets, marks)
            if mark.read is not None or not call.response.marked  # a source's mark alone shows no text
        )

    @cached_property
    def fields(self) -> dict[str, float]:
        """The accuracy of each JSON field. A list's entries count as one, such as `items.*.price`."""
        marks: dict[str, list[bool]] = {}
        for call, _, own in self.scored:
            for target, mark in zip(call.case.targets, own):
                if target.field:
                    marks.setdefault(field_name(target.field), []).append(mark.outcome == "correct")
        return {name: sum(own) / len(own) for name, own in marks.items() if self.complete}

    @cached_property
    def items(self) -> dict[str, Json]:
        return item_figures(self.scored) if self.complete else {}

    @cached_property
    def reasons(self) -> dict[str, int]:
        """Why the unreadable replies are so, the commonest first."""
        found = (
            next((mark.reason for mark in marks if mark.outcome == outcome), None)
            for _, outcome, marks in self.scored
            if outcome == "unreadable"
        )
        return dict(Counter(filter(None, found)).most_common())

    @property
    def from_prose(self) -> int:
        """How many answers were read from prose, and not from a stated answer."""
        return sum(any(mark.prose for mark in each.marks) for each in self.scored)

    @cached_property
    def pairs(self) -> list[list[Scored]]:
        """The halves of each pair, for each model, prompt and rep that was asked both."""
        halves: dict[Hashable, list[Scored]] = {}
        for each in self.scored:
            if pair := pair_of(each.call.case):
                halves.setdefault((pair, each.call.model, each.call.prompt, each.call.rep), []).append(each)
        return [pair for pair in halves.values() if len(pair) > 1]

    @property
    def pair_consistency(self) -> float | None:
        """The share of pairs with both halves right."""
        return self._mean(all(half.outcome == "correct" for half in pair) for pair in self.pairs)

    @property
    def pair_unchanged(self) -> float | None:
        """The share of pairs whose halves were read as the same answer."""
        return self._mean(
            first.read is not None and all(half.read == first.read for half in rest)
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
        for call, _, marks in self.scored:
            for target, mark in zip(call.case.targets, marks):
                if target.lures:
                    offered.update(target.lures.keys())
                    taken.update(
                        lures_taken(self.rules, target, mark.read) if mark.outcome == "wrong" else ()
                    )
        return {name: taken[name] / offered[name] for name in sorted(offered)} if self.complete else {}

    @cached_property
    def usage(self) -> Usage:
        responses = [each.call.response for each in self.scored if each.call.reply is not None]
        return Usage(
            sum(response.input_tokens for response in responses),
            sum(response.output_tokens for response in responses),
            dict(Counter(response.served for response in responses if response.served)),
        )

    def _mean(self, values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return math.fsum(known) / len(known) if known and self.complete else None
