"""What a study is called in a file that will be passed on: never by a path of the machine that made it."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from eyechart.scoring.tally import Score


def without_paths(scores: Sequence[Score]) -> list[Score]:
    """The same scores, each named by its folder alone, and numbered where two folders have one name."""
    names = [_name(score) for score in scores]
    renamed = [copy.copy(score) for score in scores]
    for place, (score, name) in enumerate(zip(renamed, names)):
        number = f" #{names[: place + 1].count(name)}" if names.count(name) > 1 else ""
        score.study = score.study._replace(name=name + number)
    return renamed


def _name(score: Score) -> str:
    study = score.study
    return study.name if study.name.startswith("hf://") else study.folder.resolve().name
