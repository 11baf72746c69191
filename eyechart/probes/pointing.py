"""Pointing: where the cross of a given colour is, among L shapes of every colour and the other crosses.

An L is the cross's two bars moved to a corner, so it has the same size and ink. The smaller the shapes, the
more there are. No cross covers the middle of the picture.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.flat import INDEX, NAMED, canvas
from eyechart.probes.kit.geometry import Corner

SIZE, LARGEST = 500, 72
WORDINGS = ("Point to the {} cross.", "Where is the center of the {} cross?", "Locate the only {} cross.")
CONVENTION = "Coordinates run from (0, 0) at the top left of the image to (1000, 1000) at the bottom right."


class Pointing(Probe):
    name = "pointing"
    summary = "where a target is, as a point"
    kind = "point"
    coordinates = "xy-1000"
    default_n = 312
    prompts = asking("with one point, as (x, y)")
    difficulty = "size_px"
    unit = "px"
    harder = "lower"
    guess = Fraction(0)
    levels = ladder = (72, 54, 41, 31, 24, 18, 14, 11, 8, 6, 5, 4, 3)
    level_range = (3, LARGEST)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, colour=NAMED, size_px=self.levels):
            size = cell["size_px"]
            corners = _corners(rng, size, 4 + 4 * round((LARGEST / size) ** 1.3))
            left, top = corners[NAMED.index(cell["colour"])]
            yield Sample(
                image=partial(_draw, corners, size),
                question=f"{wording.format(cell['colour'])} {CONVENTION}",
                answer=[edge / SIZE for edge in (left, top, left + size, top + size)],
                factors=cell,
            )


def _corners(rng: Random, size: int, count: int) -> list[Corner]:
    """Places for the four crosses and then the L shapes, each somewhere in its own cell of a shifted grid."""
    play = size // 2
    pitch = size + play + 4
    cells = SIZE // pitch
    while True:
        left, top = (rng.randint(2, SIZE - cells * pitch + 2) for _ in "xy")
        corners = [
            (
                left + at % cells * pitch + rng.randint(0, play),
                top + at // cells * pitch + rng.randint(0, play),
            )
            for at in rng.sample(range(cells**2), count)
        ]
        if not any(0 <= SIZE / 2 - x <= size and 0 <= SIZE / 2 - y <= size for x, y in corners[:4]):
            return corners


def _draw(corners: Sequence[Corner], size: int) -> Image.Image:
    image, notch = canvas(SIZE, SIZE), round(size / 3)
    bar = size - 2 * notch
    for place, (left, top) in enumerate(corners):
        across, down = (1, 1) if place < 4 else ((0, 0), (0, 2), (2, 2), (2, 0))[(place + place // 4) % 4]
        x, y, colour = left + across * notch, top + down * notch, INDEX[NAMED[place % 4]]
        image.paste(colour, (x, top, x + bar, top + size))
        image.paste(colour, (left, y, left + size, y + bar))
    return image
