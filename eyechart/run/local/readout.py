"""Gives the answer `encoder`: a linear readout of the image features that the language model is given.

It is what plans call `ridge/1`. Each case is the mean and the maximum of its image tokens. A ridge classifier
is fitted to the standardised training cases, with the penalty that does best when each is left out in turn.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eyechart.run.local.decoding import finite, stacked
from eyechart.run.local.inputs import Row

PENALTIES = [10 ** (half / 2) for half in range(-2, 11)]


def features(model: Any, row: Row) -> Any:
    """The model's own `get_image_features` gives the tokens that take the images' place in its prompt."""
    wanted = inspect.signature(model.get_image_features).parameters
    arguments = {name: value for name, value in stacked([row], model).items() if name in wanted}
    output = model.get_image_features(**arguments, return_dict=True).pooler_output
    tokens = finite(torch.cat([part.reshape(-1, part.shape[-1]) for part in output]).float())
    return torch.cat([tokens.mean(0), tokens.amax(0)]).cpu().double().numpy()


class Readout:
    """Classifies a case by its image features. It is given the answers of its training cases alone."""

    def __init__(self, model: Any, examples: Iterable[tuple[Row, str]]) -> None:
        self._model = model
        vectors, answers = zip(*((features(model, row), answer) for row, answer in examples))
        ridge = RidgeClassifierCV(PENALTIES, class_weight="balanced")
        self._classifier = make_pipeline(StandardScaler(), ridge).fit(list(vectors), list(answers))

    def answer(self, row: Row) -> str:
        return str(self._classifier.predict([features(self._model, row)])[0])
