"""Colour binding: which shape has a given colour, among distractors of other colours.

Forms are dealt in turn, so the target's is never the only odd one out or the commonest.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import COLOURS, FORMS, Scene, Shape, radius_for, scatter


class ColorBinding(Probe):
    name = "color_binding"
    summary = "which shape has a given colour, among coloured distractors"
    kind = "choice"
    default_n = 300
    prompts = asking("with one word")
    difficulty = "distractors"
    levels = (1, 3, 7, 11, 19)
    level_range = (1, 60)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, shape=FORMS, distractors=self.levels, colour=list(COLOURS)):
            target = Shape(cell["colour"], cell["shape"], radius_for(cell["distractors"] + 1))
            forms = [
                *rng.sample([form for form in FORMS if form != target.form], len(FORMS) - 1),
                target.form,
            ]
            colours = [colour for colour in COLOURS if colour != target.colour]
            others = [
                Shape(rng.choice(colours), form, target.radius)
                for form, _ in zip(cycle(forms), range(cell["distractors"]))
            ]
            target, *others = scatter(rng, [target, *others])
            nearest = min(others, key=lambda other: abs(complex(other.x - target.x, other.y - target.y)))
            yield Sample(
                image=Scene([target, *others]),
                question=f"What shape is the {target.colour} object?",
                answer=target.form,
                options=FORMS,
                factors=cell,
                lures={"the nearest distractor's shape": [nearest.form]}
                if nearest.form != target.form
                else {},
            )
