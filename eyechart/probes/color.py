"""Colour: name the colour of a lone shape, from large to a speck, on white, grey or black."""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.probes.base import Probe, Prompt, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import BACKGROUNDS, COLOURS, FORMS, Scene, Shape, scatter


class Color(Probe):
    name = "color"
    summary = "the colour of a shape"
    kind = "choice"
    default_n = 300
    prompts = asking("with one word") | {"listed": Prompt(f"{{question}} Choose from: {', '.join(COLOURS)}.")}
    difficulty = "size_px"
    harder = "lower"
    levels = (160, 80, 40, 20, 10)
    level_range = (3, 220)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n, rng, colour=list(COLOURS), size_px=self.levels, background=list(BACKGROUNDS), shape=FORMS
        ):
            shape = Shape(cell["colour"], cell["shape"], cell["size_px"] / 2)
            yield Sample(
                image=Scene(scatter(rng, [shape]), cell["background"]),
                question=f"What color is the {shape.form}?",
                answer=shape.colour,
                options=tuple(COLOURS),
                factors=cell,
            )
