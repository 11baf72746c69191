"""What gauges and clocks share: a round case, marks and hands on its face, and a view from one side."""

from __future__ import annotations

import math
from functools import lru_cache
from random import Random
from typing import NamedTuple

from PIL import Image

from eyechart.probes.kit.geometry import polar
from eyechart.probes.kit.pen import INK, SCALE, Ink, Pen

SIZE = 384
CENTRE = (SIZE / 2, SIZE / 2)
CASE, FACE = 178, 160  # radii
_DEPTH = 34  # of the case
_CAMERA = 1100  # its distance
# The rings of a bezel from the outside in; the first is also the colour of the case's side.
_BEZELS = (
    ("#5f646b", "#c9cdd3", "#eef0f3", "#b4b9c0", "#767b83"),  # steel
    ("#6e5420", "#c9a24a", "#ecd48a", "#b48d3a", "#7a5d24"),  # brass
    ("#0f1012", "#2b2d31", "#4a4d53", "#26282c", "#111214"),  # black
)
_FACES = (("#fcfcfa", INK), ("#f7f0dc", INK), ("#fcfcfa", INK), ("#17191d", "#f4f4f0"))
_WALLS = ("#d9dde2", "#e6dfd2", "#c3d0cf", "#aab4c0")


class Look(NamedTuple):
    bezel: tuple[str, ...]
    face: str
    ink: str
    wall: str
    turn: float  # degrees about the vertical; positive takes the right edge away


def any_look(rng: Random, tilt: float) -> Look:
    face, ink = rng.choice(_FACES)
    return Look(rng.choice(_BEZELS), face, ink, rng.choice(_WALLS), rng.choice((-1, 1)) * tilt)


class Dial(Pen):
    """A pen on an empty face."""

    def __init__(self, look: Look) -> None:
        super().__init__(SIZE, SIZE, look.wall)
        self.look = look
        for radius, colour in zip((CASE, CASE - 2, CASE - 6, CASE - 10, FACE + 3), look.bezel):
            self.disc(CENTRE, radius, colour)
        self.disc(CENTRE, FACE, look.face)

    def tick(self, angle: float, length: float, width: float) -> None:
        self.line(
            [polar(CENTRE, FACE - 7, angle), polar(CENTRE, FACE - 7 - length, angle)], self.look.ink, width
        )

    def hand(self, angle: float, outline: list[tuple[float, float]], fill: Ink) -> None:
        """A pointer, given as its half-width at each distance from the pivot."""
        sides = [*outline, *((distance, -half) for distance, half in reversed(outline))]
        self.polygon(
            [polar(polar(CENTRE, distance, angle), half, angle + 90) for distance, half in sides], fill
        )

    def picture(self) -> Image.Image:
        if self.look.turn:
            face = _turned(self.canvas, self.look.turn)
            front, case = _silhouettes(self.look.turn)
            self.canvas.paste(self.look.wall, (0, 0, *self.canvas.size))
            self.canvas.paste(self.look.bezel[0], mask=case)
            self.canvas.paste(face, mask=front)
        return super().picture()


def _turned(layer: Image.Image, turn: float) -> Image.Image:
    """A flat layer in perspective. Pillow wants the map from the picture back to the layer."""
    middle, cos = layer.width / 2, math.cos(math.radians(turn))
    recede = math.sin(math.radians(turn)) / (_CAMERA * SCALE)
    base = cos + middle * recede
    across = (1 - middle * recede, 0, middle * (base - 1))
    down = (-middle * recede, cos, middle * (base - cos))
    inverse = [term / base for term in (*across, *down, -recede, 0)]
    return layer.transform(layer.size, Image.Transform.PERSPECTIVE, inverse)


@lru_cache(maxsize=16)
def _silhouettes(turn: float) -> tuple[Image.Image, Image.Image]:
    """Masks of the case's front, and of the whole case with its side."""
    flat = Pen(SIZE, SIZE, "black")
    flat.disc(CENTRE, CASE, "white")
    front = _turned(flat.canvas.convert("1"), turn)
    case = front.copy()
    for depth in range(2, _DEPTH + 1, 4):
        case.paste(255, (round(-math.sin(math.radians(turn)) * depth * SCALE), 0), front)
    return front, case
