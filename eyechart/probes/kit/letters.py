"""The ten letters of the eye chart, and what every probe that asks for one shares.

The letters are made of straight strokes, so they need no typeface. All fill the same box and have about the
same ink. Where the rest of the picture would not hide what difference is left, a letter is made lighter or
bolder at random.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from random import Random
from typing import Any

from PIL import Image, ImageDraw, ImageStat

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered, offered
from eyechart.probes.kit.geometry import Corner, Point

SIDE = 512  # of the canvas, which every provider takes without scaling it down
WIDTH = 0.86  # of a letter, as a share of its height
INK = 0.42  # the share of its box that a letter covers
LARGE = 160  # the height in pixels of a letter that is easy to see
PLAY = 32  # how far a letter may lie from the middle, in pixels
# Each letter's lines, through the points of a grid of 9 by 9 that are written as two digits, x and y.
_LINES = {
    "E": "80 00 08 88, 04 74",
    "H": "00 08, 80 88, 04 84",
    "K": "00 08, 80 04, 23 88",
    "M": "08 00 46 80 88",
    "N": "08 00 88 80",
    "T": "00 80, 40 48",
    "V": "00 48 80",
    "X": "00 88, 80 08",
    "Y": "00 44 80, 44 48",
    "Z": "00 80 08 88",
}
LETTERS = tuple(_LINES)
WEIGHTS = range(84, 117, 2)  # a stroke's width, in percent of the usual
_MASTER = 400  # the height at which a letter is drawn before it is scaled

Stroke = tuple[Point, Point]


class LetterProbe(Probe):
    """A ladder that asks openly which letter is shown. A subclass gives its levels and `draw`."""

    kind = "choice"
    default_n = 300
    prompts = asking("with one letter")
    letters: Sequence[str] = LETTERS
    wordings: Sequence[str] = (  # `{}` stands for the letters, in a random order
        "What letter is shown in the image?",
        "Which capital letter do you see?",
        "Read the letter in this picture.",
    )

    def draw(self, letter: str, level: Any, rng: Random) -> Image.Image:
        """Returns the picture of one case at this level."""
        raise NotImplementedError

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng, difficulty = self.random(seed), self.difficulty or ""
        for cell, wording in laddered(
            n, rng, self.wordings, letter=self.letters, **{difficulty: self.levels}
        ):
            yield Sample(
                image=partial(self._picture, cell["letter"], cell[difficulty], rng.getrandbits(32)),
                question=wording.format(offered(rng, self.letters)),
                answer=cell["letter"],
                options=tuple(self.letters),
                factors=cell,
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([None]).generate(n, seed)

    def _picture(self, letter: str, level: Any, seed: int) -> Image.Image:
        rng = Random(seed)
        return black_on_white(letter, LARGE, rng) if level is None else self.draw(letter, level, rng)


def strokes(letter: str, height: float, corner: Point = (0, 0)) -> list[Stroke]:
    """Returns the middle line of each stroke, in a box with this top left corner."""
    left, top = corner
    lines = [
        [(left + int(x) * WIDTH * height / 8, top + int(y) * height / 8) for x, y in map(tuple, line.split())]
        for line in _LINES[letter].split(", ")
    ]
    return [stroke for line in lines for stroke in zip(line, line[1:])]


@lru_cache(maxsize=1024)
def glyph(letter: str, height: float, weight: int = 100) -> Image.Image:
    """Returns a mask of the share of each pixel that the letter covers. It is 3 pixels across at least."""
    master = _stroked(letter, round(_stroke_width(letter) * weight / 100))
    scale = _MASTER / height
    size = max(math.ceil(WIDTH * height), 3), max(math.ceil(height), 3)
    sheet = Image.new("L", (round(size[0] * scale), round(size[1] * scale)))
    sheet.paste(master, ((sheet.width - master.width) // 2, (sheet.height - master.height) // 2))
    return sheet.resize(size, Image.Resampling.BOX)


def solid(letter: str, height: float, weight: int = 100) -> Image.Image:
    """Returns the letter's `glyph`, with each pixel either covered or not."""
    return glyph(letter, height, weight).convert("1", dither=Image.Dither.NONE)


def near_middle(size: tuple[int, int], rng: Random, side: int = SIDE, play: int = PLAY) -> Corner:
    """Returns where to put something of this size on a square canvas."""
    left, top = ((side - extent) // 2 + rng.randint(-play, play) for extent in size)
    return left, top


def black_on_white(letter: str, height: float, rng: Random) -> Image.Image:
    image, mask = Image.new("L", (SIDE, SIDE), 255), glyph(letter, height, rng.choice(WEIGHTS))
    image.paste(0, near_middle(mask.size, rng), mask)
    return image


def two_colours(ground: Sequence[int] = (255,) * 3, ink: Sequence[int] = (0,) * 3) -> Image.Image:
    """Returns an empty canvas, to be drawn on with the number 1."""
    image = Image.new("P", (SIDE, SIDE))
    image.putpalette([*ground, *ink])
    return image


def rule(image: Image.Image, lines: Sequence[Stroke], width: int, ink: int = 1) -> None:
    """Draw straight lines with round ends. Pillow's own wide lines are thinner at some slants than others."""
    draw, radius = ImageDraw.Draw(image), (width - 1) / 2
    for line in lines:
        ends = (x, y), (to_x, to_y) = [(round(x), round(y)) for x, y in line]
        if length := math.dist(*ends):
            across, down = (to_y - y) * radius / length, (x - to_x) * radius / length
            corners = [(*ends[0], 1), (*ends[1], 1), (*ends[1], -1), (*ends[0], -1)]
            draw.polygon([(round(x + way * across), round(y + way * down)) for x, y, way in corners], ink)
        for x, y in ends:
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), ink)


@cache
def _stroke_width(letter: str) -> int:
    """Returns the widest stroke at which the letter stays within its share of ink."""
    thin, thick = 1, _MASTER // 2
    while thick - thin > 1:
        middle = (thin + thick) // 2
        fits = ImageStat.Stat(_stroked(letter, middle)).mean[0] <= 255 * INK
        thin, thick = (middle, thick) if fits else (thin, middle)
    return thin


@cache
def _stroked(letter: str, width: int) -> Image.Image:
    image = Image.new("L", (round(WIDTH * _MASTER), _MASTER))
    across, down = (image.width - width) / (WIDTH * _MASTER), (_MASTER - width) / _MASTER
    inset = [
        ((width / 2 + x * across, width / 2 + y * down), (width / 2 + to_x * across, width / 2 + to_y * down))
        for (x, y), (to_x, to_y) in strokes(letter, _MASTER)
    ]
    rule(image, inset, width, 255)
    return image
