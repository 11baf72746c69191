"""Accuracy, with a column for each model and a row for each probe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from eyechart.analysis.figures.canvas import GREY, LINE, WIDTH, Drawing, pages
from eyechart.analysis.figures.labels import line_count, model_names, shared_chance, wrapped
from eyechart.analysis.grouping import by_task
from eyechart.analysis.results import Analysis, Group
from eyechart.scoring.tally import Tally

_Point = tuple[float, float]
_SHADES = colormaps["Blues"]  # one hue, so it needs no colour vision and prints in grey


def heat_maps(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    for models in pages(list(dict.fromkeys(names.values())), 7):
        groups = [group for group in analysis.groups if names[group.study, group.model] in models]
        for rows in pages(list(by_task(groups).items()), 24):
            figure, panel = _frame(models, rows)
            for row, (_, members) in enumerate(rows):
                for group in members:
                    _cell(panel, models.index(names[group.study, group.model]), row, group.tally)
            key = "Accuracy, with its 95% interval below."
            if not all(group.tally.complete for group in groups):
                key += " A hatched cell has calls with no reply, and gives the accuracy still possible."
            studies = {group.study for _, members in rows for group in members}
            yield Drawing("accuracy", "Accuracy of each model on each probe.", figure, key, studies)


def _frame(models: Sequence[str], rows: Sequence[tuple[str, list[Group]]]) -> tuple[Figure, Axes]:
    width = min(WIDTH, 2.6 + 1.1 * len(models))
    room = int((width - 2.6) / len(models) * 16)
    across, down = [wrapped(model, room, 6) for model in models], [wrapped(task, 28) for task, _ in rows]
    height = 0.35 + LINE * line_count(across) + (0.05 + LINE * max(line_count(down), 2)) * max(len(rows), 3)
    figure = Figure((width, height), layout="constrained")
    panel = figure.add_subplot(xlim=(-0.5, len(models) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    panel.set_xticks(range(len(models)), across)
    chances = [shared_chance(group.tally for group in members) for _, members in rows]
    panel.set_yticks(range(len(rows)), down)
    if any(chances):
        _write(panel, "Chance", (len(models) - 0.5, -0.5), (18, 7), 7, GREY)
    for row, chance in enumerate(chances):
        if chance:
            _write(panel, f"{chance:.0%}", (len(models) - 0.5, row), (18, 0), 7, GREY)
    panel.xaxis.tick_top()
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    scale = ScalarMappable(Normalize(0, 100), _SHADES)
    bar = figure.colorbar(scale, ax=panel, label="Accuracy (%)", ticks=[0, 50, 100], pad=0.02, fraction=0.04)
    bar.outline.set_visible(False)
    return figure, panel


def _cell(panel: Axes, column: int, row: int, tally: Tally) -> None:
    box = Rectangle((column - 0.5, row - 0.5), 1, 1, edgecolor="white", linewidth=1)
    panel.add_patch(box)
    if tally.accuracy is None or tally.interval is None:
        box.set(facecolor="#dddddd", hatch="////")
        low, high = tally.accuracy_range
        panel.text(column, row, f"{100 * low:.0f}–{high:.0%}", ha="center", va="center")
        return
    box.set_facecolor(_SHADES(tally.accuracy))
    ink = "white" if tally.accuracy > 0.65 else "black"
    low, high = tally.interval
    # Rounding must not make a score with a miss look perfect, nor one with a hit look empty.
    share = min(max(tally.accuracy, 0.01), 0.99) if 0 < tally.accuracy < 1 else tally.accuracy
    _write(panel, f"{share:.0%}", (column, row), (0, 3.5), 8, ink)
    _write(panel, f"{100 * low:.0f}–{100 * high:.0f}", (column, row), (0, -5), 6, ink)


def _write(panel: Axes, text: str, cell: _Point, points_aside: _Point, size: int, ink: str) -> None:
    panel.annotate(
        text,
        cell,
        points_aside,
        textcoords="offset points",
        ha="center",
        va="center",
        size=size,
        color=ink,
        annotation_clip=False,
    )
