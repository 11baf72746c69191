"""Holds what the figures share: style, panels, axes, labels, legend, footnote, and reproducible bytes."""

from __future__ import annotations

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar
from unicodedata import east_asian_width

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from eyechart.analysis.overwrite import CREATOR
from eyechart.analysis.results import Analysis
from eyechart.core.files import Json
from eyechart.summary.measure import Measure
from eyechart.text import printable

T = TypeVar("T")
Look = dict[str, Any]  # a series' colour and marker

WIDTH = 7.0  # inches: the text of a two-column page
LINE = 0.13  # inches: a line of a title or label
GREY = "#666666"
KEY = "Bars are 95% intervals; a dotted line marks guessing."
# These are Okabe and Ito's colours, less the yellow, which is lost on white. Markers also tell series apart.
COLOURS: tuple[str, ...] = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#000000")
COLOURS += ("#882255", "#999933", "#332288")  # Tol's, for up to ten models
MARKERS = "os^DvPX*"

_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
_METADATA: dict[str, dict[str, str | None]] = {
    "pdf": {"Creator": CREATOR, "CreationDate": None},
    "svg": {"Creator": CREATOR, "Date": None},
    "png": {"Software": CREATOR},
}
_STYLE = {
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "font.size": 7.5,
    "hatch.linewidth": 0.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.hashsalt": "eyechart",
    "text.parse_math": False,
    "xtick.labelsize": 7,
    "xtick.major.size": 2.5,
    "ytick.labelsize": 7,
    "ytick.major.size": 2.5,
}


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure
    key: str  # how to read its marks
    studies: set[str]
    probes: Collection[str]  # those that it shows


@contextmanager
def house_style() -> Iterator[None]:
    """The user's own matplotlibrc is set aside, so that a study looks the same for everyone."""
    fonts = ["DejaVu Sans", *sorted(set(_WIDER_FONTS) & set(get_font_names()))]
    with (
        matplotlib.style.context(["default", {**_STYLE, "font.family": fonts}]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        yield
    problems = (str(warning.message) for warning in caught if warning.category is UserWarning)
    for problem in {"no installed font has some characters" if "Glyph" in p else p for p in problems}:
        logging.getLogger(__name__).warning("note: in the figures, %s", problem)


def shared_baseline(rows: Iterable[Json]) -> float | None:
    """Returns the baseline of some groups that are drawn together, or None if they differ in it."""
    baseline, *others = {round(row["measure"].baseline or 0, 3) for row in rows}
    return None if others else baseline


def model_looks(analysis: Analysis) -> dict[str, Look]:
    """Returns each model's look by its name, so that it looks the same in every figure."""
    return looks(list(dict.fromkeys(row["name"] for row in analysis.rows)))


def drawing_of(name: str, caption: str, figure: Figure, key: str, rows: Sequence[Json]) -> Drawing:
    """`rows` are those that the figure shows."""
    return Drawing(name, caption, figure, key, {r["study"] for r in rows}, {r.get("probe", "") for r in rows})


def looks(names: Sequence[str]) -> dict[str, Look]:
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
        for place, name in enumerate(names)
    }


def pages(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def grid(titles: Sequence[str], most_columns: int, heights: Sequence[float]) -> tuple[Figure, list[Axes]]:
    """Makes a panel for each title, in rows that are as full as they can be. Heights are in inches."""
    rows = math.ceil(len(titles) / most_columns)
    columns = math.ceil(len(titles) / rows)
    width = WIDTH if columns > 1 else 0.7 * WIDTH
    titles = [wrapped(title, int((width / columns - 0.4) * 13)) for title in titles]
    row_heights = [max(row) for row in pages(heights, columns)]
    height = sum(row_heights) * (1.35 if rows == 1 else 1)
    height += sum(0.42 + LINE * line_count(row) for row in pages(titles, columns))  # ticks and titles
    figure = Figure((width, height), layout="constrained")
    places = figure.add_gridspec(rows, columns, height_ratios=row_heights)
    panels = [figure.add_subplot(places[place]) for place in range(len(titles))]
    for panel, title in zip(panels, titles):
        panel.set_title(title)
    return figure, panels


def add_legend(figure: Figure, series: Mapping[str, Look]) -> None:
    labels = [wrapped(name, 56) for name in series]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = math.ceil(len(labels) / max(1, int(figure.get_figwidth() * 15 / (longest + 6))))
    handles = [Line2D([], [], markersize=4.5, **look) for look in series.values()]
    columns = math.ceil(len(labels) / rows)
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
    figure.set_figheight(figure.get_figheight() + 0.1 + rows * (0.05 + LINE * line_count(labels)))


def _add_room_for_ticks(figure: Figure) -> None:
    """Slanted or wrapped labels make the figure taller, and not its panels flatter."""
    extra: dict[float, float] = {}
    for panel in figure.axes:
        texts = [label.get_text() for label in panel.get_xticklabels() if label.get_rotation()]
        slanted = 0.025 * max((len(line) for text in texts for line in text.split("\n")), default=0)
        row = panel.get_position().y0
        extra[row] = max(extra.get(row, 0), slanted + LINE * panel.get_xlabel().count("\n"))
    figure.set_figheight(figure.get_figheight() + sum(extra.values()))


def render(figure: Figure, footnotes: Sequence[str], form: str) -> bytes:
    width = int(figure.get_figwidth() * 21)
    lines = [line for note in footnotes for line in textwrap.wrap(note, width)]
    figure.supxlabel("\n".join(["", *lines]), x=0.008, ha="left", fontsize=6, color="#444444")
    figure.set_figheight(figure.get_figheight() + 0.1 * (len(lines) + 1))
    _add_room_for_ticks(figure)
    file = io.BytesIO()
    figure.savefig(file, format=form, dpi=300, metadata=_METADATA[form])
    return file.getvalue()


def wrapped(text: str, width: int, most_lines: int = 3) -> str:
    """Wraps text on a few lines. Longer text loses its middle, since names tend to differ at the end."""
    if any(east_asian_width(char) in ("W", "F") for char in text):
        width = width * 3 // 5
    lines = textwrap.wrap(printable(text), width)
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], f"…{printable(text)[1 - width :]}"]
    return "\n".join(lines)


