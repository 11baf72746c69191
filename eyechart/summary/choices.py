"""What a user can choose among: each row of a ranking, and the same at each size of image that was asked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.protocols import at
from eyechart.core.records import Scored
from eyechart.summary.costs import per_thousand
from eyechart.summary.measure import measure
from eyechart.summary.ranking import Entry, Ranking
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally

SIZE = "size"


class Choice(NamedTuple):
    """A choice's row has an `expense`, in the `unit` that all share, and says if it is on the `frontier`."""

    row: Json
    score: Score
    tally: Tally  # a call for each original case


def choices(ranking: Ranking) -> list[Choice]:
    """Returns the choices, compared by cost, or by tokens if cost is not known and all are one model."""
    options = [
        _choice(row, entry.score, tally, size)
        for row, entry in zip(ranking.rows, ranking.entries)
        if entry.fixed
        for size, tally in [(None, entry.tally), *_at_each_size(entry)]
    ]
    rows = [option.row for option in options]
    models = {option.score.planned[option.row["model"]].wire_name for option in options}
    priced = sum(row["cost_per_thousand"] is not None for row in rows) > 1
    unit = "cost_per_thousand" if priced or len(models) > 1 else "tokens_per_call"
    for row in rows:
        row.update(unit=unit, expense=row[unit] if row["measure"].state == "measured" else None)
    points = [(row["expense"], row["measure"].estimate) for row in rows if row["expense"] is not None]
    for row in rows:
        point = row["expense"], row["measure"].estimate
        beaten = (other != point and other[0] <= point[0] and other[1] >= point[1] for other in points)
        row["frontier"] = row["expense"] is not None and not any(beaten)
    return options


def _choice(ranked: Json, score: Score, tally: Tally, size: float | None) -> Choice:
    price = at(score.study.contents.run, "prices", ranked["model"])
    row = {
        **{key: ranked[key] for key in ("study", "model", "prompt", "name")},
        "ranked_as": ranked["label"],
        "label": ranked["label"] + (f" at {size:g} px" if size else ""),
        "size": size,
        "measure": measure(score, tally) if size else ranked["measure"],
        "cost_per_thousand": per_thousand(price, [scored.call for scored in tally]),
        "tokens_per_call": (tally.usage.input_tokens + tally.usage.output_tokens) / tally.planned or None,
    }
    return Choice(row, score, tally)


def _at_each_size(entry: Entry) -> Iterator[tuple[float, Tally]]:
    """Yields the largest size first. A copy stands for its case, and a case too small for one for itself."""
    score = entry.score
    copies = {
        (call.case.derived.level, call.case.derived.of, call.prompt, call.rep): (call, outcome, marks)
        for key in entry.groups
        if key in score.copies and key[1] not in score.adaptive
        for call, outcome, marks in score.copies[key]
        if call.case.derived and call.case.derived.transform == SIZE
    }
    for size in sorted({level for level, *_ in copies if level}, reverse=True):
        scored = []
        for original in entry.tally:
            asked = original.call
            call, outcome, marks = copies.get((size, asked.case.id, asked.prompt, asked.rep), original)
            scored.append(Scored(call._replace(case=asked.case), outcome, marks))
        yield size, entry.tally.of(scored)
