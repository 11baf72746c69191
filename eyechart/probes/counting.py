"""Counting: how many of one kind of shape there are, in a grid or scattered, with or without clutter.

Under "equal area" the amount of ink is drawn without regard to the count, and is shared out unevenly, so that
neither the ink nor one shape's size gives the count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from random import Random

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, listed, without
from eyechart.probes.kit.scene import COLOURS, SIZE, Scene, Shape, any_shape, radius_for, scatter

CLUTTER = 4
FORMS = ("circle", "square", "triangle")
BAND = 5  # the counts on one rung
WORDINGS = (
    "How many {things} are there: {counts}?",
    "Count the {things}. Are there {counts}?",
    "The picture shows {counts} {things}. What is their exact number?",
)


class Counting(Probe):
    name = "counting"
    summary = "how many shapes of one kind there are"
    kind = "count"
    default_n = 500
    prompts = asking("with a number")
    difficulty = "count"
    unit = "objects"
    levels = (*range(11), 12, 15, 20)
    level_range = (0, 60)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        most = max(*self.levels, 20)
        smallest = radius_for(most + CLUTTER) + 1
        for cell in crossed(
            n,
            rng,
            count=self.levels,
            layout=("grid", "scattered"),
            clutter=(0, CLUTTER),
            sizing=("equal size", "equal area"),
            shape=FORMS,
        ):
            count = cell["count"]
            radii: list[float] = [smallest] * count
            if cell["sizing"] == "equal area":
                radii = _shared_out(rng, count, most * smallest**2 * 0.75 * 3 ** -rng.random())
            target = Shape(rng.choice(list(COLOURS)), cell["shape"], smallest)
            targets = [target._replace(radius=radius) for radius in radii]
            targets = _grid(rng, targets) if cell["layout"] == "grid" else scatter(rng, targets)
            clutter = [any_shape(rng, smallest, unlike=[target]) for _ in range(cell["clutter"])]
            yield Sample(
                image=Scene(targets + scatter(rng, clutter, around=targets)),
                question=f"How many {target.name}s are there?",
                answer=count,
                factors=cell,
                lures={"clutter counted too": [count + len(clutter)]} if clutter else {},
            )

    def on_ladder(self) -> Probe:
        return Probe.on_ladder(CountingBands(self.levels if self.has_own_levels else None))


class CountingBands(Probe):
    """A rung is five counts, named in the question. A rung of one count would give its answer away."""

    name, summary, kind, prompts = Counting.name, Counting.summary, Counting.kind, Counting.prompts
    difficulty = "about"  # the middle count
    unit = "objects"
    guess = Fraction(1, BAND)
    levels = ladder = (3, 4, 5, 7, 9, 12, 16, 21, 28, 37, 48, 64, 85)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, place=range(BAND), about=self.levels, shape=FORMS):
            least = max(cell["about"] - BAND // 2, 0)
            count = least + cell["place"]
            # Size falls with the count half as fast as equal area needs, and varies far more by chance.
            columns = math.ceil(math.sqrt(1.6 * (least + BAND)))
            radius = 0.28 * SIZE / columns * (max(least, 1) / max(count, 1)) ** 0.25 * 2 ** -rng.random()
            shape = Shape(rng.choice(list(COLOURS)), cell["shape"], round(4 * radius) / 4)
            yield Sample(
                image=Scene(_strewn(rng, shape, count, columns)).inked,
                question=wording.format(things=f"{shape.name}s", counts=listed(range(least, least + BAND))),
                answer=count,
                factors=without(cell, "place"),
            )


def _shared_out(rng: Random, count: int, total: float) -> list[float]:
    """Radii whose squares sum to `total`, the largest first. One may be twice another."""
    shares = sorted((4 ** rng.random() for _ in range(count)), reverse=True)
    return [math.sqrt(total * share / sum(shares)) for share in shares]


def _grid(rng: Random, shapes: list[Shape]) -> list[Shape]:
    """Rows filled from the top left, near the middle of the picture."""
    columns = math.ceil(math.sqrt(len(shapes))) or 1
    rows = math.ceil(len(shapes) / columns)
    pitch = 2 * max((max(shape.half_size) for shape in shapes), default=0) + 5
    left = (SIZE - (columns - 1) * pitch) // 2 + rng.randint(-20, 20)
    top = (SIZE - (rows - 1) * pitch) // 2 + rng.randint(-20, 20)
    return [
        shape.at(left + place % columns * pitch, top + place // columns * pitch)
        for place, shape in enumerate(rng.sample(shapes, len(shapes)))
    ]


def _strewn(rng: Random, shape: Shape, count: int, columns: int) -> list[Shape]:
    """Each anywhere in its own cell of a grid, which is quicker than `scatter` for many shapes."""
    pitch = SIZE / columns
    play = max(pitch / 2 - max(shape.half_size) - 2, 0)
    return [
        shape.at(*((place + 0.5) * pitch + rng.uniform(-play, play) for place in divmod(cell, columns)))
        for cell in rng.sample(range(columns**2), count)
    ]
