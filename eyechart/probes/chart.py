"""Chart: which of four coloured bars has a given value, when their values are `step` apart.

Each of the four is asked about equally often, so the picture alone says nothing. One unit of the axis is one
pixel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import arranged, laddered, offered
from eyechart.probes.kit.flat import INDEX, NAMED, canvas
from eyechart.probes.kit.pen import font

WIDTH, HEIGHT = 448, 344
LEFT, ZERO, ACROSS = 52, 324, 384  # the axes meet at (LEFT, ZERO)
LOWEST, HIGHEST, TICK = 12, 300, 50
WORDINGS = (
    "In this bar chart, which colored bar has the value {value}: {colours}?",
    "Read the colored bars against the axis. Which one reaches exactly {value}: {colours}?",
    "One of the chart's colored bars shows {value}. Is it {colours}?",
)


class Chart(Probe):
    name = "chart"
    summary = "which bar of a chart has a given value"
    version = 2
    kind = "choice"
    default_n = 312
    prompts = asking("with one word")
    difficulty = "step_px"
    unit = "px"
    harder = "lower"
    levels = ladder = (80, 56, 40, 28, 20, 14, 10, 7, 5, 4, 3, 2, 1)
    level_range = (1, 90)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(
            n, rng, WORDINGS, colour=NAMED, step_px=self.levels, rank=(1, 2, 3, 4), bars=(4, 12, 32)
        ):
            step, rank = cell["step_px"], cell["rank"]
            tallest = rng.randint(LOWEST + 3 * step, HIGHEST)
            colours = arranged(rng, NAMED, cell["colour"], rank - 1)
            bars = [(colour, tallest - place * step) for place, colour in enumerate(colours)]
            bars += [("grey", rng.randint(LOWEST, HIGHEST)) for _ in range(cell["bars"] - 4)]
            yield Sample(
                image=partial(_draw, rng.sample(bars, len(bars))),
                question=wording.format(value=bars[rank - 1][1], colours=offered(rng, NAMED)),
                answer=cell["colour"],
                options=NAMED,
                factors=cell,
                lures={"a bar one step off": [colours[bar] for bar in (rank - 2, rank) if 0 <= bar < 4]},
            )


def _draw(bars: Sequence[tuple[str, int]]) -> Image.Image:
    image, pitch = _axes().copy(), ACROSS // len(bars)
    for place, (colour, value) in enumerate(bars):
        right = LEFT + (place + 1) * pitch
        image.paste(INDEX[colour], (right - 2 * pitch // 3, ZERO - value, right, ZERO))
    return image


@cache
def _axes() -> Image.Image:
    """A tick is level with the top row of a bar that has its value."""
    image = canvas(WIDTH, HEIGHT)
    draw, black = ImageDraw.Draw(image), INDEX["black"]
    draw.line([(LEFT, ZERO - HIGHEST), (LEFT, ZERO), (LEFT + ACROSS + 4, ZERO)], black)
    for value in range(0, HIGHEST + 1, TICK):
        draw.line([(LEFT - 6, ZERO - value), (LEFT, ZERO - value)], black)
        draw.text((LEFT - 10, ZERO - value), str(value), black, font(18), anchor="rm")
    return image
