"""Colour binding: which shape has a given colour, or which colour a given shape has, among distractors.

Only the target has the feature that the question names. The feature asked for is dealt out in turn from a
shuffled deck, so the answer is the commonest, or the rarest, no more often than any other in the picture.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.scene import FORMS, Scene, Shape, radius_for, scatter

FEATURES = {"colour": ("red", "yellow", "green", "blue"), "shape": FORMS}
QUESTIONS = {"colour": "What color is the {}?", "shape": "What shape is the {} object?"}


class ColorBinding(Probe):
    name = "color_binding"
    summary = "which shape has which colour, among coloured distractors"
    kind = "choice"
    default_n = 300
    prompts = asking("with one word")
    difficulty = "distractors"
    levels = (1, 3, 7, 11, 15)
    level_range = (1, 60)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        radius = radius_for(max(self.levels) + 1)
        for cell in crossed(
            n,
            rng,
            asks=list(FEATURES),
            answer=lambda cell: FEATURES[cell["asks"]],
            distractors=self.levels,
            colour=lambda cell: [cell["answer"]] if cell["asks"] == "colour" else FEATURES["colour"],
            shape=lambda cell: [cell["answer"]] if cell["asks"] == "shape" else FEATURES["shape"],
        ):
            asks, answer, objects = cell["asks"], cell["answer"], cell["distractors"] + 1
            names = "shape" if asks == "colour" else "colour"
            options, cues, cue = FEATURES[asks], FEATURES[names], cell[names]
            deck = rng.sample([option for option in options if option != answer], 3)
            deck.insert(rng.randrange(min(4, objects)), answer)
            asked = [deck[place % 4] for place in range(objects)]
            asked.sort(key=lambda feature: feature != answer)  # the target is the first
            named = [cue, *rng.choices([other for other in cues if other != cue], k=objects - 1)]
            features = zip(asked, named) if asks == "colour" else zip(named, asked)
            shapes = scatter(rng, [Shape(colour, form, radius) for colour, form in features])
            nearest = asked[_nearest_to_first(shapes)]
            yield Sample(
                image=Scene(shapes),
                question=QUESTIONS[asks].format(cue),
                answer=answer,
                options=options,
                factors=without(cell, "answer"),
                lures={f"the nearest distractor's {asks}": [nearest]} if nearest != answer else {},
            )


def _nearest_to_first(shapes: list[Shape]) -> int:
    places = [(shape.x, shape.y) for shape in shapes]
    return min(range(1, len(places)), key=lambda other: math.dist(places[0], places[other]))
