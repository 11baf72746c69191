"""Acuity: which way a Landolt C opens. The ring is five gaps across, and its stroke is one gap wide.

A crowded ring has a bar on each side, one gap away. The same gap on a larger canvas shows what a model loses
when it scales a picture down.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from PIL import Image, ImageDraw

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered, offered
from eyechart.probes.kit.stencil import Layer, inked

TURNS = {"up": 90, "down": 270, "left": 180, "right": 0}  # anticlockwise, of a ring that opens to the right
SPAN = 9  # gaps across a ring and its bars
WORDINGS = (
    "Which way does the gap in the ring face: {}?",
    "The black ring has one opening. Does it point {}?",
    "In which direction is the C-shaped ring open: {}?",
)


class Acuity(Probe):
    name = "acuity"
    summary = "which way a ring with a gap opens"
    version = 2
    kind = "choice"
    default_n = 336
    prompts = asking("with one word")
    difficulty = "gap_px"
    harder = "lower"
    unit = "px"
    levels = ladder = (48, 34, 24, 17, 12, 8.5, 6, 4.3, 3, 2.2, 1.6, 1.15, 0.8, 0.6)
    level_range = (0.6, 56)

    def __init__(
        self,
        levels: Sequence[float | str] | None = None,
        crowded: bool | Sequence[bool] = False,
        canvas: int | Sequence[int] = 512,
        **others: object,
    ) -> None:
        super().__init__(levels, **others)
        self.crowded, self.canvas = (
            list(option) if isinstance(option, (list, tuple)) else [option] for option in (crowded, canvas)
        )
        if not self.crowded or not all(isinstance(flag, bool) for flag in self.crowded):
            raise InputError("probe acuity: crowded must be true or false, or a list of both")
        if not self.canvas or not all(isinstance(side, int) and 512 <= side <= 2048 for side in self.canvas):
            raise InputError(
                "probe acuity: canvas must be a whole number from 512 to 2048, or a list of them"
            )

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(
            n, rng, WORDINGS, opens=list(TURNS), gap_px=self.levels, canvas=self.canvas, crowded=self.crowded
        ):
            free = (cell["canvas"] - _side(cell["gap_px"])) // 2
            x, y = (free + rng.randint(-min(free, 64), min(free, 64)) for _ in "xy")
            yield Sample(
                image=partial(_draw, cell["opens"], cell["gap_px"], cell["crowded"], cell["canvas"], (x, y)),
                question=wording.format(offered(rng, list(TURNS))),
                answer=cell["opens"],
                options=tuple(TURNS),
                factors=cell,
            )


def _side(gap: float) -> int:
    """Returns the side of a ring's mask. It is odd, so that the smallest gaps fall on one row of pixels."""
    return math.ceil(SPAN * gap) | 1


@lru_cache(maxsize=32)
def _ring(gap: float, crowded: bool) -> Image.Image:
    scale = math.ceil(160 / gap)
    middle = _side(gap) * scale / 2
    mask = Image.new("L", (round(2 * middle),) * 2)
    draw = ImageDraw.Draw(mask)

    def box(left: float, top: float, right: float, bottom: float) -> list[int]:
        """Returns pixels from gaps about the middle. Pillow includes a box's last row and column."""
        edges = [round(middle + edge * gap * scale) for edge in (left, top, right, bottom)]
        return [edges[0], edges[1], edges[2] - 1, edges[3] - 1]

    draw.ellipse(box(-2.5, -2.5, 2.5, 2.5), 255)
    draw.ellipse(box(-1.5, -1.5, 1.5, 1.5), 0)
    draw.rectangle(box(0, -0.5, 3, 0.5), 0)
    for near in (-4.5, 3.5) if crowded else ():
        draw.rectangle(box(near, -2.5, near + 1, 2.5), 255)
        draw.rectangle(box(-2.5, near, 2.5, near + 1), 255)
    return mask.reduce(scale)


def _draw(opens: str, gap: float, crowded: bool, canvas: int, corner: tuple[int, int]) -> Image.Image:
    return inked((canvas, canvas), [Layer("black", _ring(gap, crowded).rotate(TURNS[opens]), corner)])
