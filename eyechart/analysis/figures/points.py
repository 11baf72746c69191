"""Accuracy as points with intervals, on axes that every figure labels alike."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from eyechart.analysis.figures.canvas import GREY, Look
from eyechart.analysis.figures.labels import wrapped
from eyechart.scoring.tally import Tally

KEY = "Bars are 95% intervals; a dotted line marks chance."
INCOMPLETE_KEY = " A thick bar with no point spans the accuracy still possible where calls have no reply."


def draw_points(panel: Axes, tallies: Mapping[float, Tally], look: Look, *, joined: bool) -> None:
    """An incomplete tally has no accuracy, so it gets its range and no point."""
    shares = [math.nan if tally.accuracy is None else tally.accuracy for tally in tallies.values()]
    lows, highs = zip(*(tally.interval or tally.accuracy_range for tally in tallies.values()))
    widths = [0.7 if tally.complete else 3 for tally in tallies.values()]
    panel.vlines(list(tallies), lows, highs, color=look["color"], linewidth=widths, alpha=0.45)
    panel.plot(list(tallies), shares, linestyle="-" if joined else "none", **look)


def accuracy_axis(panel: Axes, chance: float | None) -> None:
    panel.set_ylim(-0.04, 1.04)
    panel.set_yticks([0, 0.5, 1], ["0", "50", "100"])
    panel.set_yticks([0.25, 0.75], minor=True)
    spec = panel.get_subplotspec()
    if spec and spec.is_first_col():
        panel.set_ylabel("Accuracy (%)")
    if chance:
        panel.axhline(chance, color=GREY, linewidth=0.8, linestyle=":", zorder=0)


def level_axis(panel: Axes, name: str, levels: Sequence[float], *, log_scale: bool = False) -> None:
    """Ticks at the levels tried, as many as have room."""
    if log_scale:
        panel.set_xscale("log")
        panel.set_xticks([], minor=True)
    places = [math.log(level) for level in levels] if log_scale else levels
    room = (places[-1] - places[0]) / 28 * max(len(f"{level:.6g}") + 2 for level in levels)
    kept = [0]
    for at, place in enumerate(places):
        if place - places[kept[-1]] >= room > 0:
            kept.append(at)
    panel.set_xticks([levels[at] for at in kept], [f"{levels[at]:.6g}" for at in kept])
    panel.set_xlabel(wrapped(name, 26))


def category_axis(panel: Axes, names: Sequence[str], room: int) -> None:
    """`room` is how many characters fit side by side along the axis."""
    width = room // len(names)
    if max(map(len, names)) < width:
        panel.set_xticks(range(len(names)), [wrapped(name, width) for name in names])
    else:
        labels = [wrapped(name, 28) for name in names]
        panel.set_xticks(range(len(names)), labels, rotation=30, ha="right", rotation_mode="anchor")
    panel.set_xlim(-0.5, len(names) - 0.5)


def nudge(place: int, series: int) -> float:
    """From -0.5 to 0.5: how far to move a series aside, so that its bars do not hide another's."""
    return (place - (series - 1) / 2) / series
