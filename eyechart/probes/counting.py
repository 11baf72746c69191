"""Counting: how many of one kind of shape there are, in a grid or scattered, with or without clutter.

Under "equal area" the shapes shrink as they multiply, so the amount of ink says nothing about the count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import COLOURS, SIZE, Scene, Shape, any_shape, radius_for, scatter

CLUTTER = 4


class Counting(Probe):
    name = "counting"
    summary = "how many shapes of one kind there are"
    kind = "count"
    default_n = 500
    prompts = asking("with a number")
    difficulty = "count"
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
        ):
            count = cell["count"]
            radius = (
                smallest
                if cell["sizing"] == "equal size"
                else 0.85 * smallest * math.sqrt(most / max(count, 1))
            )
            form = "circle" if cell["layout"] == "grid" else rng.choice(("circle", "square", "triangle"))
            target = Shape(rng.choice(list(COLOURS)), form, radius)
            targets = (
                _grid(rng, target, count) if cell["layout"] == "grid" else scatter(rng, [target] * count)
            )
            clutter = [any_shape(rng, smallest, unlike=[target]) for _ in range(cell["clutter"])]
            yield Sample(
                image=Scene(targets + scatter(rng, clutter, around=targets)),
                question=f"How many {target.name}s are there?",
                answer=count,
                factors=cell,
                lures={"clutter counted too": [count + len(clutter)]} if clutter else {},
            )


def _grid(rng: Random, shape: Shape, count: int) -> list[Shape]:
    """Rows filled from the top left, near the middle of the picture."""
    columns = math.ceil(math.sqrt(count)) or 1
    rows = math.ceil(count / columns)
    pitch = round(2.9 * shape.radius)
    left = (SIZE - (columns - 1) * pitch) // 2 + rng.randint(-20, 20)
    top = (SIZE - (rows - 1) * pitch) // 2 + rng.randint(-20, 20)
    return [
        shape.at(left + place % columns * pitch, top + place // columns * pitch) for place in range(count)
    ]
