"""The figures of thresholds: the card, and accuracy against difficulty or a degradation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eyechart.analysis.canvas import (
    GREY,
    KEY,
    LINE,
    WIDTH,
    Drawing,
    Look,
    accuracy_axis,
    add_legend,
    draw_points,
    grid,
    level_axis,
    line_count,
    looks,
    model_names,
    nudge,
    pages,
    shared_chance,
    wrapped,
)
from eyechart.analysis.results import Analysis, Curve, Group, by_task
from eyechart.summary.tally import Tally
from eyechart.summary.wording import fitted_text

CARD_KEY = (
    "A longer bar is better. Each runs from the easiest level to the model's threshold, where it has fallen "
    "halfway to guessing; the line is the 95% interval. An arrowhead is a threshold off that end of the "
    'ladder, and "none" that the calls give no threshold.'
)
DIFFICULTY_KEY = (
    f"{KEY} A ring is a threshold, with its 95% interval across. Its fitted curve is solid if the fall is "
    "among the findings, and dashed if it could be noise. Arrows point to the harder end."
)
CLEAN_KEY = " A thin level line is the model's accuracy on the clean images."
ADAPTIVE_KEY = " Where levels were chosen adaptively, a point has no bar, and its area shows its calls."
MOST_POINTS = 8  # of one model on a fixed ladder; more levels are put into bands
BANDS = 5
BANDS_KEY = f" Where a ladder has over {MOST_POINTS} levels, a point stands for several neighbouring ones."
LANE = 0.135  # inches: one model's bar on the card
_TRACK = "#eef0f2"


def _graded(analysis: Analysis) -> list[Group]:
    return [group for group in analysis.groups if group.curve]


def cards(analysis: Analysis) -> Iterator[Drawing]:
    """A panel for each ladder, with evenly spaced rungs and a lane for each model, the best first."""
    names, graded = model_names(analysis.groups), _graded(analysis)
    series = looks(list(dict.fromkeys(names.values())))
    reached: dict[str, list[float]] = {}
    for group in graded:
        own = reached.setdefault(names[group.study, group.model], [])
        if group.curve and (share := group.curve.fit.reach) is not None:
            own.append(share)
    for models in pages(sorted(reached, key=lambda model: -fmean(reached[model] or [0])), 12):
        shown = [group for group in graded if names[group.study, group.model] in models]
        for page in pages(list(by_task(shown).items()), 18):
            figure, panels = _card_axes(len(page), models)
            for panel, (task, groups) in zip(panels, page):
                lanes = {names[group.study, group.model]: group.curve for group in groups if group.curve}
                _draw_lanes(panel, task, [lanes.get(model) for model in models], [series[m] for m in models])
            studies = {group.study for _, groups in page for group in groups}
            yield Drawing(
                "card",
                "Where each model's sight gives out.",
                figure,
                CARD_KEY,
                studies,
                {groups[0].probe for _, groups in page},
            )


def _card_axes(count: int, models: Sequence[str]) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2 if count == 4 else 3)
    rows = -(-count // columns)
    labels = [wrapped(model, 26, 2) for model in models]
    lane = max(LANE + 0.05 * (len(models) < 5), 0.8 * LINE * line_count(labels))
    figure = Figure(
        (WIDTH if columns > 1 else 0.7 * WIDTH, rows * (0.6 + lane * len(models))), layout="constrained"
    )
    places = figure.add_gridspec(rows, columns, hspace=0.1 / rows, wspace=0.05)
    panels = [figure.add_subplot(places[place], ylim=(len(models) - 0.5, -0.5)) for place in range(count)]
    for place, panel in enumerate(panels):
        panel.set_yticks(
            range(len(models)), [""] * len(models) if place % columns else labels, size=6.5, linespacing=0.9
        )
        panel.spines[:].set_visible(False)
        panel.tick_params(axis="y", length=0, pad=5)
        panel.tick_params(axis="x", length=2, width=0.5, pad=1.5, labelsize=5.5, colors=GREY)
    return figure, panels


def _draw_lanes(panel: Axes, task: str, lanes: Sequence[Curve | None], series: Sequence[Look]) -> None:
    first, *others = filter(None, lanes)
    ladder = first.joint_ladder(*others)
    last = len(ladder) - 1
    for row, (curve, look) in enumerate(zip(lanes, series)):
        colour = look["color"]
        if curve is None:
            continue
        panel.barh(row, last, 0.72, color=_TRACK)
        if reach := curve.fit.rungs(ladder):
            low, at, high = reach
            beyond = curve.fit.beyond
            panel.barh(row, at, 0.72, color=colour, alpha=0.38, linewidth=0)
            panel.plot([low, high], [row, row], color=colour, linewidth=1.1, solid_capstyle="butt")
            marker = {"easiest": "<", "hardest": ">"}.get(beyond or "", "o")
            panel.plot(at, row, marker, color=colour, markersize=4.6, mec="white", mew=0.5, clip_on=False)
        elif curve.fit.verdict == "not_followed":
            panel.text(
                last / 2, row, "did not follow the question", ha="center", va="center", size=5.5, c=GREY
            )
        ink = GREY if curve.fit.threshold is None else "black"
        place: Look = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
        panel.annotate(_brief(curve), (1, row), (5, 0), va="center", size=6.5, color=ink, **place)
    steps = 3 if last % 3 == 0 or last % 2 else 2
    ticks = sorted({round(last * step / steps) for step in range(steps + 1)})
    panel.set_xticks(ticks, [fitted_text(ladder[tick]) for tick in ticks])
    panel.set_xlim(0, last)
    panel.set_title(wrapped(task + " (custom)" * first.fit.custom, 22, 2), pad=10.5)
    axis = wrapped(first.fit.axis, 34, 1)
    panel.annotate(axis, (0, 1), (0, 2.5), "axes fraction", "offset points", size=6, color=GREY)


def _brief(curve: Curve) -> str:
    fit = curve.fit
    if fit.threshold is not None:
        return fitted_text(fit.threshold)
    if fit.verdict == "not_followed":
        return ""
    if fit.beyond is None:
        return "none"
    end = curve.fit.ladder[-1 if fit.beyond == "hardest" else 0]
    return f"{'>' if end == max(curve.fit.ladder) else '<'} {fitted_text(end)}"


class _Series(NamedTuple):
    curve: Curve
    look: Look
    is_finding: bool


def difficulty_curves(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    series = looks(list(dict.fromkeys(names.values())))
    cliffs = {
        (each.study, each.model, each.probe, each.prompt)
        for finding in analysis.findings
        for each in (finding, *finding.also)
        if each.kind == "cliff"
    }
    for name, degraded in ("difficulty", False), ("degradation", True):
        graded = [group for group in _graded(analysis) if group.curve and bool(group.curve.of) == degraded]
        for page in pages(list(by_task(graded).items()), 15):
            columns = 2 if len(page) == 4 else 3
            figure, panels = grid([task for task, _ in page], columns, [1.2] * len(page))
            used: dict[str, Look] = {}
            for panel, (_, groups) in zip(panels, page):
                lines = []
                for group in groups:
                    look = used.setdefault(model := names[group.study, group.model], series[model])
                    found = (group.study, group.model, group.probe, group.prompt) in cliffs
                    lines += [_Series(group.curve, look, found)] if group.curve else []
                _draw_series(panel, lines)
                accuracy_axis(panel, shared_chance(group.tally for group in groups))
            add_legend(figure, used)
            adaptive = any(group.source.adaptive for _, groups in page for group in groups)
            key = DIFFICULTY_KEY + CLEAN_KEY * degraded + ADAPTIVE_KEY * adaptive
            key += BANDS_KEY * any(
                g.curve is not None and _points(g.curve) is not g.curve.levels for _, own in page for g in own
            )
            studies = {group.study for _, groups in page for group in groups}
            yield Drawing(
                name,
                f"Accuracy against {name}.",
                figure,
                key,
                studies,
                {groups[0].probe for _, groups in page},
            )


def _draw_series(panel: Axes, lines: Sequence[_Series]) -> None:
    first = lines[0].curve
    levels = sorted(first.joint_ladder(*(line.curve for line in lines)))
    log_scale = levels[0] > 0 and _widest_gap(np.log(levels).tolist()) < _widest_gap(levels)
    for place, line in enumerate(lines):
        curve = line.curve
        tallies = _points(curve)
        room = min(0.08, 0.4 / len(levels if curve.adaptive else tallies))  # as a share of the axis
        aside = nudge(place, len(lines)) * room
        if log_scale:
            moved = [level * (levels[-1] / levels[0]) ** aside for level in tallies]
        else:
            moved = [level + aside * (levels[-1] - levels[0]) for level in tallies]
        points = dict(zip(moved, tallies.values()))
        joined = curve.fit.threshold is None
        if curve.adaptive and points:  # most levels have a call or two, whose bars would fill the panel
            shares, sizes = zip(*((tally.accuracy, 1.5 * tally.planned) for tally in points.values()))
            panel.scatter(moved, shares, sizes, alpha=0.6, linewidths=0, **line.look)
        elif points:
            draw_points(panel, points, {**line.look, "markersize": 3, "linewidth": 0.5}, joined=joined)
        _draw_fit(panel, line)
        if curve.clean and curve.clean.accuracy is not None:
            panel.axhline(curve.clean.accuracy, color=line.look["color"], linewidth=0.6, alpha=0.6)
    name = first.fit.axis
    level_axis(panel, f"← {name}" if first.harder == "lower" else f"{name} →", levels, log_scale=log_scale)


def _points(curve: Curve) -> dict[float, Tally]:
    """By level. Many levels of a call or two each would fill the panel with bars, so they go in bands."""
    levels, calls = list(curve.levels), curve.calls
    if curve.adaptive or len(levels) <= MOST_POINTS:
        return curve.levels
    bands = (levels[len(levels) * at // BANDS : len(levels) * (at + 1) // BANDS] for at in range(BANDS))
    return {
        median(band): Tally(
            [each for level in band for each in curve.levels[level]], calls.rules, calls.cluster
        )
        for band in bands
    }


def _widest_gap(places: Sequence[float]) -> float:
    return float(np.diff(places).max() / np.ptp(places))


def _draw_fit(panel: Axes, line: _Series) -> None:
    """A curve with no threshold is left out: it can only fall towards chance, whatever the points do."""
    curve, fit, colour = line.curve, line.curve.fit, line.look["color"]
    if fit.threshold is None or fit.interval is None:
        return
    style = "solid" if line.is_finding else "dashed"
    panel.plot(curve.fit.ladder, fit.curve, color=colour, linestyle=style, linewidth=1.4)
    low, high = fit.interval
    ends = [min(curve.fit.ladder) if low is None else low, max(curve.fit.ladder) if high is None else high]
    panel.plot(
        ends, [curve.fit.criterion] * 2, color=colour, linewidth=2.5, alpha=0.35, solid_capstyle="butt"
    )
    ring: Look = {"color": colour, "markerfacecolor": "white", "markersize": 5.5, "zorder": 4}
    panel.plot([fit.threshold], [curve.fit.criterion], "o", **ring)
