"""Intersections: how often two zigzag lines cross. A rung is three neighbouring counts.

Every case of a rung has as many stretches, and in each stretch the lines either cross clearly or stay apart.
Long lines run back and forth in rows.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from random import Random

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered, without
from eyechart.probes.kit.flat import INDEX, canvas
from eyechart.probes.kit.geometry import Point

WIDTH, HEIGHT = 512, 384
SHORTEST = 18  # pixels of a stretch; the picture grows to keep it
ROW = 2.4  # the distance between rows, in stretches
WORDINGS = (
    "How many times do the red and blue lines cross?",
    "Count the points where the two lines intersect.",
    "How often does the red line cross the blue line?",
)


class Intersections(Probe):
    name = "intersections"
    summary = "how often two lines cross"
    version = 2
    kind = "count"
    default_n = 350
    prompts = asking("with a number")
    difficulty = "about"  # the middle count
    unit = "crossings"
    guess = Fraction(0)
    levels = ladder = (2, 3, 4, 6, 8, 11, 15, 21, 29, 40, 55, 76)  # the most that fit the canvas
    level_range = (2, 500)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, place=range(3), about=self.levels):
            count = cell["about"] - 1 + cell["place"]
            yield Sample(
                image=partial(_draw, count, round(1.5 * (cell["about"] + 1)), rng.getrandbits(32)),
                question=question,
                answer=count,
                factors=without(cell, "place"),
            )


def _lines(rng: Random, crossings: int, stretches: int, columns: int) -> list[list[Point]]:
    """Returns both lines, in units of one stretch. They cross where they change sides between two bends."""
    crossed, side = set(rng.sample(range(stretches), crossings)), rng.choice((-1, 1))
    lines: list[list[Point]] = [[], []]
    widest = rng.uniform(0.4, 0.8)
    for bend in range(stretches + 1):
        row, along = divmod(bend - 1, columns) if bend else (0, -1)
        way, side = (-1) ** row, -side if bend - 1 in crossed else side
        x, wander = along + 1 if way > 0 else columns - 1 - along, rng.uniform(-0.2, 0.2)
        for line, sign in zip(lines, (side, -side)):
            offset = way * (wander + sign * rng.uniform(0.3, widest))
            line.append((x, ROW * row + offset))
            if along == columns - 1 and bend < stretches:  # the upper line takes the outside of the turn
                out, below = x + way * (1.1 - offset), ROW * (row + 1) - offset
                line += [(out, ROW * row + offset), (out, below), (x, below)]
    return lines


def _draw(crossings: int, stretches: int, seed: int) -> Image.Image:
    """A random scale, swing and widths keep the amount of ink from giving the count."""
    rng = Random(seed)
    columns = max(min(stretches, 12), math.ceil(math.sqrt(3.2 * stretches)))
    rows = math.ceil(stretches / columns)
    across, down = columns + (5 if rows > 1 else 1), ROW * rows
    run = max(WIDTH / across * rng.uniform(0.7, 1), SHORTEST)
    image = canvas(max(WIDTH, round(across * run)), max(HEIGHT, round(down * run) + 16))
    left, top = (image.width - columns * run) / 2, (image.height - (down - ROW) * run) / 2
    for colour, line in zip(("blue", "red"), _lines(rng, crossings, stretches, columns)):
        points = [(round(left + x * run), round(top + y * run)) for x, y in line]
        ImageDraw.Draw(image).line(points, INDEX[colour], rng.randint(3, max(4, round(run / 6))))
    return image
