"""Draws the figures of thresholds: the card, their trend over models, and accuracy against difficulty."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import cycle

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
    drawing_of,
    grid,
    level_axis,
    line_count,
    looks,
    model_looks,
    nudge,
    pages,
    wrapped,
)
from eyechart.analysis.results import MOST_POINTS, Analysis
from eyechart.core.files import Json
from eyechart.core.records import ANSWERS, ENCODER, LIKELIEST, SAID
from eyechart.summary.thresholds import NO_READOUT, Threshold, joint_ladder
from eyechart.summary.views import by_task
from eyechart.summary.wording import basis_note, fitted_text, is_number, level_text

CARD_KEY = (
    "A longer bar is better. Each runs from the easiest level to the model's threshold, where it has fallen "
    "halfway to guessing; the line is the 95% interval. An arrowhead is a threshold off that end of the "
    'ladder, "?" that its interval still reaches the ladder, and "none" that the calls give no threshold.'
)
WHY_KEY = (
    " The encoder holds at least what a linear readout of it finds. The likeliest option has the highest "
    "log-probability, less the model's habit. Both need a question with options. A stage is named only where "
    "a test tells two answers apart."
)
DIFFICULTY_KEY = (
    f"{KEY} A ring is a threshold, with its 95% interval across. Its fitted curve is solid if the fall is "
    "among the findings, which are of the ranked answer alone, and dashed if not. Harder is to the right."
)
CLEAN_KEY = " A thin level line is the model's accuracy on the clean images."
ADAPTIVE_KEY = " Where levels were chosen adaptively, a point has no bar, and its area shows its calls."
TREND_KEY = (
    "Higher is harder, and so better. A point is a model's threshold, and its bar the 95% interval. An "
    "arrowhead is a threshold off that end of the ladder. A cross under the ladder is a model without one, "
    "such as one that did not follow the question."
)
MOST_CURVES = 6  # models in one figure of curves; more go on to another
BANDS_KEY = f" Where a ladder has over {MOST_POINTS} levels, a point stands for several neighbouring ones."
LANE = 0.135  # inches: one model's bar on the card
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_ANSWER_LANES = {ENCODER: "encoder readout", LIKELIEST: "likeliest option", SAID: "what it says"}
_TRACK = "#eef0f2"


def _graded(analysis: Analysis) -> list[Json]:
    return [row for row in analysis.rows if row["curve"]]


def _ranked_names(analysis: Analysis, graded: Sequence[Json]) -> list[str]:
    drawn = {row["name"] for row in graded}
    ranked = (row["name"] for ranking in analysis.results.rankings for row in ranking.rows)
    return [name for name in dict.fromkeys(ranked) if name in drawn]


def cards(analysis: Analysis) -> Iterator[Drawing]:
    """Draws a panel for each ladder, with evenly spaced rungs and a lane for each model, the best first."""
    graded, series = _graded(analysis), model_looks(analysis)
    names = _ranked_names(analysis, graded)
    if len(names) == 1 and any(row["name"] == names[0] for row in analysis.results.why):
        return  # its card with several answers holds this one
    for models in pages(names, 12):
        for page in pages(list(by_task(row for row in graded if row["name"] in models).items()), 18):
            figure, panels = _card_axes(len(page), models)
            for panel, (task, rows) in zip(panels, page):
                lanes = {row["name"]: row["fit"] for row in rows}
                _draw_lanes(panel, task, [lanes.get(model) for model in models], [series[m] for m in models])
            shown = [row for _, rows in page for row in rows]
            key = CARD_KEY + basis_note(row["fit"] for row in shown)
            yield drawing_of("card", "Where each model's sight gives out.", figure, key, shown)


def why_cards(analysis: Analysis) -> Iterator[Drawing]:
    """Draws a card for each model with several answers, with a lane for each answer."""
    for name in dict.fromkeys(row["name"] for row in analysis.results.why):
        yield from _why_card(name, [row for row in analysis.results.why if row["name"] == name])


def _why_card(name: str, why: Sequence[Json]) -> Iterator[Drawing]:
    answers = [answer for answer in _ANSWER_LANES if any(answer in row["fits"] for row in why)]
    series = list(map(looks(ANSWERS).__getitem__, answers))
    for page in pages(why, 18):
        figure, panels = _card_axes(len(page), [_ANSWER_LANES[answer] for answer in answers])
        figure.set_figheight(figure.get_figheight() + 0.25)
        figure.suptitle(wrapped(name, 80, 1), x=0.008, ha="left", size=10, weight="bold")
        for panel, row in zip(panels, page):
            _draw_lanes(panel, row["task"], list(map(row["fits"].get, answers)), series)
            if row["lost"]:
                lost = "lost " + ("at both stages" if row["lost"][1:] else row["lost"][0])
                panel.set_xlabel(lost, loc="left", size=6.5, labelpad=1.5, style="italic")
        key = CARD_KEY + WHY_KEY + basis_note(row["fit"] for row in page)
        yield drawing_of("card", "Where each ability gives out, and at which stage.", figure, key, page)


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


def _draw_lanes(panel: Axes, task: str, lanes: Sequence[Threshold | None], series: Sequence[Look]) -> None:
    first, *others = filter(None, lanes)
    ladder = joint_ladder([first, *others])
    last = len(ladder) - 1
    for row, (fit, look) in enumerate(zip(lanes, series)):
        colour = look["color"]
        if fit is None:
            continue
        panel.barh(row, last, 0.72, color=_TRACK)
        if reach := fit.rungs(ladder):
            low, rung, high = reach
            panel.barh(row, rung, 0.72, color=colour, alpha=0.38, linewidth=0)
            panel.plot([low, high], [row, row], color=colour, linewidth=1.1, solid_capstyle="butt")
            marker = {"easiest": "<", "hardest": ">"}.get(fit.beyond or "", "o")
            panel.plot(rung, row, marker, color=colour, markersize=4.6, mec="white", mew=0.5, clip_on=False)
        elif words := _lane_words(fit):
            panel.text(last / 2, row, words, ha="center", va="center", size=5.5, c=GREY)
        ink = GREY if fit.threshold is None else "black"
        anchor: Look = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
        panel.annotate(_brief(fit), (1, row), (5, 0), va="center", size=6.5, color=ink, **anchor)
    panel.set_xticks(*_rung_ticks(ladder))
    panel.set_xlim(0, last)
    panel.set_title(wrapped(task + " (custom)" * first.custom, 22, 2), pad=10.5)
    axis = wrapped(first.axis, 34, 1)
    panel.annotate(axis, (0, 1), (0, 2.5), "axes fraction", "offset points", size=6, color=GREY)


def _lane_words(fit: Threshold) -> str:
    """Returns the words that stand in a lane in place of a bar."""
    if fit.reason == NO_READOUT:
        return "nothing found; proves nothing"
    return "did not follow the question" * (fit.verdict == "not_followed")


def _brief(fit: Threshold) -> str:
    if fit.threshold is not None:
        return fitted_text(fit.threshold)
    if _lane_words(fit):
        return ""
    if fit.beyond is None:
        return "none"
    end, unsure = fit.ladder[-1 if fit.beyond == "hardest" else 0], any(fit.interval or ())
    return f"{'>' if end == max(fit.ladder) else '<'} {fitted_text(end)}{'?' * unsure}"


def _rung_ticks(ladder: Sequence[float]) -> tuple[list[int], list[str]]:
    last = len(ladder) - 1
    steps = 3 if last % 3 == 0 or last % 2 else 2
    ticks = sorted({round(last * step / steps) for step in range(steps + 1)})
    return ticks, [fitted_text(ladder[tick]) for tick in ticks]


def factor_trends(analysis: Analysis) -> Iterator[Drawing]:
    """Draws, for each number that describes the models, each ladder's thresholds against that number."""
    graded = _graded(analysis)
    for factor in dict.fromkeys(name for row in graded for name in row["factors"]):
        rows = [row for row in graded if is_number(row["factors"].get(factor))]
        tasks = [item for item in by_task(rows).items() if len({r["factors"][factor] for r in item[1]}) > 1]
        line_of = _lines(rows, factor)
        # A marker says where a threshold lies, so the lines differ by their dashes.
        series = {
            line: {"color": look["color"], "linestyle": dashes, "linewidth": 0.8}
            for (line, look), dashes in zip(looks([*dict.fromkeys(line_of.values())]).items(), cycle(_DASHES))
        }
        for page in pages(tasks, 15):
            figure, panels = grid([task for task, _ in page], 2 if len(page) == 4 else 3, [1.1] * len(page))
            for panel, (_, of_task) in zip(panels, page):
                ladder = joint_ladder([row["fit"] for row in of_task])
                for line, look in series.items():
                    on_line = [row for row in of_task if line_of[row["name"]] == line]
                    _draw_trend(panel, on_line, factor, ladder, look)
                _number_axis(panel, factor, sorted({row["factors"][factor] for row in of_task}))
                panel.set_yticks(*_rung_ticks(ladder))
                panel.set_ylim(-0.16 * len(ladder), 1.05 * (len(ladder) - 1))
                panel.set_ylabel(wrapped(of_task[0]["fit"].axis, 22, 2), size=6.5)
            if len(series) > 1:
                add_legend(figure, series)
            shown = [row for _, of_task in page for row in of_task]
            caption = f"Each threshold against the models' {factor}."
            yield drawing_of("trend", caption, figure, TREND_KEY, shown)


