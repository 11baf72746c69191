"""Size comparison: which of two shapes of one form is larger. `ratio` is of their widths.

Their mean size varies from case to case, so neither shape settles it alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered
from eyechart.probes.kit.scene import SIZE, Scene, Shape

OTHER = {"red": "blue", "blue": "red"}
FOUR = ("red", "yellow", "green", "blue")
CORNERS = {"top left": (1, 1), "top right": (3, 1), "bottom left": (1, 3), "bottom right": (3, 3)}  # quarters
WORDINGS = (
    "Which circle is the largest: red, yellow, green or blue?",
    "One circle is bigger than the other three. Is it red, yellow, green or blue?",
    "What color is the widest circle: red, yellow, green or blue?",
)


class SizeCompare(Probe):
    name = "size_compare"
    summary = "which of two shapes is larger"
    kind = "choice"
    default_n = 300
    prompts = asking("red or blue")
    difficulty = "ratio"
    harder = "lower"
    levels = (4, 2, 1.5, 1.25, 1.1)
    level_range = (1.02, 8)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n,
            rng,
            larger=list(OTHER),
            ratio=self.levels,
            named_first=list(OTHER),
            larger_side=("left", "right"),
            shape=("circle", "square"),
        ):
            radius = min(86, rng.uniform(30, 56) * math.sqrt(cell["ratio"]))
            larger = Shape(cell["larger"], cell["shape"], radius)
            smaller = Shape(OTHER[cell["larger"]], cell["shape"], radius / cell["ratio"])
            left, right = (larger, smaller) if cell["larger_side"] == "left" else (smaller, larger)
            shapes = [
                shape.at(SIZE * across, SIZE / 2 + rng.randint(-50, 50))
                for shape, across in ((left, 0.25), (right, 0.75))
            ]
            first = cell["named_first"]
            yield Sample(
                image=Scene(shapes),
                question=f"Which {cell['shape']} is larger, the {first} one or the {OTHER[first]} one?",
                answer=cell["larger"],
                options=tuple(OTHER),
                factors=cell,
            )

    def on_ladder(self) -> Probe:
        return super().on_ladder() if self.has_own_levels else LargestOfFour()


class LargestOfFour(Probe):
    """Three circles are alike, and the fourth is `wider` by so many percent."""

    name, summary, kind = SizeCompare.name, SizeCompare.summary, SizeCompare.kind
    prompts = asking("with one word")
    difficulty = "wider"
    harder = "lower"
    unit = "% wider"
    levels = ladder = (200, 130, 85, 55, 36, 23, 15, 10, 6.5, 4.2, 2.7, 1.8, 1.2, 0.8)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(
            n, rng, WORDINGS, larger=FOUR, wider=self.levels, larger_corner=list(CORNERS)
        ):
            ratio = 1 + cell["wider"] / 100
            radius = min(56, 72 / ratio) * rng.uniform(0.65, 1)
            others = rng.sample([colour for colour in FOUR if colour != cell["larger"]], 3)
            play = SIZE // 4 - 4 - math.ceil(radius * ratio)
            shapes = []
            for corner, quarters in CORNERS.items():
                shape = Shape(cell["larger"], "circle", radius * ratio)
                if corner != cell["larger_corner"]:
                    shape = Shape(others.pop(), "circle", radius)
                shapes.append(shape.at(*(SIZE * at / 4 + rng.randint(-play, play) for at in quarters)))
            yield Sample(Scene(shapes).inked, question, cell["larger"], options=FOUR, factors=cell)
