"""The ladders of seeing: one letter, made harder to see in one way. Each asks openly which letter it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from random import Random
from statistics import NormalDist, fmean

from PIL import Image, ImageDraw

from eyechart.probes.kit.geometry import Point, polar
from eyechart.probes.kit.letters import (
    LETTERS,
    PLAY,
    SIDE,
    WEIGHTS,
    WIDTH,
    LetterProbe,
    Stroke,
    black_on_white,
    glyph,
    near_middle,
    rule,
    solid,
    strokes,
    two_colours,
)
from eyechart.probes.kit.stencil import Layer, inked

_FAINT_HEIGHTS = range(17, 24)  # in pixels, of a letter whose contrast or colour varies
_THICKET = 300  # strokes, which cover about two thirds of it


class LetterSize(LetterProbe):
    name = "letter_size"
    summary = "a small letter"
    difficulty, harder, unit = "height_px", "lower", "px"
    levels = ladder = (48, 32, 22, 16, 12, 10, 8, 6.5, 5, 4, 3, 2.4, 1.8, 1.3)
    level_range = (1.3, 400)

    def draw(self, letter: str, level: float, rng: Random) -> Image.Image:
        return black_on_white(letter, level, rng)


class LetterContrast(LetterProbe):
    """The ground's grey is 200, so half a percent is one step of a pixel's value."""

    name = "letter_contrast"
    summary = "a faint grey letter"
    difficulty, harder, unit = "contrast", "lower", "% contrast"
    levels = ladder = (80, 40, 24, 15, 10, 7, 5, 4, 3, 2, 1.5, 1, 0.5)
    level_range = (0.5, 100)

    def draw(self, letter: str, level: float, rng: Random) -> Image.Image:
        return _in_two_colours(letter, (200,) * 3, (200 - round(2 * level),) * 3, rng)


class LetterColor(LetterProbe):
    """The letter has more red than its grey ground, and so much less green that in greyscale it is gone."""

    name = "letter_color"
    summary = "a letter that differs from its ground in colour alone"
    difficulty, harder, unit = "red", "lower", "steps of red"
    levels = ladder = (100, 64, 42, 28, 20, 14, 10, 8, 6, 4, 3, 2, 1)
    level_range = (1, 127)

    def draw(self, letter: str, level: int, rng: Random) -> Image.Image:
        less_green = round(level * 299 / 587)  # the weights of red and green in Rec. 601 luma
        return _in_two_colours(letter, (128,) * 3, (128 + level, 128 - less_green, 128), rng)


class LetterNoise(LetterProbe):
    """Grey noise in small squares, in which the letter is darker by `strength` standard deviations."""

    name = "letter_noise"
    summary = "a letter in noise"
    difficulty, harder, unit = "strength", "lower", "SDs of the noise"
    levels = ladder = (4, 3.1, 2.5, 2, 1.55, 1.2, 0.95, 0.75, 0.6, 0.47, 0.37, 0.29, 0.23, 0.18)
    level_range = (0.05, 4)
    height, grain = 256, 4  # in pixels: the letter, and a square of the noise

    def draw(self, letter: str, level: float, rng: Random) -> Image.Image:
        side = SIDE // self.grain
        chances = rng.randbytes(side * side)
        ground, figure = (
            Image.frombytes("P", (side, side), chances.translate(_greys(s))) for s in (0, level)
        )
        shape, mask = solid(letter, self.height // self.grain), Image.new("1", (side, side))
        mask.paste(shape, near_middle(shape.size, rng, side, PLAY // self.grain))
        ground.paste(figure, mask=mask)
        ground.putpalette([17 * grey for grey in range(16) for _ in "rgb"])
        return ground.resize((SIDE, SIDE), Image.Resampling.NEAREST)


class LetterFragments(LetterProbe):
    """Dots at random places along the letter's strokes.

    The letter has one of a few heights and places. Dots that would fit another letter too are drawn again.
    """

    name = "letter_fragments"
    summary = "a letter of which only some dots are left"
    difficulty, harder, unit = "dots", "lower", "dots"
    levels = ladder = (200, 135, 92, 64, 45, 32, 23, 17, 12, 9, 7, 5, 4, 3)
    level_range = (3, 1000)

    def draw(self, letter: str, level: int, rng: Random) -> Image.Image:
        lines = rng.choice(_placed(letter))
        rivals = [rival for other in LETTERS if other != letter for rival in _placed(other)]
        while True:
            dots = [_along(lines, rng.random()) for _ in range(level)]
            if not any(all(_is_on(dot, rival) for dot in dots) for rival in rivals):
                break
        image = two_colours()
        rule(image, [(dot, dot) for dot in dots], rng.choice((5, 7, 9)))
        return image


class LetterCrowding(LetterProbe):
    """A letter in a round clearing, in a thicket of strokes like its own. Under 130%, they overlap it."""

    name = "letter_crowding"
    summary = "a letter with other strokes close around it"
    difficulty, harder, unit = "clearing", "lower", "% of its height"
    levels = ladder = (400, 325, 265, 220, 185, 160, 138, 118, 98, 78, 56, 34, 10)
    level_range = (0, 400)
    height, stroke, radius = 72, 5, 160  # in pixels; the last is of the thicket

    def draw(self, letter: str, level: float, rng: Random) -> Image.Image:
        width = WIDTH * self.height
        left, top = near_middle((round(width), self.height), rng)
        x, y = left + width / 2, top + self.height / 2
        thicket = []
        for _ in range(_THICKET):
            middle = polar((x, y), self.radius * math.sqrt(rng.random()), rng.uniform(0, 360))
            way = rng.uniform(0, 180)
            thicket.append((polar(middle, self.height / 2, way), polar(middle, -self.height / 2, way)))
        image, clear = two_colours(), level / 200 * self.height
        rule(image, thicket, self.stroke)
        ImageDraw.Draw(image).ellipse((x - clear, y - clear, x + clear, y + clear), 0)
        rule(image, strokes(letter, self.height, (left, top)), self.stroke)
        return image


class LetterCanvas(LetterProbe):
    """Print of one size on a growing canvas. It is lost where the picture is scaled down."""

    name = "letter_canvas"
    summary = "small print on a large picture"
    difficulty, unit = "side_px", "px"
    levels = ladder = (256, 320, 400, 512, 640, 800, 1024, 1280, 1600, 2048, 2560, 3200, 4096)
    level_range = (128, 8000)
    height = 9  # in pixels

    def draw(self, letter: str, level: int, rng: Random) -> Image.Image:
        mask = glyph(letter, self.height, rng.choice(WEIGHTS))
        return inked((level, level), [Layer("black", mask, near_middle(mask.size, rng, level))], shades=3)


@cache
def _placed(letter: str) -> list[list[Stroke]]:
    """Returns a large letter's strokes at each height and place that it may have, centred by weight."""
    shifts, placed = range(-PLAY, PLAY + 1, PLAY // 2), []
    for height in (200, 220, 240, 260, 280):
        points = [_along(strokes(letter, height), (part + 0.5) / 100) for part in range(100)]
        left, top = (round(SIDE / 2 - fmean(axis)) for axis in zip(*points))
        placed += [strokes(letter, height, (left + x, top + y)) for x, y in product(shifts, shifts)]
    return placed


def _along(lines: Sequence[Stroke], share: float) -> Point:
    """Returns the point at this share of the lines' whole length."""
    remaining = share * sum(math.dist(*line) for line in lines)
    for start, end in lines:
        if (part := remaining / math.dist(start, end)) <= 1:
            break
        remaining -= math.dist(start, end)
    return start[0] + part * (end[0] - start[0]), start[1] + part * (end[1] - start[1])


def _is_on(point: Point, lines: Sequence[Stroke]) -> bool:
    """Returns whether the point is within 3 pixels of one of the lines."""
    for start, end in lines:
        place = complex(*point) - complex(*start)
        way = complex(*end) - complex(*start)
        if abs(place - way * min(max((place / way).real, 0), 1)) <= 3:
            return True
    return False


def _in_two_colours(letter: str, ground: tuple[int, ...], ink: tuple[int, ...], rng: Random) -> Image.Image:
    image, mask = two_colours(ground, ink), solid(letter, rng.choice(_FAINT_HEIGHTS), rng.choice(WEIGHTS))
    image.paste(1, near_middle(mask.size, rng), mask)
    return image


@cache
def _greys(darker: float) -> bytes:
    """Maps a random byte to one of 16 greys: normal about the tenth with an SD of two, less `darker` SDs."""
    noise = NormalDist(9.5 - 2 * darker, 2)
    return bytes(min(max(round(noise.inv_cdf((byte + 0.5) / 256)), 0), 15) for byte in range(256))