def _lines(rows: Sequence[Json], factor: str) -> dict[str, str]:
    """Returns each model's line by its name. Models with the same words among their factors share one."""
    return {
        row["name"]: ", ".join(
            f"{name} {level_text(value)}"
            for name, value in row["factors"].items()
            if name != factor and not is_number(value)
        )
        or "others"
        for row in rows
    }


def _draw_trend(panel: Axes, rows: Sequence[Json], factor: str, ladder: Sequence[float], look: Look) -> None:
    ordered = sorted(rows, key=lambda row: row["factors"][factor])
    places = [(row["factors"][factor], row["fit"], row["fit"].rungs(ladder)) for row in ordered]
    colour = look["color"]
    panel.plot([x for x, _, _ in places], [r[1] if r else np.nan for _, _, r in places], **look)
    for x, fit, rungs in places:
        if rungs is None:
            panel.plot(x, -0.1 * len(ladder), "x", color=colour, markersize=3.5, mew=0.7)
            continue
        panel.vlines(x, rungs[0], rungs[2], color=colour, linewidth=0.7, alpha=0.45)
        marker = {"easiest": "v", "hardest": "^"}.get(fit.beyond, "o")
        panel.plot(x, rungs[1], marker, color=colour, markersize=3.5)


def difficulty_curves(analysis: Analysis) -> Iterator[Drawing]:
    series = model_looks(analysis)
    cliffs = {
        (part.study, part.model, part.probe, part.prompt)
        for finding in analysis.findings
        for part in (finding, *finding.also)
        if part.kind == "cliff"
    }
    for name, degraded in ("difficulty", False), ("degradation", True):
        # Some models got no further than the practice.
        asked = (row for row in _graded(analysis) if row["fit"].calls)
        graded = [row for row in asked if (row["fit"].probe != row["fit"].source) == degraded]
        for models in pages(list(dict.fromkeys(row["name"] for row in graded)), MOST_CURVES):
            for page in pages(list(by_task(row for row in graded if row["name"] in models).items()), 15):
                titles = [task for task, _ in page]
                figure, panels = grid(titles, 2 if len(page) == 4 else 3, [1.2] * len(page))
                for panel, (_, rows) in zip(panels, page):
                    _draw_curves(panel, rows, series, cliffs)
                shown = [row for _, rows in page for row in rows]
                add_legend(figure, {row["name"]: series[row["name"]] for row in shown})
                key = DIFFICULTY_KEY + CLEAN_KEY * degraded
                key += ADAPTIVE_KEY * any(row["adaptive"] for row in shown)
                key += BANDS_KEY * any(row["curve"]["points"] is not row["curve"]["levels"] for row in shown)
                key += basis_note(row["fit"] for row in shown)
                yield drawing_of(name, f"Accuracy against {name}.", figure, key, shown)


