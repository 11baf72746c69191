"""Choosing a model and guarding it: each model's accuracy, cost and latency, and the gate on accuracy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from eyechart.core.protocols import at
from eyechart.errors import InputError
from eyechart.text import percent, span

if TYPE_CHECKING:
    from eyechart.core.records import Call
    from eyechart.summary.score import Score

BATCH_SHARE = 0.5  # of the price, at every provider that has batches


class ModelRow(NamedTuple):
    model: str
    planned: int
    correct: int
    accuracy: float | None  # None if a reply is missing, or every level was chosen adaptively
    interval: tuple[float, float] | None
    cost: float | None  # of all its replies, in the currency of its price; None without a price
    latency_ms: dict[str, float | None]  # median and p95


def ranking(score: Score) -> list[ModelRow]:
    """In the order of the plan. Accuracy is over the original cases of the sources with a fixed design."""
    rows = []
    for model, everything in score.models.items():
        fixed = score.fixed.get(model)
        counted = fixed or everything
        durations = sorted(each.call.duration_ms for each in everything if each.call.duration_ms is not None)
        latency = {"median": _quantile(durations, 0.5), "p95": _quantile(durations, 0.95)}
        figures = (fixed.accuracy, fixed.interval) if fixed else (None, None)
        spent = _spent(at(score.study.contents.run, "prices", model), [each.call for each in everything])
        rows.append(ModelRow(model, counted.planned, counted.correct, *figures, spent, latency))
    return rows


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
