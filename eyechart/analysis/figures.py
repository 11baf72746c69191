"""Draws figures for a paper. They show what the analysis found, and work out no statistic of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from eyechart.analysis.canvas import (
    GREY,
    KEY,
    LINE,
    WIDTH,
    Drawing,
    Look,
    accuracy_axis,
    add_legend,
    category_axis,
    draw_points,
    drawing_of,
    grid,
    house_style,
    level_axis,
    line_count,
    looks,
    model_looks,
    nudge,
    pages,
    render,
    shared_baseline,
    wrapped,
)
from eyechart.analysis.results import Analysis, Dose, Factorial
from eyechart.analysis.threshold_figures import cards, difficulty_curves, factor_trends, why_cards
from eyechart.core.files import Json
from eyechart.summary.measure import Measure
from eyechart.summary.views import by_task, fixed
from eyechart.summary.wording import MISS_NOTE, basis_note, level_text, study_notes

INCOMPLETE_KEY = " A thick bar with no point spans the accuracy still possible where calls have no score."
HEAT_KEY = (
    "Accuracy, with its 95% interval below. The colour is how far it gets from guessing to 100%, and a grey "
    "cell is not distinguishably better than guessing."
)
_EXPENSES = {
    "cost_per_thousand": "Cost of 1,000 calls",
    "tokens_per_call": "Tokens a call",
    "latency": "Median latency (s)",
}
MOST_KINDS = 6  # of miss in one panel
_SHADES = colormaps["Blues"]  # one hue, so it needs no colour vision and prints in grey
_Point = tuple[float, float]
_Rows = dict[str, dict[str, Measure]]  # by series, then by place along the axis


class RenderedFigure(NamedTuple):
    name: str  # for its file; made of no text from a study
    caption: str
    footnotes: list[str]
    inches: float  # its width
    height: float
    data: bytes
    kind: str
    studies: Collection[str]
    probes: Collection[str]


def draw_figures(analysis: Analysis, form: str, *, for_page: bool = False) -> list[RenderedFigure]:
    """Draws every figure that the analysis has the data for. `form` is pdf, png or svg.

    The page has a card and curves of its own, whose parts are links, so `for_page` leaves those out.
    """
    figures = []
    uses: Counter[str] = Counter()
    kinds = (
        why_cards,
        *[cards] * (not for_page),
        factor_trends,
        heat_maps,
        trade_offs,
        effects,
        dose_responses,
        prompt_invariance,
        *[difficulty_curves] * (not for_page),
        error_bars,
    )
    with house_style():
        for kind in kinds:
            for drawing in kind(analysis):
                uses[drawing.name] += 1
                name = drawing.name if uses[drawing.name] == 1 else f"{drawing.name}-{uses[drawing.name]}"
                footnotes = list(_footnotes(drawing, analysis))
                data = render(drawing.figure, footnotes, form)
                width, height = drawing.figure.get_size_inches()
                about = drawing.name, drawing.studies, drawing.probes
                figures.append(RenderedFigure(name, drawing.caption, footnotes, width, height, data, *about))
    return figures


def _footnotes(drawing: Drawing, analysis: Analysis) -> Iterator[str]:
    """Yields the drawing's key, and each study that it shows with every caveat."""
    studies = [study for study in analysis.results.studies if study["study"] in drawing.studies]
    has_ranges = KEY in drawing.key and not all(study["complete"] for study in studies)
    yield drawing.key + INCOMPLETE_KEY if has_ranges else drawing.key
    yield from (note.replace("; incomplete: ", "; INCOMPLETE: ", 1) for note in study_notes(studies))


def heat_maps(analysis: Analysis) -> Iterator[Drawing]:
    groups = fixed(analysis.rows)
    for models in pages(list(dict.fromkeys(group["name"] for group in groups)), 7):
        for rows in pages(list(by_task(group for group in groups if group["name"] in models).items()), 24):
            figure, panel = _heat_map_axes(models, rows)
            for row, (_, members) in enumerate(rows):
                for group in members:
                    _heat_map_cell(panel, models.index(group["name"]), row, group["measure"])
            shown = [group for _, members in rows for group in members]
            key = HEAT_KEY + basis_note(group["measure"] for group in shown)
            if not all(group["complete"] for group in shown):
                key += " A hatched cell has calls with no score, and gives the accuracy still possible."
            caption = "Each model's accuracy, coloured by its lead over guessing."
            yield drawing_of("accuracy", caption, figure, key, shown)