def _draw_curves(
    panel: Axes, rows: Sequence[Json], series: Mapping[str, Look], cliffs: Container[object]
) -> None:
    levels = sorted(joint_ladder([row["fit"] for row in rows]))
    log_scale = _suits_log_scale(levels)
    for place, row in enumerate(rows):
        fit, look = row["fit"], series[row["name"]]
        measures, clean = row["curve"]["points"], row["curve"]["clean"]
        room = min(0.08, 0.4 / len(levels if row["adaptive"] else measures))  # as a share of the axis
        aside = nudge(place, len(rows)) * room
        if log_scale:
            moved = [level * (levels[-1] / levels[0]) ** aside for level in measures]
        else:
            moved = [level + aside * (levels[-1] - levels[0]) for level in measures]
        if row["adaptive"] and measures:  # most levels have a call or two, whose bars would fill the panel
            shares, sizes = zip(*((point.estimate, 1.5 * point.planned) for point in measures.values()))
            panel.scatter(moved, shares, sizes, alpha=0.6, linewidths=0, **look)
        elif measures:
            points, thin = dict(zip(moved, measures.values())), {**look, "markersize": 3, "linewidth": 0.5}
            draw_points(panel, points, thin, joined=fit.threshold is None)
        _draw_fit(panel, fit, look["color"], (row["study"], fit.model, fit.source, fit.prompt) in cliffs)
        if clean and clean.estimate is not None:
            panel.axhline(clean.estimate, color=look["color"], linewidth=0.6, alpha=0.6)
    _number_axis(panel, rows[0]["fit"].axis, levels)
    panel.xaxis.set_inverted(rows[0]["harder"] == "lower")
    floor, *others = {round(row["fit"].floor, 3) for row in rows}
    accuracy_axis(panel, None if others else floor, balanced=rows[0]["fit"].basis == "balanced")


