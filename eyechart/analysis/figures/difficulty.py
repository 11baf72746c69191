"""Accuracy against difficulty, with each model's fitted curve and threshold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from eyechart.analysis.figures.canvas import Drawing, Look, add_legend, grid, looks, pages
from eyechart.analysis.figures.labels import model_names, shared_chance
from eyechart.analysis.figures.points import KEY, accuracy_axis, draw_points, level_axis, nudge
from eyechart.analysis.grouping import by_task
from eyechart.analysis.results import Acuity, Analysis

MOST_JOINED = 8  # levels; a line through more would be a tangle
_KEY = (
    f"{KEY} A ring is a threshold, halfway from chance to 100%, with its 95% interval across. Its fitted "
    "curve is solid if the fall is among the findings, and dashed if it could be noise. Arrows point to the "
    "harder end."
)


def difficulty_curves(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    series = looks(list(dict.fromkeys(names.values())))
    cliffs = {
        (each.study, each.model, each.probe, each.prompt)
        for finding in analysis.findings
        for each in (finding, *finding.also)
        if each.kind == "cliff" and each.holds
    }
    graded = [group for group in analysis.groups if group.acuity and len(group.acuity.levels) > 1]
    for page in pages(list(by_task(graded).items())):
        figure, panels = grid([task for task, _ in page], _columns(len(page)), [1.2] * len(page))
        used: dict[str, Look] = {}
        for panel, (_, groups) in zip(panels, page):
            sweeps = []
            for group in groups:
                name = names[group.study, group.model]
                used[name] = series[name]
                found = (group.study, group.model, group.probe, group.prompt) in cliffs
                if group.acuity:
                    sweeps.append(_Sweep(group.acuity, series[name], found))
            _draw(panel, sweeps)
            accuracy_axis(panel, shared_chance(group.tally for group in groups))
        add_legend(figure, used)
        studies = {group.study for _, groups in page for group in groups}
        yield Drawing("difficulty", "Accuracy against difficulty.", figure, _KEY, studies)


class _Sweep(NamedTuple):
    acuity: Acuity
    look: Look
    is_finding: bool


def _columns(panels: int) -> int:
    if panels > 9:
        return 4
    return 2 if panels == 4 else 3


def _draw(panel: Axes, sweeps: Sequence[_Sweep]) -> None:
    acuities = [sweep.acuity for sweep in sweeps]
    levels = sorted({level for acuity in acuities for level in acuity.levels})
    log_scale = levels[0] > 0 and any(acuity.curve and acuity.curve.log_scale for acuity in acuities)
    for place, sweep in enumerate(sweeps):
        acuity = sweep.acuity
        aside = nudge(place, len(sweeps)) * min(0.08, 0.4 / len(levels))  # as a share of the axis
        if log_scale:
            moved = [level * (levels[-1] / levels[0]) ** aside for level in acuity.levels]
        else:
            moved = [level + aside * (levels[-1] - levels[0]) for level in acuity.levels]
        points = dict(zip(moved, acuity.levels.values()))
        joined = acuity.threshold is None and len(points) <= MOST_JOINED
        draw_points(panel, points, {**sweep.look, "markersize": 3, "linewidth": 0.5}, joined=joined)
        _draw_fit(panel, sweep, log_scale=log_scale)
    factor = acuities[0].factor
    name = f"← {factor}" if acuities[0].harder == "lower" else f"{factor} →"
    level_axis(panel, name, levels, log_scale=log_scale)


def _draw_fit(panel: Axes, sweep: _Sweep, *, log_scale: bool) -> None:
    """A curve with no threshold is left out: it can only fall towards chance, whatever the points do."""
    acuity, colour = sweep.acuity, sweep.look["color"]
    if acuity.curve is None or acuity.threshold is None or acuity.interval is None:
        return
    lowest, highest = min(acuity.levels), max(acuity.levels)
    between = np.geomspace(lowest, highest, 120) if log_scale else np.linspace(lowest, highest, 120)
    style = "solid" if sweep.is_finding else "dashed"
    panel.plot(between, list(map(acuity.curve, between)), color=colour, linestyle=style, linewidth=1.4)
    low, high = acuity.interval
    ends = [lowest if low is None else low, highest if high is None else high]
    panel.plot(ends, [acuity.criterion] * 2, color=colour, linewidth=2.5, alpha=0.35, solid_capstyle="butt")
    ring: Look = {"color": colour, "markerfacecolor": "white", "markersize": 5.5, "zorder": 4}
    panel.plot([acuity.threshold], [acuity.criterion], "o", **ring)
