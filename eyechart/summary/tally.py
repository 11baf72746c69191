"""The figures of some outcomes. Accuracy is correct over planned; an undecided call leaves only a range."""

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
    """The tokens that some replies report, and the models that served them."""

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
        counts = Counter(outcome for _, outcome, _ in scored)
        self.outcomes = {outcome: counts[outcome] for outcome in OUTCOMES}
        self.outcomes |= {UNSCORED: counts[UNSCORED]} if counts[UNSCORED] else {}
        self.undecided = counts["error"] + counts[UNSCORED]
        self.correct = counts["correct"]
        # A call that was given up has no reply, and none is awaited.
        errors = (call for call, outcome, _ in scored if outcome == "error") if counts["error"] else ()
        self.answered = all(call.given_up for call in errors)
        self.complete = self.answered and not counts[UNSCORED]

    def __iter__(self) -> Iterator[Scored]:
        return iter(self.scored)

    def by(self, key: Callable[[Call], Key | None]) -> dict[Key, Tally]:
        """Returns a tally for each value of `key`, in order of appearance, less the calls that give None."""
        parts: dict[Key, list[Scored]] = {}
        for scored in self.scored:
            if (value := key(scored.call)) is not None:
                parts.setdefault(value, []).append(scored)
        return {value: self if len(part) == self.planned else self.of(part) for value, part in parts.items()}

    def of(self, scored: Iterable[Scored]) -> Tally:
        """Returns a tally of other calls of the same study."""
        return Tally(list(scored), self.rules, self.cluster)

    def only(self, keep: Callable[[Call], object]) -> Tally:
        return self.of(scored for scored in self.scored if keep(scored.call))

    def counts(self, key: Callable[[Call], Key]) -> dict[Key, list[int]]:
        """Returns [correct, planned] for each value of `key`."""
        counts: dict[Key, list[int]] = {}
        for call, outcome, _ in self.scored:
            count = counts.get(value := key(call)) or counts.setdefault(value, [0, 0])
            count[0] += outcome == "correct"
            count[1] += 1
        return counts

    @cached_property
    def cases(self) -> list[Case]:
        return list({call.case.id: call.case for call, _, _ in self.scored}.values())

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.planned if self.complete else None

    @property
    def accuracy_range(self) -> tuple[float, float]:
        """Returns the lowest and highest accuracy still possible."""
        return self.correct / self.planned, (self.correct + self.undecided) / self.planned

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        if not self.complete:
            return None
        return interval(self.counts(lambda call: self.cluster[call.case.id]).values())

    @cached_property
    def equal_weight_accuracy(self) -> float | None:
        """Returns the mean accuracy of each (model, prompt, case), or None if all have as many calls."""
        if not self.complete or len({scored.call.arm.reps for scored in self.scored}) < 2:
            return None
        cells = self.counts(lambda call: (call.model, call.prompt, call.case.id))
        return self._mean(correct / planned for correct, planned in cells.values())

    @cached_property
    def soft_scores(self) -> dict[str, float]:
        """Returns the mean credit of the targets of each kind that gives partial credit."""
        credits: dict[str, list[float]] = {}
        for call, _, marks in self.scored:
            for target, mark in zip(call.case.targets, marks):
                if mark.credit is not None and not (target.field or "").endswith("#"):  # a list's length
                    credits.setdefault(target.kind, []).append(mark.credit)
        return {kind: math.fsum(values) / len(values) for kind, values in credits.items() if self.complete}

    @property
    def soft_score(self) -> float | None:
        """Returns None where kinds differ, since a count's credit and a VQA accuracy are not on one scale."""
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
        """Returns the accuracy of each JSON field. A list's entries count as one, such as `items.*.price`."""
        by_field: dict[str, list[bool]] = {}
        for call, _, marks in self.scored:
            for target, mark in zip(call.case.targets, marks):
                if target.field:
                    by_field.setdefault(field_name(target.field), []).append(mark.outcome == "correct")
        return {name: sum(hits) / len(hits) for name, hits in by_field.items() if self.complete}

    @cached_property
    def items(self) -> dict[str, Json]:
        return item_figures(self.scored) if self.complete else {}

    @cached_property
    def reasons(self) -> dict[str, int]:
        """Returns how many replies are unreadable for each reason, the commonest first."""
        reasons = (
            next((mark.reason for mark in marks if mark.outcome == outcome), None)
            for _, outcome, marks in self.scored
            if outcome == "unreadable"
        )
        return dict(Counter(filter(None, reasons)).most_common())

    @property
    def from_prose(self) -> int:
        """Returns how many answers were read from prose, and not from a stated answer."""
        return sum(any(mark.prose for mark in scored.marks) for scored in self.scored)

    @cached_property
    def pairs(self) -> list[list[Scored]]:
        """Returns the halves of each pair, for each model, prompt and rep that was asked both."""
        halves: dict[Hashable, list[Scored]] = {}
        for half in self.scored:
            if pair := pair_of(half.call.case):
                halves.setdefault((pair, half.call.model, half.call.prompt, half.call.rep), []).append(half)
        return [pair for pair in halves.values() if len(pair) > 1]

    @property
    def pair_consistency(self) -> float | None:
        """Returns the share of pairs with both halves right."""
        return self._mean(all(half.outcome == "correct" for half in pair) for pair in self.pairs)

    @property
    def pair_unchanged(self) -> float | None:
        """Returns the share of pairs whose halves were read as the same answer."""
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
        """Returns, for each lure, the share of the calls that offered it which wrongly took it."""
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
        responses = [call.response for call, _, _ in self.scored if call.reply is not None]
        return Usage(
            sum(response.input_tokens for response in responses),
            sum(response.output_tokens for response in responses),
            dict(Counter(response.served for response in responses if response.served)),
        )

    def _mean(self, values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return math.fsum(known) / len(known) if known and self.complete else None
