"""Names short enough for a figure, which still tell things apart."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width

from eyechart.analysis.results import Group
from eyechart.analysis.wording import short_names
from eyechart.scoring.tally import Tally
from eyechart.text import printable


def wrapped(text: str, width: int, most_lines: int = 3) -> str:
    """On a few lines. Text too long for them loses its middle, since names tend to differ at the end."""
    if any(east_asian_width(char) in ("W", "F") for char in text):
        width = width * 3 // 5
    lines = textwrap.wrap(printable(text), width)
    if len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], f"…{printable(text)[1 - width :]}"]
    return "\n".join(lines)


def line_count(labels: Iterable[str]) -> int:
    return max(label.count("\n") for label in labels) + 1


def model_names(groups: Sequence[Group]) -> dict[tuple[str, str], str]:
    """By (study, model). The study is named only where two of them asked a model the same probe."""
    short = short_names(group.model for group in groups)
    runs = Counter((model, probe) for _, model, probe in {(g.study, g.model, g.probe) for g in groups})
    repeated = {model for (model, _), studies in runs.items() if studies > 1}
    return {
        (study, model): f"{short[model]} ({study})" if model in repeated else short[model]
        for study, model in ((group.study, group.model) for group in groups)
    }


def shared_chance(tallies: Iterable[Tally]) -> float | None:
    """None where studies that are drawn together differ in it."""
    chance, *others = {tally.chance and round(tally.chance, 3) for tally in tallies}
    return None if others else chance
