"""Counting: how many of one kind of shape there are, in a grid or scattered, with or without clutter.

Under "equal area" the amount of ink is drawn without regard to the count, and is shared out unevenly, so that
neither the ink nor one shape's size gives the count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, without
from eyechart.probes.kit.scene import COLOURS, SIZE, Scene, Shape, any_shape, mask_of, radius_for, scatter
from eyechart.probes.kit.stencil import Layer, inked

CLUTTER = 4
FORMS = ("circle", "square", "triangle")
SIDE = 512  # of a ladder's canvas
RADII = (4, 8)  # in pixels: the least and the largest radius of a ladder's shapes
DARK = ("red", "green", "blue", "purple")  # colours in which such small shapes stand out on white
WORDINGS = ("How many {} are there?", "Count the {}.", "What is the number of {} in the picture?")


class Counting(Probe):
    name = "counting"
    summary = "how many shapes of one kind there are"
    version = 2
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
        return CountingBands(self.levels if self.has_own_levels else None).on_ladder()


class CountingBands(Probe):
    """A rung is three neighbouring counts. On a rung of one count, a model's favourite number would pass."""

    name, summary, kind, prompts = Counting.name, Counting.summary, Counting.kind, Counting.prompts
    difficulty = "about"  # the middle count
    unit = "objects"
    guess = Fraction(0)
    levels = ladder = (2, 3, 4, 6, 9, 13, 19, 28, 41, 61, 90, 134, 200, 300)
    level_range = (0, 300)

    def generate(self, n: int, seed: int, scale: float = 1) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, place=range(3), about=self.levels, shape=FORMS[:2]):
            count = max(cell["about"], 1) - 1 + cell["place"]
            # Within a rung, size falls with the count more slowly than equal area needs.
            radius = scale * RADII[0] * (RADII[1] / RADII[0]) ** rng.random()
            radius *= (max(cell["about"], 1) / max(count, 1)) ** (1 / 3)
            shape = Shape(rng.choice(DARK), cell["shape"], round(4 * radius) / 4)
            yield Sample(
                image=partial(_draw_strewn, shape, count, rng.getrandbits(32)),
                question=wording.format(f"{shape.name}s"),
                answer=count,
                factors=without(cell, "place"),
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([2]).generate(n, seed, scale=5)


def _shared_out(rng: Random, count: int, total: float) -> list[float]:
    """Returns radii whose squares sum to `total`, the largest first. One may be twice another."""
    shares = sorted((4 ** rng.random() for _ in range(count)), reverse=True)
    return [math.sqrt(total * share / sum(shares)) for share in shares]


def _grid(rng: Random, shapes: list[Shape]) -> list[Shape]:
    """Places the shapes in rows filled from the top left, near the middle of the picture."""
    columns = math.ceil(math.sqrt(len(shapes))) or 1
    rows = math.ceil(len(shapes) / columns)
    pitch = 2 * max((max(shape.half_size) for shape in shapes), default=0) + 5
    left = (SIZE - (columns - 1) * pitch) // 2 + rng.randint(-20, 20)
    top = (SIZE - (rows - 1) * pitch) // 2 + rng.randint(-20, 20)
    return [
        shape.at(left + place % columns * pitch, top + place // columns * pitch)
        for place, shape in enumerate(rng.sample(shapes, len(shapes)))
    ]


def _draw_strewn(shape: Shape, count: int, seed: int) -> Image.Image:
    """Draws copies of a shape at random, 2 px apart at least. For many, it is quicker than `scatter`."""
    mask, chance = mask_of(shape._replace(colour="")), Random(seed).random
    stamp = inked(mask.size, [Layer(COLOURS[shape.colour], mask)], shades=3)
    image, taken = Image.new("P", (SIDE, SIDE)), Image.new("L", (SIDE, SIDE))
    image.putpalette(stamp.getpalette() or ())
    across, down = mask.width + 2, mask.height + 2
    while count:
        x, y = 2 + int(chance() * (SIDE - across - 2)), 2 + int(chance() * (SIDE - down - 2))
        if not taken.getpixel((x, y)):
            taken.paste(1, (x - across + 1, y - down + 1, x + across, y + down))
            image.paste(stamp, (x, y, x + across - 2, y + down - 2))
            count -= 1
    return image
