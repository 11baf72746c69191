"""Difference: two panels are the same but for one square, which has moved within its coloured quarter.

Every quarter has a square of that size and a clear place that it could have moved to. So neither panel alone
shows the answer, and both have the same ink.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from PIL import Image

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import arranged, laddered, offered
from eyechart.probes.kit.flat import NAMED, canvas, square
from eyechart.probes.kit.geometry import Corner

QUARTER, BORDER = 116, 8
PANEL = 2 * (QUARTER + BORDER)
PLACES = ("top left", "top right", "bottom left", "bottom right")
CLUTTER = (*[1] * 70, *[2] * 30, *[3] * 10, 4, 4, 5, 5, 7, 7, 9, 12)  # the sides of the other squares
WORDINGS = (
    "The two {views} differ in one place. On which background color is the difference: {colours}?",
    "One black square has moved between the two {views}. Which color is behind it?",
    "Compare the two {views}. Which colored area is not the same in both: {colours}?",
)


class Difference(Probe):
    name = "difference"
    summary = "where two pictures differ"
    version = 2
    kind = "choice"
    default_n = 312
    prompts = asking("with one word")
    difficulty = "size_px"
    unit = "px"
    harder = "lower"
    levels = ladder = (44, 34, 26, 20, 15, 12, 9, 7, 5, 4, 3, 2, 1)
    level_range = (1, 48)

    def __init__(
        self, levels: Sequence[float | str] | None = None, separate: bool = False, **others: object
    ) -> None:
        """With `separate`, the panels are sent as two images."""
        super().__init__(levels, **others)
        if not isinstance(separate, bool):
            raise InputError(f"probe {self.name}: separate must be true or false")
        self.separate = separate

    def generate(self, n: int, seed: int, clutter: Sequence[int] = CLUTTER) -> Iterator[Sample]:
        rng = self.random(seed)
        draw, views = (_panels, "images") if self.separate else (_side_by_side, "panels")
        for cell, wording in laddered(n, rng, WORDINGS, colour=NAMED, size_px=self.levels, place=PLACES):
            place = PLACES.index(cell["place"])
            colours = arranged(rng, NAMED, cell["colour"], place)
            yield Sample(
                image=partial(draw, colours, place, cell["size_px"], clutter, rng.getrandbits(32)),
                question=wording.format(views=views, colours=offered(rng, NAMED)),
                answer=cell["colour"],
                options=NAMED,
                factors=cell,
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([44]).generate(n, seed, clutter=())


def _side_by_side(
    colours: Sequence[str], changed: int, size: int, clutter: Sequence[int], seed: int
) -> Image.Image:
    image = canvas(2 * PANEL + 2 * BORDER, PANEL)
    for left, panel in zip((0, PANEL + 2 * BORDER), _panels(colours, changed, size, clutter, seed)):
        image.paste(panel, (left, 0))
    return image


def _panels(
    colours: Sequence[str], changed: int, size: int, clutter: Sequence[int], seed: int
) -> list[Image.Image]:
    rng = Random(seed)
    panels = [canvas(PANEL, PANEL), canvas(PANEL, PANEL)]
    for place, colour in enumerate(colours):
        quarter = canvas(QUARTER, QUARTER)
        square(quarter, colour, 0, 0, QUARTER)
        here = there = (0, 0)
        while _touch(here, size, there, size):
            here, there = _anywhere(rng, size), _anywhere(rng, size)
        for side in clutter:
            corner = here
            while _touch(corner, side, here, size) or _touch(corner, side, there, size):
                corner = _anywhere(rng, side)
            square(quarter, "black", *corner, side)
        left, top = BORDER + place % 2 * QUARTER, BORDER + place // 2 * QUARTER
        for panel, (x, y) in zip(panels, (here, there if place == changed else here)):
            panel.paste(quarter, (left, top))
            square(panel, "black", left + x, top + y, size)
    return panels


def _anywhere(rng: Random, side: int) -> Corner:
    return rng.randrange(3, QUARTER - side - 2), rng.randrange(3, QUARTER - side - 2)


def _touch(one: Corner, side: int, other: Corner, other_side: int) -> bool:
    across, down = one[0] - other[0], one[1] - other[1]
    return -side - 2 < across < other_side + 2 and -side - 2 < down < other_side + 2
