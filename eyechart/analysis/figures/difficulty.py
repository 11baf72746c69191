"""Accuracy against difficulty, with each model's fitted curve and threshold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes

from eyechart.analysis.figures.canvas import Drawing, Look, add_legend, grid, looks, pages
from eyechart.analysis.figures.labels import model_names, shared_chance
from eyechart.analysis.figures.points import KEY, accuracy_axis, draw_points, level_axis, nudge
from eyechart.analysis.grouping import by_task
from eyechart.analysis.results import Acuity, Analysis

_KEY = (
    f"{KEY} A psychometric curve is drawn where it has a threshold, halfway from chance to 100%: the ring, "
    "with its 95% interval across. Arrows point to the harder end."
)


def difficulty_curves(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    series = looks(list(dict.fromkeys(names.values())))
    graded = [group for group in analysis.groups if group.acuity and len(group.acuity.levels) > 1]
    for page in pages(list(by_task(graded).items())):
        columns = 4 if len(page) > 9 else 2 if len(page) == 4 else 3
        figure, panels = grid([task for task, _ in page], columns, [1.2] * len(page))
        used: dict[str, Look] = {}
        for panel, (_, groups) in zip(panels, page):
            found = {names[group.study, group.model]: group.acuity for group in groups if group.acuity}
            _draw(panel, found, series)
            accuracy_axis(panel, shared_chance(group.tally for group in groups))
            used.update((model, series[model]) for model in found)
        add_legend(figure, used)
        studies = {group.study for _, groups in page for group in groups}
        yield Drawing("difficulty", "Accuracy against difficulty.", figure, _KEY, studies)


def _draw(panel: Axes, acuities: Mapping[str, Acuity], series: Mapping[str, Look]) -> None:
    levels = sorted({level for acuity in acuities.values() for level in acuity.levels})
    log_scale = levels[0] > 0 and any(acuity.curve and acuity.curve.log_scale for acuity in acuities.values())
    for place, (model, acuity) in enumerate(acuities.items()):
        aside = nudge(place, len(acuities)) * min(0.08, 0.4 / len(levels))  # as a share of the axis
        if log_scale:
            moved = [level * (levels[-1] / levels[0]) ** aside for level in acuity.levels]
        else:
            moved = [level + aside * (levels[-1] - levels[0]) for level in acuity.levels]
        points = dict(zip(moved, acuity.levels.values()))
        draw_points(panel, points, {**series[model], "markersize": 3}, joined=False)
        _draw_fit(panel, acuity, series[model]["color"], log_scale=log_scale)
    first = next(iter(acuities.values()))
    name = f"← {first.factor}" if first.harder == "lower" else f"{first.factor} →"
    level_axis(panel, name, levels, log_scale=log_scale)


def _draw_fit(panel: Axes, acuity: Acuity, colour: str, *, log_scale: bool) -> None:
    """A curve with no threshold is left out: it can only fall towards chance, whatever the points do."""
    if acuity.curve is None or acuity.threshold is None or acuity.interval is None:
        return
    lowest, highest = min(acuity.levels), max(acuity.levels)
    between = np.geomspace(lowest, highest, 120) if log_scale else np.linspace(lowest, highest, 120)
    panel.plot(between, list(map(acuity.curve, between)), color=colour)
    low, high = acuity.interval
    ends = [lowest if low is None else low, highest if high is None else high]
    panel.plot(ends, [acuity.criterion] * 2, color=colour, linewidth=2.5, alpha=0.35, solid_capstyle="butt")
    ring: Look = {"color": colour, "markerfacecolor": "white", "markersize": 5.5, "zorder": 4}
    panel.plot([acuity.threshold], [acuity.criterion], "o", **ring)
