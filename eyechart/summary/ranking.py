"""What is ranked, with what, and in which order. No row of a ranking pools two models or two prompts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.protocols import at
from eyechart.core.records import ANSWERS, Case
from eyechart.summary.costs import latency, per_thousand, spent
from eyechart.summary.measure import measure, weighted
from eyechart.summary.reach import Ladders, Reach, shared_reaches
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, Tally, group_key
from eyechart.summary.thresholds import ladder_identity


class Entry(NamedTuple):
    """One model of a study, with one of its prompts."""

    score: Score
    model: str
    prompt: str | None  # None if its sources have prompts of different names
    groups: list[GroupKey]  # its degradations too
    fixed: bool  # whether any of its sources has a fixed design
    tally: Tally  # the original cases of those that have; if none has, the calls of its ladders
    ladders: Ladders  # its adaptive sources and its degradations

    @property
    def answer(self) -> str:
        return self.score.planned[self.model].answer


class Ranking(NamedTuple):
    """The three lists are in one order, the best first."""

    rows: list[Json]
    entries: list[Entry]
    reaches: list[Reach | None]


def by_level(score: Score, source: str) -> bool:
    """Returns whether a source is shown only level by level, as an adaptive one and a degradation are."""
    ladder = score.study.registration.sources[source].ladder
    return source in score.adaptive or bool(ladder and ladder.of)


def entries(
    score: Score, shown: Callable[[GroupKey], bool] = lambda key: True, *, by_prompt: bool = True
) -> Iterator[Entry]:
    """Yields the entries in the plan's order. A source with one prompt counts in each of a model's entries.

    They have one kind of answer: what models say, if any that is shown was asked that.
    """
    tallies = score.groups | {key: copies for key, copies in score.copies.items() if by_level(score, key[1])}
    fits = {(fit.model, fit.source, fit.prompt): fit for fit in score.thresholds}
    answers = {key[0]: score.planned[key[0]].answer for key in tallies if shown(key)}
    ranked = min(answers.values(), key=ANSWERS.index, default=None)
    for model in (model for model in score.models if answers.get(model) == ranked):
        asked = [key for key in tallies if key[0] == model and shown(key)]
        prompts = Counter(source for _, source, _ in asked)
        varied: list[str | None] = [key[2] for key in asked if by_prompt and prompts[key[1]] > 1]
        for prompt in dict.fromkeys(varied or [None] * bool(asked)):
            keys = [key for key in asked if prompt in (None, key[2]) or prompts[key[1]] == 1]
            fixed = [key for key in keys if not by_level(score, key[1])]
            tally, *others = (tallies[key] for key in fixed or keys)
            if others:  # a tally that stands alone keeps the figures that were worked out for it
                tally = tally.of(scored for part in (tally, *others) for scored in part)
            ladders: Ladders = {
                (identity, prompt is None and prompts[key[1]] > 1 and key[2]): fits[key]
                for key in keys
                if key in fits and key not in fixed
                for identity in [ladder_identity(score.study.registration.sources[key[1]])]
            }
            names = {key[2] for key in keys}
            named = names.pop() if len(names) == 1 else prompt
            yield Entry(score, model, named, keys, bool(fixed), tally, ladders)


def alike(studies: Sequence[list[Entry]]) -> list[list[Entry]]:
    """Returns the entries of some studies, put together where they can be ranked together.

    Studies with a fixed design must have the same cases. Those with none must all share half of each
    one's ladders, or one short study would decide which ladders rank the others.
    """
    together: list[tuple[frozenset[Hashable], frozenset[Hashable], list[Entry]]] = []
    for study_entries in filter(None, studies):
        fixed = (entry for entry in study_entries if entry.fixed and len(studies) > 1)
        cases = frozenset(case_identity(case) for entry in fixed for case in entry.tally.cases)
        ladders = frozenset(key for entry in study_entries for key in entry.ladders)
        for place, (their_cases, their_ladders, members) in enumerate(together):
            most = max(len(entry.ladders) for entry in (*members, *study_entries))
            same = cases == their_cases and study_entries[0].answer == members[0].answer
            if same and (cases or 2 * len(ladders & their_ladders) >= max(most, 1)):
                together[place] = cases, ladders & their_ladders, [*members, *study_entries]
                break
        else:
            together.append((cases, ladders, study_entries))
    return [members for _, _, members in together]


def case_identity(case: Case) -> Hashable:
    """Returns a value that is equal for cases of two studies that show, ask and expect the same."""
    parts = tuple(part if isinstance(part, str) else part.digest for part in case.parts)
    checks = [(target.answer, target.tolerance, target.accepted, target.checks) for target in case.targets]
    return case.source, parts, case.system, repr(checks), None if case.images else case.id


def rank(members: Sequence[Entry]) -> Ranking:
    """Ranks by the estimate, or by reach if no source has a fixed design. Ties keep their order.

    An entry that lacks a reply comes after those that have them all.
    """
    reaches, shared = shared_reaches([entry.ladders for entry in members])
    rows = [_row(entry, reach, shared) for entry, reach in zip(members, reaches)]
    by_accuracy = any(entry.fixed for entry in members)

    def merit(place: int) -> tuple[bool, float]:
        share = rows[place]["measure"].estimate if by_accuracy else rows[place]["reach"]
        return members[place].tally.complete, -1 if share is None else share

    order = sorted(range(len(rows)), key=merit, reverse=True)
    return Ranking([rows[i] for i in order], [members[i] for i in order], [reaches[i] for i in order])


def _row(entry: Entry, reach: Reach | None, shared: int) -> Json:
    score, tally, figure = entry.score, entry.tally, measure(entry.score, entry.tally)
    price, calls = at(score.study.contents.run, "prices", entry.model), [scored.call for scored in tally]
    billed = [call for call, _, _ in score.models[entry.model] if group_key(call) in entry.groups]
    balanced = figure if figure.basis == "balanced" or not entry.fixed else weighted(tally, score.classes)
    return {
        "study": score.name,
        "model": entry.model,
        "prompt": entry.prompt,
        "answer": entry.answer,
        "planned": tally.planned,
        "correct": tally.correct,
        "accuracy": tally.accuracy if entry.fixed else None,
        "interval": tally.interval if entry.fixed else None,
        "equal_weight_accuracy": tally.equal_weight_accuracy if entry.fixed else None,
        "balanced_accuracy": balanced.estimate if balanced.basis == "balanced" else None,
        "cost": spent(price, billed),
        "cost_per_thousand": per_thousand(price, calls),
        "latency_ms": latency(calls),
        "input_tokens": tally.usage.input_tokens,
        "output_tokens": tally.usage.output_tokens,
        "reach": reach and reach.share,
        "reach_interval": reach and reach.interval,
        "ladders": {
            "asked": len(entry.ladders),
            "measured": sum(fit.reach is not None for fit in entry.ladders.values()),
            "shared": shared,
        },
        "factors": dict(score.planned[entry.model].factors),
        "measure": figure,
        "groups": entry.groups,
    }
