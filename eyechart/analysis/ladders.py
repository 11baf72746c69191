"""Lays out the ladders as the page draws them: each model's curve, whose points lead to their calls.

A place on a curve is in percent, from the easiest level at the left and from an accuracy of 100% at the top.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from eyechart.analysis.gallery import level_words, pictured_levels, text
from eyechart.analysis.overview import Card
from eyechart.core.files import Json
from eyechart.summary.thresholds import joint_ladder, threshold_text
from eyechart.summary.wording import counts_text, fitted_text, level_text

MOST_TICKS = 7


class Point(NamedTuple):
    x: float
    y: float
    radius: float  # in pixels; its area shows its calls
    title: str
    calls: str  # their address


class Lane(NamedTuple):
    """Holds one group on one ladder."""

    id: str
    group: Json
    result: str
    calls: str  # the address of them all
    points: list[Point]
    curve: list[tuple[float, float]]  # the fitted one, if it gives a threshold
    threshold: tuple[float, ...]  # the x of its interval's easier end, its own, and that of the harder end
    pictured: list[tuple[str, str]]  # a title, and the address of the calls that a picture is taken from
    counts: list[str]  # behind a verdict that no curve shows
    replies: str | None  # the address of the calls of those counts


class Ladder(NamedTuple):
    task: str
    ticks: list[tuple[float, str]]
    lanes: list[Lane]
    first: Lane  # the one that is shown until a reader chooses another


def calls_address(group: Json, **filters: Any) -> str:
    """Returns the address of a group's calls. A filter that is None is dropped, and a list allows several."""
    chosen = {key: group.get(key) for key in ("study", "role", "probe", "model", "prompt")} | filters
    lists = {key: value if isinstance(value, list) else [value] for key, value in chosen.items()}
    return "#calls?" + urlencode([(key, text(v)) for key in lists for v in lists[key] if v is not None])


def ladders(card: Card) -> Iterator[Ladder]:
    """Yields the ladders in the order of the card's rows, with their lanes in that of its columns."""
    count = 0
    for task, lines in card.abilities.items():
        if groups := [line.group for line in lines if line and line.group["curve"]]:
            levels = joint_ladder([group["fit"] for group in groups])
            lanes = [_lane(f"threshold-{n}", group, levels) for n, group in enumerate(groups, count + 1)]
            count += len(lanes)
            rungs = range(0, len(levels), math.ceil(len(levels) / MOST_TICKS))
            ticks = [(_across(rung, levels), fitted_text(levels[rung])) for rung in rungs]
            first = min(lanes, key=lambda lane: (not lane.group["ranked"], not lane.threshold))
            yield Ladder(task, ticks, lanes, first)


def _across(rung: float, levels: Sequence[float]) -> float:
    return round(100 * rung / max(len(levels) - 1, 1), 1)


def _down(share: float) -> float:
    return round(100 - 100 * share, 1)


def _lane(name: str, group: Json, levels: Sequence[float]) -> Lane:
    fit, curve = group["fit"], group["curve"]

    def address(low: float, high: float) -> str:
        return calls_address(group, factor=fit.difficulty, **{"from": low, "to": high})

    def place(level: float, share: float) -> tuple[float, float]:
        return _across(levels.index(level), levels), _down(share)

    most = max((measure.planned for measure in curve["levels"].values()), default=1)
    points = [
        Point(
            *place(level, measure.estimate),
            round(max(8 * math.sqrt(measure.planned / most), 3), 1),
            f"{level_words(fit, level)}: {counts_text(measure)}",
            address(*curve["spans"][level]),
        )
        for level in levels
        if (measure := curve["levels"].get(level)) and measure.estimate is not None
    ]
    rungs = (fit.threshold is not None and fit.rungs(levels)) or ()
    threshold = tuple(_across(rung, levels) for rung in rungs)
    fitted = [*map(place, fit.ladder, fit.curve), *((x, _down(fit.criterion)) for x in threshold[1:2])]
    shown = pictured_levels(fit)
    titles = ["The easiest level", "Nearest to the threshold" if threshold else "The hardest level asked"]
    if threshold and len(shown) == 1:
        titles = ["The easiest level, and the nearest to the threshold"]
    pictured = [
        (f"{title}: {level_words(fit, level)}", address(level, level)) for title, level in zip(titles, shown)
    ]
    counts, replies = [], None
    if fit.verdict in ("not_followed", "fails_easiest"):
        pictured, counts = [], sorted(map(_practice_text, fit.practice))
        replies = calls_address(group, practice="true")
        if shown:
            counts.append(f"At {level_words(fit, shown[0])}: {counts_text(curve['levels'][shown[0]])}")
            replies = address(*curve["spans"][shown[0]])
        if fit.verdict == "not_followed" and any(wording["followed"] for wording in fit.practice):
            counts.append("Guessing can pass one wording with a miss, and the easiest level shows no more")
    return Lane(
        name,
        group,
        threshold_text(fit),
        calls_address(group),
        points,
        sorted(fitted) if threshold else [],
        threshold,
        pictured[-1:] if curve["clean"] else pictured,  # a copy comes with its clean picture
        counts,
        replies,
    )


def _practice_text(practice: Json) -> str:
    wording = "" if practice["wording"] is None else f" in wording {level_text(practice['wording'])}"
    followed = "passed" if practice["followed"] else "not passed"
    return f"Practice{wording}: {practice['correct']:,} of {practice['calls']:,} right, so {followed}"
