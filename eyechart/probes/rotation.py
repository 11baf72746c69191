"""Rotation: which of four shapes is the one in the middle, turned; the other three are its mirror image.

A shape is a hub with arms of three lengths. Its mirror image has the same arms in the opposite order, so
only that order tells them apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from operator import ne
from random import Random

from PIL import Image, ImageDraw

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import arranged, laddered, offered
from eyechart.probes.kit.flat import INDEX, NAMED, canvas
from eyechart.probes.kit.geometry import Point, polar

SIZE, HUB = 400, 12
WIDEST = 28  # degrees of an arm; arms that would be wider have spaces between them
LENGTHS = (76, 54, 32)
CENTRES = {"top left": (82, 82), "top right": (318, 82), "bottom left": (82, 318), "bottom right": (318, 318)}
# The shapes turn by these shares of the largest angle. Opposite turns would give the answer a same-size twin.
TURNS = (-1, -0.45, 0.2, 0.75)
ANGLE = 90  # the largest turn, in degrees
WORDINGS = (
    "Three colored shapes are mirror images of the black one. Which one is only rotated: {colours}?",
    "Which shape can be turned, without flipping it over, to match the black shape exactly: {colours}?",
    "Which shape is the same as the black one in the middle, and not its mirror image: {colours}?",
)


class Rotation(Probe):
    name = "rotation"
    summary = "the same shape turned, among its mirror images"
    version = 2
    kind = "choice"
    default_n = 312
    prompts = asking("with one word")
    difficulty = "parts"
    unit = "arms"
    levels = ladder = (3, 4, 5, 6, 8, 10, 13, 17, 22, 29, 38, 49, 64)
    level_range = (3, 64)

    def __init__(
        self, levels: Sequence[float | str] | None = None, angle: float | None = None, **others: object
    ) -> None:
        """`angle` is the largest turn, in degrees."""
        super().__init__(levels, **others)
        if angle is not None and not (type(angle) in (int, float) and 0 <= angle <= 180):
            raise InputError(f"probe {self.name}: angle must be a number of degrees from 0 to 180")
        self.angle = ANGLE if angle is None else angle

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, colour=NAMED, parts=self.levels, place=[*CENTRES]):
            colours = arranged(rng, NAMED, cell["colour"], [*CENTRES].index(cell["place"]))
            yield Sample(
                image=partial(_draw, cell["parts"], self.angle, colours, cell["colour"], rng.getrandbits(32)),
                question=wording.format(colours=offered(rng, NAMED)),
                answer=cell["colour"],
                options=NAMED,
                factors=cell,
            )


def _draw(parts: int, angle: float, colours: Sequence[str], answer: str, seed: int) -> Image.Image:
    rng = Random(seed)
    arms = _arms(rng, parts)
    image = canvas(SIZE, SIZE)
    _shape(image, (SIZE // 2, SIZE // 2), arms, 0, "black")
    for centre, colour, turn in zip(CENTRES.values(), colours, rng.sample(TURNS, 4)):
        _shape(image, centre, arms if colour == answer else _mirrored(arms), turn * angle, colour)
    return image


def _mirrored(arms: list[int]) -> list[int]:
    return [arms[0], *arms[:0:-1]]


def _arms(rng: Random, parts: int) -> list[int]:
    """Returns lengths clockwise from a long arm. However their mirror image is turned, a third differ."""
    rest = [LENGTHS[place % 3] for place in range(1, parts)]
    while True:
        arms = [LENGTHS[0], *rng.sample(rest, len(rest))]
        twice = _mirrored(arms) * 2
        if all(3 * sum(map(ne, arms, twice[turn:])) >= parts for turn in range(parts)):
            return arms


def _shape(image: Image.Image, centre: Point, arms: Sequence[int], turn: float, colour: str) -> None:
    draw, (x, y) = ImageDraw.Draw(image), centre
    half = min(WIDEST, 360 / len(arms)) / 2
    outline: list[Point] = []
    for place, length in enumerate(arms):
        angle = turn + 360 * place / len(arms)
        outline += [polar(centre, length, angle - half), polar(centre, length, angle + half)]
        if 360 / len(arms) > WIDEST:
            outline.append(centre)
    draw.polygon([(round(x), round(y)) for x, y in outline], INDEX[colour])
    draw.ellipse((x - HUB, y - HUB, x + HUB, y + HUB), INDEX[colour])
