"""Size comparison: which of two shapes of one form is larger. `ratio` is of their widths.

Their mean size varies from case to case, so neither shape settles it alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, offered
from eyechart.probes.kit.scene import COLOURS, SIZE, Scene, Shape
from eyechart.probes.kit.stencil import Layer, inked

OTHER = {"red": "blue", "blue": "red"}
FOUR = ("red", "yellow", "green", "blue")
CORNERS = {"top left": (1, 1), "top right": (3, 1), "bottom left": (1, 3), "bottom right": (3, 3)}  # quarters
WORDINGS = (
    "Which circle is the largest: {}?",
    "One circle is bigger than the other three. Is it {}?",
    "What color is the widest circle: {}?",
)


class SizeCompare(Probe):
    name = "size_compare"
    summary = "which of two shapes is larger"
    version = 2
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
    levels = ladder = (200, 127, 80, 51, 32, 20, 13, 8.2, 5.2, 3.3, 2.1, 1.3)  # the last is a pixel or more
    level_range = (1.3, 200)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(
            n, rng, WORDINGS, larger=FOUR, wider=self.levels, larger_corner=list(CORNERS)
        ):
            ratio = 1 + cell["wider"] / 100
            radius = min(56, 72 / ratio) * rng.uniform(0.72, 1)
            others = rng.sample([colour for colour in FOUR if colour != cell["larger"]], 3)
            play = SIZE // 4 - 4 - math.ceil(radius * ratio)
            circles = []
            for corner, quarters in CORNERS.items():
                x, y = (SIZE * quarter / 4 + rng.uniform(-play, play) for quarter in quarters)
                larger = corner == cell["larger_corner"]
                circles.append(
                    (cell["larger"], radius * ratio, x, y) if larger else (others.pop(), radius, x, y)
                )
            question = wording.format(offered(rng, FOUR))
            yield Sample(partial(_draw, circles), question, cell["larger"], options=FOUR, factors=cell)


def _draw(circles: list[tuple[str, float, float, float]]) -> Image.Image:
    return inked((SIZE, SIZE), [_circle(*circle) for circle in circles], shades=15)


def _circle(colour: str, radius: float, x: float, y: float) -> Layer:
    """Each pixel of the edge is worked out, since supersampling is too coarse for the hardest rungs."""
    left, top, side, outer = int(x - radius) - 1, int(y - radius) - 1, int(2 * radius) + 4, radius + 0.5
    x, y, mask = x - left - 0.5, y - top - 0.5, bytearray(side * side)
    for row in range(math.ceil(y - outer), math.floor(y + outer) + 1):
        start, down = row * side, row - y
        reach, solid = (math.sqrt(max(edge * edge - down * down, 0)) for edge in (outer, outer - 1))
        first, end = math.ceil(x - solid), math.ceil(x + solid)
        mask[start + first : start + end] = b"\xff" * (end - first)
        for column in (*range(math.ceil(x - reach), first), *range(end, math.ceil(x + reach))):
            mask[start + column] = round(255 * (outer - math.hypot(column - x, down)))
    return Layer(COLOURS[colour], Image.frombytes("L", (side, side), bytes(mask)), (left, top))
