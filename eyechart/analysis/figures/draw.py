"""Every figure that an analysis has the data for, each with the studies that it shows and their caveats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from eyechart.analysis.figures.canvas import Drawing, house_style, render
from eyechart.analysis.figures.conditions import dose_responses, effects, prompt_invariance
from eyechart.analysis.figures.difficulty import difficulty_curves
from eyechart.analysis.figures.errors import error_bars
from eyechart.analysis.figures.heat_map import heat_maps
from eyechart.analysis.figures.points import INCOMPLETE_KEY, KEY
from eyechart.analysis.results import Analysis
from eyechart.text import printable


class Plate(NamedTuple):
    name: str  # for its file; made of no text from a study
    caption: str
    footnotes: list[str]
    inches: float  # its width
    data: bytes


def draw_figures(analysis: Analysis, form: str) -> list[Plate]:
    """`form` is pdf, png or svg."""
    plates = []
    uses: Counter[str] = Counter()
    with house_style():
        for kind in (heat_maps, effects, dose_responses, prompt_invariance, difficulty_curves, error_bars):
            for drawing in kind(analysis):
                uses[drawing.name] += 1
                name = drawing.name if uses[drawing.name] == 1 else f"{drawing.name}-{uses[drawing.name]}"
                footnotes = list(_footnotes(drawing, analysis))
                data = render(drawing.figure, footnotes, form)
                plates.append(Plate(name, drawing.caption, footnotes, drawing.figure.get_figwidth(), data))
    return plates


def _footnotes(drawing: Drawing, analysis: Analysis) -> Iterator[str]:
    scores = [score for score in analysis.scores if score.study.name in drawing.studies]
    has_ranges = KEY in drawing.key and not all(score.complete for score in scores)
    yield drawing.key + INCOMPLETE_KEY if has_ranges else drawing.key
    for score in scores:
        study, calls = score.study, score.everything
        notes = score.caveats()
        if not score.complete:
            notes.insert(
                0, f"INCOMPLETE: {calls.outcomes['error']:,} of {calls.planned:,} calls have no reply"
            )
        name = f"Study {study.name}, id {study.id[:12]}" if study.id else f"Study {study.name}"
        yield printable("; ".join([name, *notes]) + ".", 1000)
