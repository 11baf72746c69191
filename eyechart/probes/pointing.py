"""Pointing: where the square of a given colour is, among four. None covers the middle of the picture.

Models write points in different ways, and few change their way when asked. On the ladder each wording asks
for another way, so the practice finds the model's own. A fixed run has no practice. Its canvas is 1,000 px
wide, on which pixels and thousandths are the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.flat import NAMED, canvas, square
from eyechart.probes.kit.geometry import Corner

LARGEST = 72  # pixels on a square's side
CELLS = 4  # across the canvas; each holds at most one square
_FROM = "from (0, 0) at the top left to"
_THOUSANDTHS = f"Give (x, y), {_FROM} (1000, 1000) at the bottom right."


class Pointing(Probe):
    name = "pointing"
    summary = "where a target is, as a point"
    version = 2
    kind = "point"
    default_n = 312
    prompts = asking("with one point")
    difficulty = "size_px"
    unit = "px"
    harder = "lower"
    guess = Fraction(0)
    levels = ladder = (72, 52, 37, 26, 19, 13, 9, 6, 4, 3, 2, 1)
    level_range = (1, LARGEST)
    side = 1000
    # Each wording, with the coordinates that it asks for.
    wordings: Sequence[tuple[str, str]] = (
        (f"Point to the {{}} square. {_THOUSANDTHS}", "xy-1000"),
        (f"Where is the center of the {{}} square? {_THOUSANDTHS}", "xy-1000"),
        (f"Locate the only {{}} square. {_THOUSANDTHS}", "xy-1000"),
    )

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng, coordinates = self.random(seed), dict(self.wordings)
        for cell, wording in laddered(n, rng, list(coordinates), colour=NAMED, size_px=self.levels):
            size = cell["size_px"]
            corners = _corners(rng, size, self.side)
            left, top = corners[NAMED.index(cell["colour"])]
            yield Sample(
                image=partial(_draw, corners, size, self.side),
                question=wording.format(cell["colour"]),
                answer=[edge / self.side for edge in (left, top, left + size, top + size)],
                factors=cell,
                coordinates=coordinates[wording],
            )

    def on_ladder(self) -> Probe:
        return PointingEveryWay().at_levels(super().on_ladder().levels)


class PointingEveryWay(Pointing):
    side = 500
    wordings = tuple(
        (f"Point to the center of the {{}} square. {how}", coordinates)
        for how, coordinates in (
            (f"Give (x, y) in pixels, {_FROM} (500, 500) at the bottom right.", "pixels"),
            (_THOUSANDTHS, "xy-1000"),
            (f"Give (y, x), with y first, {_FROM} (1000, 1000) at the bottom right.", "yx-1000"),
            (f"Give (x, y) with one decimal, {_FROM} (100, 100) at the bottom right.", "xy-100"),
            (f"Give (x, y) with three decimals, {_FROM} (1, 1) at the bottom right.", "xy-1"),
        )
    )


def _corners(rng: Random, size: int, side: int) -> list[Corner]:
    """Returns a place for each colour's square, in a cell of its own. The middle is where four cells meet."""
    pitch = side // CELLS
    return [
        (
            cell % CELLS * pitch + rng.randint(2, pitch - size - 2),
            cell // CELLS * pitch + rng.randint(2, pitch - size - 2),
        )
        for cell in rng.sample(range(CELLS**2), len(NAMED))
    ]


def _draw(corners: Sequence[Corner], size: int, side: int) -> Image.Image:
    image = canvas(side, side)
    for colour, corner in zip(NAMED, corners):
        square(image, colour, *corner, size)
    return image