def _heat_map_axes(models: Sequence[str], rows: Sequence[tuple[str, list[Json]]]) -> tuple[Figure, Axes]:
    width = min(WIDTH, 2.6 + 1.1 * len(models))
    room = int((width - 2.6) / len(models) * 16)
    across, down = [wrapped(model, room, 6) for model in models], [wrapped(task, 28) for task, _ in rows]
    height = 0.35 + LINE * line_count(across) + (0.05 + LINE * max(line_count(down), 2)) * max(len(rows), 3)
    figure = Figure((width, height), layout="constrained")
    panel = figure.add_subplot(xlim=(-0.5, len(models) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    panel.set_xticks(range(len(models)), across)
    chances = [shared_baseline(members) for _, members in rows]
    panel.set_yticks(range(len(rows)), down)
    if any(chances):
        _annotate(panel, "Guessing", (len(models) - 0.5, -0.5), (20, 7), 7, GREY)
    for row, chance in enumerate(chances):
        if chance:
            _annotate(panel, f"{chance:.0%}", (len(models) - 0.5, row), (20, 0), 7, GREY)
    panel.xaxis.tick_top()
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    scale = ScalarMappable(Normalize(0, 100), _SHADES)
    bar = figure.colorbar(scale, ax=panel, ticks=[0, 100], pad=0.02, fraction=0.04)
    bar.set_ticklabels(["guessing", "100%"])
    bar.outline.set_visible(False)
    return figure, panel


def _heat_map_cell(panel: Axes, column: int, row: int, measure: Measure) -> None:
    box = Rectangle((column - 0.5, row - 0.5), 1, 1, edgecolor="white", linewidth=1)
    panel.add_patch(box)
    accuracy, (low, high), guessing = measure.estimate, measure.ends or (0, 1), measure.baseline or 0
    if accuracy is None:
        box.set(facecolor="#dddddd", hatch="////")
        panel.text(column, row, f"{100 * low:.0f}–{high:.0%}", ha="center", va="center")
        return
    lead = (accuracy - guessing) / (1 - guessing) if measure.beats_baseline else None
    box.set_facecolor("#ececec" if lead is None else _SHADES(lead))
    ink = "white" if (lead or 0) > 0.65 else "black"
    # Rounding must not make a score with a miss look perfect, nor one with a hit look empty.
    share = min(max(accuracy, 0.01), 0.99) if 0 < accuracy < 1 else accuracy
    _annotate(panel, f"{share:.0%}", (column, row), (0, 3.5), 8, ink)
    _annotate(panel, f"{100 * low:.0f}–{100 * high:.0f}", (column, row), (0, -5), 6, ink)


def _annotate(panel: Axes, text: str, cell: _Point, points_aside: _Point, size: int, ink: str) -> None:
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


def effects(analysis: Analysis) -> Iterator[Drawing]:
    names = analysis.results.names
    for factorial in analysis.factorials:
        rows: _Rows = {}
        for effect in factorial.effects:
            for level, measure in effect.levels.items():
                if (factorial.study, model := _model(factorial, effect.model) or "") in names:
                    rows.setdefault(_condition(factorial, level), {})[names[factorial.study, model]] = measure
        if rows:
            figure, (panel,) = grid([factorial.probe], 1, [1.3])
            _categories(panel, rows, looks(list(rows)), factorial.chance, room=66)
            add_legend(figure, looks(list(rows)))
            caption = (
                f"The effect of {factorial.effect} on {factorial.probe}, for each model over all prompts."
            )
            yield Drawing("effect", caption, figure, KEY, {factorial.study}, {factorial.probe})


def dose_responses(analysis: Analysis) -> Iterator[Drawing]:
    names = analysis.results.names
    for factorial in analysis.factorials:
        by_model: dict[str, list[Dose]] = {}
        for dose in factorial.doses:
            key = factorial.study, _model(factorial, dose.model) or ""
            if key in names and len(dose.doses) > 1:
                by_model.setdefault(names[key], []).append(dose)
        series = looks(list(dict.fromkeys(_condition(factorial, dose.level) for dose in factorial.doses)))
        for page in pages(list(by_model), 12):
            figure, panels = grid(page, 2 if len(page) == 4 else 3, [1.2] * len(page))
            for panel, model in zip(panels, page):
                for dose in by_model[model]:
                    draw_points(panel, dose.doses, series[_condition(factorial, dose.level)], joined=True)
                doses = sorted({level for dose in by_model[model] for level in dose.doses})
                level_axis(panel, str(factorial.dose), doses)
                accuracy_axis(panel, factorial.chance)
            add_legend(figure, series)
            caption = (
                f"Dose-response: accuracy on {factorial.probe} against {factorial.dose}, over all prompts."
            )
            yield Drawing("dose-response", caption, figure, KEY, {factorial.study}, {factorial.probe})


def prompt_invariance(analysis: Analysis) -> Iterator[Drawing]:
    series, groups = model_looks(analysis), fixed(analysis.rows)
    prompts = Counter(probe for probe, _ in {(group["probe"], group["prompt"]) for group in groups})
    by_title: dict[str, list[Json]] = {}
    for group in (group for group in groups if prompts[group["probe"]] > 1):
        for condition, half in _halves(group, analysis).items():
            title = group["source_name"] + f", {condition}" * bool(condition)
            by_title.setdefault(title, []).append({**group, "half": half})
    for page in pages(list(by_title), 8):
        figure, panels = grid(page, 2, [1.4] * len(page))
        for panel, title in zip(panels, page):
            rows: _Rows = {}
            for group in by_title[title]:
                rows.setdefault(group["name"], {})[group["prompt"]] = group["half"]
            chance = shared_baseline(by_title[title])
            _categories(panel, rows, series, chance, room=48 if len(page) > 1 else 66)
        shown = [group for title in page for group in by_title[title]]
        add_legend(figure, {group["name"]: series[group["name"]] for group in shown})
        key = KEY + basis_note(group["half"] for group in shown)
        yield drawing_of("prompts", "Prompt invariance: accuracy with each prompt.", figure, key, shown)


def _model(factorial: Factorial, model: str | None) -> str | None:
    """Returns the only model for a result about all models. With several it is None, and is not drawn."""
    return next(iter(factorial.models)) if len(factorial.models) == 1 else model


def _condition(factorial: Factorial, level: object) -> str:
    return factorial.probe if level is None else f"{factorial.effect} = {level_text(level)}"


def _halves(group: Json, analysis: Analysis) -> dict[str, Measure]:
    """Splits by an effect's levels: if pooled, a bias that no prompt mends would look like guessing."""
    for factorial in analysis.factorials:
        if (factorial.study, factorial.probe) == (group["study"], group["probe"]) and factorial.effect:
            rows = (row for row in analysis.levels if all(row[key] == group[key] for key in ("name", "task")))
            halves = (row for row in rows if row["factor"] == factorial.effect)
            return {_condition(factorial, row["level"]): row["weighted"] for row in halves}
    return {"": group["measure"]}


def _categories(
    panel: Axes, rows: _Rows, series: Mapping[str, Look], chance: float | None, room: int
) -> None:
    places = list(dict.fromkeys(place for measures in rows.values() for place in measures))
    for index, (name, measures) in enumerate(rows.items()):
        aside = nudge(index, len(rows)) * min(0.75, 0.13 * len(rows))
        points = {places.index(place) + aside: measure for place, measure in measures.items()}
        draw_points(panel, points, series[name], joined=False)
    for place in range(1, len(places), 2):
        panel.axvspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=-1)
    category_axis(panel, places, room)
    accuracy_axis(panel, chance)


def trade_offs(analysis: Analysis) -> Iterator[Drawing]:
    """Draws accuracy against cost and against latency, where those are known of several choices."""
    results = analysis.results
    for ranking, choices, cheapest in zip(results.rankings, results.choices, analysis.cheapest):
        rows = [row for row in ranking.rows if row["measure"].state == "measured"]
        costed = [choice.row for choice in choices if choice.row["expense"] is not None]
        timed = [
            {**row, "ranked_as": row["label"], "size": None, "unit": "latency", "expense": ms / 1000}
            for row in rows
            if (ms := row["latency_ms"]["median"]) is not None
        ]
        drawn = [part for part in (costed, timed) if len(part) > 1 and any(row["expense"] for row in part)]
        if not drawn:
            continue
        series = looks(list(dict.fromkeys([*model_looks(analysis), *(row["label"] for row in rows)])))
        used = {row["ranked_as"]: series[row["ranked_as"]] for part in drawn for row in part}
        figure, panels = grid([""] * len(drawn), 2, [1.7] * len(drawn))
        key = "Bars are 95% intervals. Up and to the left is better. Unknown costs are left out."
        for panel, part in zip(panels, drawn):
            _against_expense(panel, part, used)
            if part is costed:
                key += _mark_choices(panel, costed, cheapest["choice"] if cheapest else None)
        add_legend(figure, used)
        key += basis_note(row["measure"] for row in rows)
        expenses = " and ".join("cost" if part is costed else "latency" for part in drawn)
        yield drawing_of("cost", f"Accuracy against {expenses}.", figure, key, rows)


def _against_expense(panel: Axes, rows: Sequence[Json], series: Mapping[str, Look]) -> None:
    for row in rows:
        look = {**series[row["ranked_as"]], "markersize": 3.5 if row["size"] else 5.5, "clip_on": False}
        draw_points(panel, {row["expense"]: row["measure"]}, look, joined=False)
    expenses = [row["expense"] for row in rows]
    if 0 < 10 * min(expenses) < max(expenses):
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    else:
        panel.set_xlim(0, 1.1 * max(expenses))
    panel.set_xlabel(_EXPENSES[rows[0]["unit"]])
    accuracy_axis(panel, shared_baseline(rows), balanced=rows[0]["measure"].basis == "balanced")


def _mark_choices(panel: Axes, rows: Sequence[Json], cheapest: str | None) -> str:
    """Draws the frontier, its sizes and the cheapest choice. Returns what the key says of them."""
    frontier = sorted((row for row in rows if row["frontier"]), key=lambda row: row["expense"])
    points = [(row["expense"], row["measure"].estimate) for row in frontier]
    panel.step(*zip(*points), where="post", color=GREY, linewidth=0.8, zorder=0)
    key = " The line joins the choices that nothing beats on both."
    for point, row in dict(zip(points[::-1], frontier[::-1])).items():  # of several at one point, the largest
        if row["size"]:
            _annotate(panel, f"{row['size']:g}", point, (-9, 6), 6, GREY)
    if any(row["size"] for row in rows):
        key += " A small mark is a smaller image, and a number on the line its longer side in pixels."
    for row in (row for row in rows if row["label"] == cheapest):
        ring: Look = {
            "marker": "o",
            "markersize": 11,
            "fillstyle": "none",
            "color": "black",
            "clip_on": False,
        }
        panel.plot(row["expense"], row["measure"].estimate, **ring)
        key += " The ring is the cheapest that is not shown to be worse than the best."
    return key


def error_bars(analysis: Analysis) -> Iterator[Drawing]:
    series, groups = model_looks(analysis), fixed(analysis.rows)
    names = {row["probe"]: row["source_name"] for row in analysis.misses}
    for page in pages(list(names), 18):
        shares = [_miss_shares(probe, groups, analysis.misses) for probe in page]
        heights = [max(map(len, table.values())) * max(0.21, 0.075 * len(table)) for table in shares]
        figure, panels = grid([names[probe] for probe in page], 3 if len(page) > 4 else 2, heights)
        longest = max(share for table in shares for kinds in table.values() for share in kinds.values())
        for panel, table in zip(panels, shares):
            _miss_bars(panel, table, series)
            panel.set_xlim(0, max(5, 1.08 * longest))
        shown = [group for group in groups if group["probe"] in page]
        add_legend(figure, {group["name"]: series[group["name"]] for group in shown})
        key = f"Shares of a model's calls, over all prompts. {MISS_NOTE}"
        yield drawing_of("errors", "The kinds of miss.", figure, key, shown)


def _miss_shares(probe: str, groups: Sequence[Json], misses: Sequence[Json]) -> dict[str, dict[str, float]]:
    """Returns shares by model, then by kind of miss, commonest first. The rarest kinds are put together."""
    calls: Counter[str] = Counter()
    for group in (group for group in groups if group["probe"] == probe):
        calls[group["name"]] += group["planned"]
    by_model = {name: Counter[str]() for name in calls}
    for row in (row for row in misses if row["probe"] == probe):
        by_model[row["name"]][row["miss"]] += row["calls"]
    kinds = [kind for kind, _ in sum(by_model.values(), Counter[str]()).most_common()]
    rows = {kind: [kind] for kind in kinds}
    if len(kinds) > MOST_KINDS:
        rows = {**{kind: [kind] for kind in kinds[: MOST_KINDS - 1]}, "all others": kinds[MOST_KINDS - 1 :]}
    return {
        model: {row: 100 * sum(counts[kind] for kind in rows[row]) / calls[model] for row in rows}
        for model, counts in by_model.items()
    }


def _miss_bars(panel: Axes, shares: dict[str, dict[str, float]], series: Mapping[str, Look]) -> None:
    """Each bar ends in its model's marker, so that colour is not all that tells them apart."""
    kinds = list(next(iter(shares.values())))
    for place, (model, by_kind) in enumerate(shares.items()):
        heights = [row + 0.8 * nudge(place, len(shares)) for row in range(len(kinds))]
        panel.hlines(heights, 0, list(by_kind.values()), color=series[model]["color"], linewidth=1.6)
        panel.plot(list(by_kind.values()), heights, linestyle="none", clip_on=False, **series[model])
    panel.set_yticks(range(len(kinds)), [wrapped(kind, 19) for kind in kinds], size=6.5, linespacing=0.95)
    panel.set_ylim(len(kinds) - 0.45, -0.55)
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    panel.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    panel.tick_params(axis="y", length=0)
