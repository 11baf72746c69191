"""Choosing a model and guarding it: the ranking that every output shows, and the gate on accuracy."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from eyechart.core.protocols import at
from eyechart.core.records import EMPTY, OUTCOMES, Call
from eyechart.errors import InputError
from eyechart.summary.intervals import interval
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, Tally
from eyechart.summary.wording import EQUAL_WEIGHTS, accuracy_text
from eyechart.text import TextTable, money, percent, span

BATCH_SHARE = 0.5  # of the price, at every provider that has batches
REACH_NOTE = (
    "Reach is how far up a ladder of difficulty the model's threshold lies, from 0% at the easiest level to "
    "100% at the hardest, averaged over the ladders that gave one."
)


class Accuracy(NamedTuple):
    share: float
    interval: tuple[float, float]


def weighted_accuracy(tally: Tally) -> Accuracy | None:
    """The accuracy that is drawn, ranked and put in words. None unless every call has a reply.

    Cases count equally, since unequal trials can lift a pooled accuracy over guessing by themselves.
    """
    if tally.accuracy is None or tally.interval is None:
        return None
    if tally.equal_weight_accuracy is None:
        return Accuracy(tally.accuracy, tally.interval)
    fewest = min(each.call.arm.reps for each in tally)
    counts: dict[str, list[Any]] = {}
    for call, outcome, _ in tally:
        count = counts.setdefault(tally.cluster[call.case.id], [0, 0])
        count[0] += (outcome == "correct") * fewest / call.arm.reps
        count[1] += fewest / call.arm.reps
    return Accuracy(tally.equal_weight_accuracy, interval(counts.values()))


class Ranked(NamedTuple):
    """A model, with the figures that it is ranked and chosen by."""

    model: str
    tasks: list[tuple[str, str]]  # the sources and prompts that it was asked
    fixed: bool  # whether any of them has a fixed design
    tally: Tally  # the original cases of those that have; if none has, the calls of its ladders
    reaches: dict[tuple[str, str], float]  # on each adaptive or degraded ladder that gave a threshold
    everything: Tally  # all its calls, controls and copies included
    cost: float | None  # of all its replies, in the currency of its price; None without a price
    latency_ms: dict[str, float | None]  # median and p95

    @property
    def accuracy(self) -> Accuracy | None:
        return weighted_accuracy(self.tally) if self.fixed else None

    @property
    def reach(self) -> float | None:
        return fmean(self.reaches.values()) if self.reaches else None

    @property
    def cost_per_thousand(self) -> float | None:
        return self.cost and 1000 * self.cost / self.everything.planned


def ranking(score: Score, groups: Collection[GroupKey] | None = None) -> list[Ranked]:
    """The best first: by accuracy, or by reach if no source has a fixed design. Ties keep the plan's order.

    With `groups`, only those count.
    """
    models = list(in_plan_order(score, groups))
    by_accuracy = any(model.fixed for model in models)

    def merit(model: Ranked) -> float:
        if by_accuracy:
            return accuracy.share if (accuracy := model.accuracy) else -1
        return -1 if model.reach is None else model.reach

    return sorted(models, key=merit, reverse=True)


def in_plan_order(score: Score, groups: Collection[GroupKey] | None = None) -> Iterator[Ranked]:
    sources = score.study.registration.sources
    degraded = {name for name, source in sources.items() if source.ladder and source.ladder.of}
    ladders = score.adaptive | degraded
    tallies = {**{key: tally for key, tally in score.copies.items() if key[1] in degraded}, **score.groups}
    for model, everything in score.models.items():
        own = {
            key[1:]: tally
            for key, tally in tallies.items()
            if key[0] == model and (groups is None or key in groups)
        }
        if not own:
            continue
        fixed = [tally for (source, _), tally in own.items() if source not in ladders]
        parts = fixed or list(own.values())
        tally = parts[0]  # as it is, it keeps the figures that were worked out for it
        if len(parts) > 1:
            tally = Tally([each for part in parts for each in part], score.rules, everything.cluster)
        reaches = {
            (fit.source, fit.prompt): fit.reach
            for fit in score.thresholds
            if fit.model == model
            and fit.source in ladders
            and (fit.source, fit.prompt) in own
            and fit.reach is not None
        }
        calls = [each.call for each in everything]
        durations = sorted(call.duration_ms for call in calls if call.duration_ms is not None)
        latency = {"median": _quantile(durations, 0.5), "p95": _quantile(durations, 0.95)}
        spent = _spent(at(score.study.contents.run, "prices", model), calls)
        yield Ranked(model, list(own), bool(fixed), tally, reaches, everything, spent, latency)


def ranking_table(models: Sequence[Ranked], names: Mapping[str, str] = EMPTY) -> TextTable:
    """Without the columns that would be empty. A model that is not in `names` goes by its whole name."""
    by_accuracy = any(model.fixed for model in models)
    rows = [{"Model": names.get(each.model, each.model), **_cells(each, by_accuracy)} for each in models]
    note = "" if by_accuracy else REACH_NOTE
    if any(model.tally.equal_weight_accuracy is not None for model in models):
        note += f"{EQUAL_WEIGHTS} The counts are of every call."
    if len({frozenset(model.tasks) for model in models}) > 1:
        note += " The models were not all asked the same probes and prompts."
    if any(model.cost is not None for model in models):
        note += " Cost is of all a model's calls, in the currency of its price."
    table = TextTable("Ranking", list(rows[0]), [list(row.values()) for row in rows], note=note.strip())
    return table.trimmed(("-", "0", "0.00 s"))


def _cells(model: Ranked, by_accuracy: bool) -> dict[str, str]:
    tally, accuracy, usage = model.tally, model.accuracy, model.everything.usage
    if by_accuracy:
        cells = {
            "Accuracy": percent(accuracy and accuracy.share) if tally.complete else accuracy_text(tally),
            "95% interval": span(accuracy and accuracy.interval),
            "Correct": f"{tally.correct:,} of {tally.planned:,}",
            "Wrong": f"{tally.outcomes['wrong']:,}",
        }
    else:
        cells = {
            "Reach": reach_text(model),
            "Ladders": f"{len(model.reaches)} of {len(model.tasks)}",
            "Calls": f"{tally.planned:,}",
        }
    tokens = f"{usage.input_tokens:,} / {usage.output_tokens:,}"
    median, slow = ("-" if ms is None else f"{ms / 1000:,.2f} s" for ms in model.latency_ms.values())
    return {
        **cells,
        **{name.capitalize(): f"{tally.outcomes[name]:,}" for name in OUTCOMES[2:]},
        "Tokens in / out": tokens if usage.input_tokens or usage.output_tokens else "-",
        "Cost": money(model.cost),
        "Per 1,000 calls": money(model.cost_per_thousand),
        "Median time": median,
        "95% within": slow,
    }


def reach_text(model: Ranked) -> str:
    return "-" if model.reach is None else f"{model.reach:.0%}"


def gate(score: Score, least: float) -> Iterator[tuple[str, bool, str]]:
    """For each model with a fixed design and every reply: its name, whether it passes, and why."""
    if not 0 <= least <= 1:
        raise InputError(f"the least accuracy must be from 0 to 1, such as 0.9, not {least}")
    if not score.fixed:
        raise InputError(
            f"{score.name} is adaptive, so it has thresholds and no accuracy to hold to a minimum"
        )
    for model, tally in score.fixed.items():
        if tally.accuracy is None or tally.interval is None:
            continue
        passes = tally.accuracy >= least
        verdict = (
            f"{percent(tally.accuracy)} {'reaches' if passes else 'is under'} the minimum of {percent(least)}"
        )
        if tally.interval[0] < least < tally.interval[1]:
            verdict += f"; the study is too small to tell: the 95% interval is {span(tally.interval)}"
        yield model, passes, verdict


def cost(price: object, input_tokens: float, output_tokens: int, *, batched: bool = False) -> float | None:
    """A price is {input, output}, each for a million tokens. None for anything else in its place."""
    sent, made = at(price, "input"), at(price, "output")
    usable = all(type(each) in (int, float) and 0 <= each < 1e12 for each in (sent, made))
    share = BATCH_SHARE if batched else 1
    return share * (sent * input_tokens + made * output_tokens) / 1e6 if usable else None


def _spent(price: object, calls: Sequence[Call]) -> float | None:
    total = 0.0
    for batched in (False, True):
        paid = [call.response for call in calls if call.reply is not None and bool(call.batch) == batched]
        used = sum(each.input_tokens for each in paid), sum(each.output_tokens for each in paid)
        if (part := cost(price, *used, batched=batched)) is None:
            return None
        total += part
    return total


def _quantile(ordered: Sequence[float], share: float) -> float | None:
    """By nearest rank, so that it is always a duration that was measured."""
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None
