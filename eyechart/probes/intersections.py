"""Intersections: how often two zigzag lines cross. They always meet at `angle`.

In each of their stretches the lines part or close at that same angle, so their length and their bends are
alike for every count. The shallower the angle, the closer they run, but they touch only to cross.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.geometry import Point
from eyechart.probes.kit.scene import COLOURS
from eyechart.probes.kit.stencil import FULL, Layer, Stencil, inked

COUNTS = (1, 2, 3, 4, 5)
WIDTH, HEIGHT = 512, 384
STRETCHES, LONGEST = 7, 70
WORDINGS = (
    "How many times do the red and blue lines cross: 1, 2, 3, 4 or 5?",
    "Count the points where the two lines intersect. Are there 1, 2, 3, 4 or 5?",
    "The red line crosses the blue line 1, 2, 3, 4 or 5 times. How many times?",
)


class Intersections(Probe):
    name = "intersections"
    summary = "how often two lines cross"
    kind = "count"
    default_n = 350
    prompts = asking("with a number")
    difficulty = "angle"
    harder = "lower"
    unit = "degrees"
    guess = Fraction(1, len(COUNTS))
    levels = ladder = (70, 53, 40, 30, 23, 17, 13, 10, 7.5, 5.7, 4.3, 3.3, 2.5, 1.9)
    level_range = (1.9, 70)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, crossings=COUNTS, angle=self.levels):
            angle = math.radians(cell["angle"])
            unit = LONGEST * math.tan(angle / 2)
            lines = _lines(rng, _spaces(rng, cell["crossings"]), angle, unit)
            yield Sample(
                image=partial(_draw, lines, min(max(unit / 2, 2 / 3), 3), rng.getrandbits(32)),
                question=question,
                answer=cell["crossings"],
                factors=cell,
            )


def _spaces(rng: Random, crossings: int) -> list[int]:
    """At each bend, how many units the red line is below the blue. A step between -1 and 1 is a crossing."""
    while True:
        spaces = [rng.choice((-3, -1, 1, 3))]
        for _ in range(STRETCHES):
            spaces.append(rng.choice([to for to in (spaces[-1] - 2, spaces[-1] + 2) if abs(to) <= 3]))
        if sum(one == -other for one, other in pairwise(spaces)) == crossings:
            return spaces


def _lines(rng: Random, spaces: list[int], angle: float, unit: float) -> list[list[Point]]:
    """The pair wanders up and down together, which hides how far apart the lines get."""
    red, blue = [(0.0, 0.0)], [(0.0, -spaces[0] * unit)]
    for before, after in pairwise(spaces):
        heading = rng.uniform(-0.35, 0.35)
        slope, other = (math.tan(heading + sign * (after - before) * angle / 4) for sign in (1, -1))
        run = (after - before) * unit / (slope - other)
        x, y = red[-1][0] + run, red[-1][1] + run * slope
        red.append((x, y))
        blue.append((x, y - after * unit))
    return [red, blue]


def _draw(lines: list[list[Point]], width: float, seed: int) -> Image.Image:
    """Each crossing hides some ink. Random widths and tints keep the amount of ink from giving the count."""
    rng = Random(seed)
    heights = [y for line in lines for _, y in line]
    top, length = min(heights) - 3, math.ceil(lines[0][-1][0]) + 6
    height = math.ceil(max(heights) - top) + 3
    corner = ((WIDTH - length) // 2, round((HEIGHT - height) * rng.uniform(0.25, 0.75)))
    layers = []
    for colour, line in rng.sample(list(zip(("red", "blue"), lines)), 2):
        stencil = Stencil(length, height)
        stencil.line([(x + 3, y - top) for x, y in line], FULL, width * rng.uniform(0.8, 1.4))
        strength = rng.uniform(0.75, 1)
        ink = tuple(round(255 - strength * (255 - channel)) for channel in COLOURS[colour])
        layers.append(Layer(ink, stencil.picture(), corner))
    return inked((WIDTH, HEIGHT), layers)