def line_count(labels: Iterable[str]) -> int:
    return max(label.count("\n") for label in labels) + 1


def draw_points(panel: Axes, measures: Mapping[float, Measure], look: Look, *, joined: bool) -> None:
    """An incomplete measure gets its range and no point."""
    shares = [math.nan if measure.estimate is None else measure.estimate for measure in measures.values()]
    lows, highs = zip(*((measure.low, measure.high) for measure in measures.values()))
    widths = [0.7 if measure.state == "measured" else 3 for measure in measures.values()]
    panel.vlines(list(measures), lows, highs, color=look["color"], linewidth=widths, alpha=0.45)
    panel.plot(list(measures), np.array(shares), linestyle="-" if joined else "none", **look)


def accuracy_axis(panel: Axes, chance: float | None, *, balanced: bool = False) -> None:
    panel.set_ylim(-0.04, 1.04)
    panel.set_yticks([0, 0.5, 1], ["0", "50", "100"])
    panel.set_yticks([0.25, 0.75], minor=True)
    spec = panel.get_subplotspec()
    if spec and spec.is_first_col():
        panel.set_ylabel("Balanced accuracy (%)" if balanced else "Accuracy (%)")
    if chance:
        panel.axhline(chance, color=GREY, linewidth=0.8, linestyle=":", zorder=0)


def level_axis(panel: Axes, name: str, levels: Sequence[float], *, log_scale: bool = False) -> None:
    """Puts ticks at the levels that were tried, as many as have room."""
    if log_scale:
        panel.set_xscale("log")
        panel.set_xticks([], minor=True)
    places = [math.log(level) for level in levels] if log_scale else levels
    room = (places[-1] - places[0]) / 28 * max(len(f"{level:.6g}") + 2 for level in levels)
    ticks = [0]
    for index, place in enumerate(places):
        if place - places[ticks[-1]] >= room > 0:
            ticks.append(index)
    panel.set_xticks([levels[index] for index in ticks], [f"{levels[index]:.6g}" for index in ticks])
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
    """Returns how far to move a series aside, from -0.5 to 0.5, so that its bars do not hide another's."""
    return (place - (series - 1) / 2) / series
