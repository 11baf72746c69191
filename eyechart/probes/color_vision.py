"""Colour vision: the digit in a plate of dots, which differs from its ground in hue alone.

`distance` is between the two colours in CIELAB. Each dot has a random lightness, and every digit is made of
the same number of dots, so neither brightness nor the amount of a colour gives the answer.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, partial
from random import Random

from PIL import Image, ImageDraw, ImageFilter

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import SIZE

DIGITS = ("2", "3", "4", "5", "6", "7")
HUES = {"red": (1, 0), "green": (-1, 0), "yellow": (0, 1), "blue": (0, -1)}  # directions in a* and b*
LIGHTNESS = (58, 67, 76)
PITCH = 16
FIGURE_DOTS = 80
WORDINGS = (
    "Which digit do the colored dots form?",
    "A digit is hidden in this plate of dots. Which is it?",
    "What number is shown in this color vision test?",
)
_LOWER = {"4": -12, "7": 24}  # px, to bring the weight of these digits to the middle
_ROWS = SIZE // PITCH
# The middle of each dot. Every other row is set half a dot to the right.
_DOTS = [
    (x, y)
    for y in range(PITCH // 2, SIZE, PITCH)
    for x in range(y // PITCH % 2 * PITCH // 2, SIZE, PITCH)
    if math.dist((x, y), (SIZE / 2, SIZE / 2)) < SIZE / 2 - 0.75 * PITCH
]
_XYZ_TO_RGB = ((3.2406, -1.5372, -0.4986), (-0.9689, 1.8758, 0.0415), (0.0557, -0.2040, 1.0570))


class ColorVision(Probe):
    name = "color_vision"
    summary = "the digit in a plate of coloured dots"
    version = 2
    kind = "choice"
    default_n = 336
    prompts = asking("with one digit")
    difficulty = "distance"
    harder = "lower"
    unit = "delta E"
    levels = ladder = (64, 45, 32, 23, 16, 11, 8, 5.6, 4, 2.8, 2, 1.4, 1, 0.7)
    level_range = (0.7, 64)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, digit=DIGITS, distance=self.levels, hue=list(HUES)):
            yield Sample(
                image=partial(_draw, cell["digit"], cell["hue"], cell["distance"], rng.getrandbits(32)),
                question=question,
                answer=cell["digit"],
                options=DIGITS,
                factors=cell,
            )


def _srgb(lightness: float, a: float, b: float) -> list[int]:
    """Converts from CIELAB under D65. Each curve's straight part, for very dark colours, is not needed."""
    y = (lightness + 16) / 116
    xyz = (0.9505 * (y + a / 500) ** 3, y**3, 1.089 * (y - b / 200) ** 3)
    linear = (sum(weight * value for weight, value in zip(row, xyz)) for row in _XYZ_TO_RGB)
    return [round(255 * (1.055 * value ** (1 / 2.4) - 0.055)) for value in linear]


@cache
def _nearness(digit: str) -> bytes:
    """Returns how near each pixel is to the digit's stroke."""
    image = Image.new("L", (SIZE, SIZE))
    middle = (SIZE / 2, SIZE / 2 + _LOWER.get(digit, 0))
    ImageDraw.Draw(image).text(middle, digit, 255, font(300), anchor="mm", stroke_width=4)
    return image.filter(ImageFilter.GaussianBlur(10)).tobytes()


@cache
def _paper() -> Image.Image:
    mask = Image.new("1", (SIZE, SIZE), 1)
    for x, y in _DOTS:
        ImageDraw.Draw(mask).ellipse((x - 8, y - 8, x + 6, y + 6), 0)
    return mask


def _draw(digit: str, hue: str, distance: float, seed: int) -> Image.Image:
    rng = Random(seed)
    nearness, shift = _nearness(digit), rng.randint(-16, 16) * SIZE + rng.randint(-40, 40)
    dots = sorted(_DOTS, key=lambda dot: -nearness[(dot[1] * SIZE + dot[0] + shift) % SIZE**2])
    cells = bytearray(2 * _ROWS**2)  # two to a dot
    for rank, ((x, y), shade) in enumerate(zip(dots, rng.choices(range(len(LIGHTNESS)), k=len(dots)))):
        cell = y // PITCH * 2 * _ROWS + 2 * x // PITCH
        cells[cell - 1] = cells[cell] = 1 + 2 * shade + (rank < FIGURE_DOTS)
    image = Image.frombytes("P", (2 * _ROWS, _ROWS), bytes(cells)).resize((SIZE, SIZE))
    image.paste(0, mask=_paper())
    a, b = (distance / 2 * share for share in HUES[hue])
    colours = [_srgb(lightness, sign * a, sign * b) for lightness in LIGHTNESS for sign in (-1, 1)]
    image.putpalette([255, 255, 255, *(channel for colour in colours for channel in colour)])
    return image