def _number_axis(panel: Axes, name: str, rising: Sequence[float]) -> None:
    level_axis(panel, name, rising, log_scale=_suits_log_scale(rising))


def _suits_log_scale(rising: Sequence[float]) -> bool:
    return rising[0] > 0 and _widest_gap([math.log(level) for level in rising]) < _widest_gap(rising)


def _widest_gap(places: Sequence[float]) -> float:
    return float(np.diff(places).max() / np.ptp(places))


def _draw_fit(panel: Axes, fit: Threshold, colour: str, is_finding: bool) -> None:
    """A curve with no threshold is left out: it can only fall towards chance, whatever the points do."""
    if fit.threshold is None or fit.interval is None:
        return
    panel.plot(
        fit.ladder, fit.curve, color=colour, linestyle="solid" if is_finding else "dashed", linewidth=1.4
    )
    low, high = fit.interval
    ends = [min(fit.ladder) if low is None else low, max(fit.ladder) if high is None else high]
    panel.plot(ends, [fit.criterion] * 2, color=colour, linewidth=2.5, alpha=0.35, solid_capstyle="butt")
    ring: Look = {"color": colour, "markerfacecolor": "white", "markersize": 5.5, "zorder": 4}
    panel.plot([fit.threshold], [fit.criterion], "o", **ring)
