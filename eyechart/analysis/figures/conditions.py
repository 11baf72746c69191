"""Accuracy under each condition: a factorial probe's effect and dose, and any probe's prompts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes

from eyechart.analysis.figures.canvas import Drawing, Look, add_legend, grid, looks, pages
from eyechart.analysis.figures.labels import model_names, shared_chance
from eyechart.analysis.figures.points import (
    KEY,
    accuracy_axis,
    category_axis,
    draw_points,
    level_axis,
    nudge,
)
from eyechart.analysis.grouping import by_probe
from eyechart.analysis.results import Analysis, Dose, Factorial, Group
from eyechart.analysis.wording import level_text
from eyechart.scoring.tally import Tally

_Rows = dict[str, dict[str, Tally]]  # by series, then by place along the axis


def effects(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    for factorial in analysis.factorials:
        rows: _Rows = {}
        for effect in factorial.effects:
            for level, tally in effect.levels.items():
                if model := _model(factorial, effect.model):
                    rows.setdefault(_condition(factorial, level), {})[names[factorial.study, model]] = tally
        if rows:
            figure, (panel,) = grid([factorial.probe], 1, [1.3])
            _categories(panel, rows, looks(list(rows)), factorial.tally.chance, room=66)
            add_legend(figure, looks(list(rows)))
            caption = (
                f"The effect of {factorial.effect} on {factorial.probe}, for each model over all prompts."
            )
            yield Drawing("effect", caption, figure, KEY, {factorial.study})


def dose_responses(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    for factorial in analysis.factorials:
        by_model: dict[str, list[Dose]] = {}
        for dose in factorial.doses:
            if (model := _model(factorial, dose.model)) and len(dose.doses) > 1:
                by_model.setdefault(names[factorial.study, model], []).append(dose)
        series = looks(list(dict.fromkeys(_condition(factorial, dose.level) for dose in factorial.doses)))
        for page in pages(list(by_model), 12):
            figure, panels = grid(page, 2 if len(page) == 4 else 3, [1.2] * len(page))
            for panel, model in zip(panels, page):
                for dose in by_model[model]:
                    draw_points(panel, dose.doses, series[_condition(factorial, dose.level)], joined=True)
                doses = sorted({level for dose in by_model[model] for level in dose.doses})
                level_axis(panel, str(factorial.dose), doses)
                accuracy_axis(panel, factorial.tally.chance)
            add_legend(figure, series)
            caption = (
                f"Dose-response: accuracy on {factorial.probe} against {factorial.dose}, over all prompts."
            )
            yield Drawing("dose-response", caption, figure, KEY, {factorial.study})


def prompt_invariance(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    series = looks(list(dict.fromkeys(names.values())))
    found: dict[str, list[tuple[Group, Tally]]] = {}
    for probe, groups in by_probe(analysis.groups).items():
        if len({group.prompt for group in groups}) > 1:
            for group in groups:
                for condition, tally in _halves(group, analysis.factorials).items():
                    found.setdefault(f"{probe}, {condition}" if condition else probe, []).append(
                        (group, tally)
                    )
    for page in pages(list(found), 8):
        figure, panels = grid(page, 2, [1.4] * len(page))
        used: dict[str, Look] = {}
        for panel, title in zip(panels, page):
            rows: _Rows = {}
            for group, tally in found[title]:
                rows.setdefault(names[group.study, group.model], {})[group.prompt] = tally
            chance = shared_chance(tally for _, tally in found[title])
            _categories(panel, rows, series, chance, room=48 if len(page) > 1 else 66)
            used.update((model, series[model]) for model in rows)
        add_legend(figure, used)
        studies = {group.study for title in page for group, _ in found[title]}
        yield Drawing("prompts", "Prompt invariance: accuracy with each prompt.", figure, KEY, studies)


def _model(factorial: Factorial, model: str | None) -> str | None:
    """A result for all models is that of the only one, or else is not drawn."""
    return next(iter(factorial.models)) if len(factorial.models) == 1 else model


def _condition(factorial: Factorial, level: object) -> str:
    return factorial.probe if level is None else f"{factorial.effect} = {level_text(level)}"


def _halves(group: Group, factorials: Sequence[Factorial]) -> dict[str, Tally]:
    """Apart for each level of an effect: pooled, a bias that no prompt mends would look like guessing."""
    for factorial in factorials:
        if (factorial.study, factorial.probe) == (group.study, group.probe) and factorial.effect:
            halves = group.factors[factorial.effect]
            return {_condition(factorial, level): tally for level, tally in halves.items()}
    return {"": group.tally}


def _categories(
    panel: Axes, rows: _Rows, series: Mapping[str, Look], chance: float | None, room: int
) -> None:
    places = list(dict.fromkeys(place for tallies in rows.values() for place in tallies))
    for at, (name, tallies) in enumerate(rows.items()):
        aside = nudge(at, len(rows)) * min(0.75, 0.13 * len(rows))
        points = {places.index(place) + aside: tally for place, tally in tallies.items()}
        draw_points(panel, points, series[name], joined=False)
    for place in range(1, len(places), 2):
        panel.axvspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=-1)
    category_axis(panel, places, room)
    accuracy_axis(panel, chance)
