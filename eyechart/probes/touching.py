"""Touching: whether a ball touches a bar, or is `gap_px` away from it.

The ball lies beside the middle of a long slanted bar, so the ink and its extent are the same either way.
A ball that touches overlaps the bar by the gap, or by 1.5 px if that is less.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial

from PIL import Image, ImageChops, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered, yes_no
from eyechart.probes.kit.scene import SIZE
from eyechart.probes.kit.stencil import Layer, inked

BOX = 240  # the side of the square whose diagonal is the bar
THICKNESS = 20
MOST_OVERLAP = 1.5
WORDINGS = (
    "Is the ball touching the bar?",
    "Are the circle and the slanted line in contact with each other?",
    "Do the two black shapes touch?",
)
_SCALE = 16  # so that edges are placed well within the smallest gap


class Touching(Probe):
    name = "touching"
    summary = "whether two shapes touch"
    kind = "yes_no"
    default_n = 336
    prompts = asking("yes or no")
    difficulty = "gap_px"
    harder = "lower"
    unit = "px"
    guess = Fraction(1, 2)
    levels = ladder = (48, 32, 21, 14, 9.5, 6.3, 4.2, 2.8, 1.9, 1.25, 0.85, 0.56, 0.37, 0.25)
    level_range = (0.25, 56)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, touching=(True, False), gap_px=self.levels):
            gap = -min(cell["gap_px"], MOST_OVERLAP) if cell["touching"] else cell["gap_px"]
            ball = (gap, rng.uniform(22, 32), rng.uniform(-20, 20))
            corner = (rng.randint(8, SIZE - BOX - 8), rng.randint(8, SIZE - BOX - 8))
            yield Sample(
                image=partial(_draw, *ball, rng.randrange(0, 360, 90), corner),
                question=question,
                answer=yes_no(cell["touching"]),
                factors=cell,
            )


@cache
def _bar() -> Image.Image:
    """From the top left to the bottom right."""
    side, inset = BOX * _SCALE, THICKNESS * _SCALE / math.sqrt(2)
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).polygon([(inset, 0), (side, side - inset), (side - inset, side), (0, inset)], 255)
    return mask.reduce(_SCALE)


def _draw(gap: float, radius: float, along: float, turn: int, corner: tuple[int, int]) -> Image.Image:
    away = THICKNESS / 2 + gap + radius
    left, top = (BOX / 2 + (along + sign * away) / math.sqrt(2) - radius for sign in (1, -1))
    ball = Image.new("L", (_SCALE * math.ceil(2 * radius + 1),) * 2)
    edges = [round(_SCALE * (edge % 1 + size)) for size in (0, 2 * radius) for edge in (left, top)]
    ImageDraw.Draw(ball).ellipse((edges[0], edges[1], edges[2] - 1, edges[3] - 1), 255)
    mask = Image.new("L", (BOX, BOX))
    mask.paste(ball.reduce(_SCALE), (int(left), int(top)))
    return inked((SIZE, SIZE), [Layer("black", ImageChops.add(mask, _bar()).rotate(turn), corner)])
