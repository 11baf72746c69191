"""Negation: one picture, asked about twice, with a question and its negation.

The colour and the form asked about are in every picture. No wording is of the form "Isn't there...?", to
which "yes" can mean either thing.
"""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, yes_no
from eyechart.probes.kit.scene import Scene, among, any_shape, radius_for

WORDINGS = {
    "no": ("Is it true that there is {a_shape}?", "Is it true that there is no {shape}?"),
    "not": (
        "Is it true that the image shows {a_shape}?",
        "Is it true that the image does not show {a_shape}?",
    ),
    "none": (
        "Is it true that one of the shapes is {a_shape}?",
        "Is it true that none of the shapes is {a_shape}?",
    ),
    "nowhere": (
        "Is it true that {a_shape} appears somewhere?",
        "Is it true that {a_shape} appears nowhere?",
    ),
    "false": ("Is it true that the image has {a_shape}?", "Is it false that the image has {a_shape}?"),
    "without": ("Is this an image with {a_shape}?", "Is this an image without {a_shape}?"),
    "absent": ("Is {a_shape} present in the image?", "Is {a_shape} absent from the image?"),
    "lack": ("Does the image contain {a_shape}?", "Does the image lack {a_shape}?"),
    "free of": ("Does the image have any {shape}s?", "Is the image free of {shape}s?"),
}


class Negation(Probe):
    name = "negation"
    summary = "a question and its negation, about one picture"
    kind = "yes_no"
    default_n = 300
    paired = True
    prompts = asking("yes or no")
    difficulty = "objects"
    levels = (2, 4, 6, 8)
    level_range = (2, 40)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        cells = crossed(n, rng, present=(True, False), objects=self.levels, wording=list(WORDINGS))
        for number, cell in enumerate(cells):
            target = any_shape(rng, radius_for(max(self.levels)))
            shapes = [any_shape(rng, target.radius, unlike=[target]) for _ in range(cell["objects"] - 2)]
            scene = Scene(among(rng, target, shapes, cell["present"]))
            for negated, wording in zip((False, True), WORDINGS[cell["wording"]]):
                yield Sample(
                    image=scene,
                    question=wording.format(shape=target.name, a_shape=target.a_name),
                    answer=yes_no(cell["present"] != negated),
                    factors={**cell, "negated": negated},
                    pair=str(number),
                    lures={"negation ignored": [yes_no(cell["present"])]} if negated else {},
                )
