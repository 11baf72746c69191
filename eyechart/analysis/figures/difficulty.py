"""Accuracy against difficulty, with each model's fitted curve and threshold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes

from eyechart.analysis.figures.canvas import Drawing, Look, add_legend, grid, looks, pages
from eyechart.analysis.figures.labels import by_task, model_names, shared_chance
from eyechart.analysis.figures.points import KEY, accuracy_axis, draw_points, level_axis, nudge
from eyechart.analysis.results import Acuity, Analysis

_KEY = (
    f"{KEY} Curves are psychometric fits, and an open ring is the threshold, halfway from chance to 100%. "
    "Arrows point to the harder end."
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
    spaced = np.geomspace if log_scale else np.linspace
    for place, (model, acuity) in enumerate(acuities.items()):
        look = series[model]
        aside = nudge(place, len(acuities)) * min(0.08, 0.4 / len(levels))
        factor, shift = (
            ((levels[-1] / levels[0]) ** aside, 0) if log_scale else (1, aside * (levels[-1] - levels[0]))
        )
        points = {level * factor + shift: tally for level, tally in acuity.levels.items()}
        draw_points(panel, points, {**look, "markersize": 3}, joined=False)
        if acuity.curve:
            between = spaced(min(acuity.levels), max(acuity.levels), 120)
            panel.plot(between, list(map(acuity.curve, between)), color=look["color"])
        if acuity.threshold is not None:
            ring = {"color": look["color"], "markerfacecolor": "white", "markersize": 5.5, "zorder": 4}
            panel.plot([acuity.threshold], [acuity.criterion], "o", **ring)
    first = next(iter(acuities.values()))
    name = f"← {first.factor}" if first.harder == "lower" else f"{first.factor} →"
    level_axis(panel, name, levels, log_scale=log_scale)
