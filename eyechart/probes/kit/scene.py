"""Scenes of plain coloured shapes. A scene is a value; calling it draws it.

Shapes of one `radius` cover the same area whatever their form: that of a circle of that radius.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw

from eyechart.probes.kit.geometry import Point, ring

SIZE = 384
MARGIN = 8  # the least space between two shapes, or a shape and the edge
COLOURS = {
    "red": (222, 30, 30),
    "orange": (255, 135, 0),
    "yellow": (250, 218, 0),
    "green": (25, 160, 55),
    "blue": (25, 80, 230),
    "purple": (135, 40, 190),
}
BACKGROUNDS = {"white": (255, 255, 255), "grey": (170, 170, 170), "black": (0, 0, 0)}
_SUPERSAMPLING = 4


def _unit(outline: list[Point]) -> list[Point]:
    """An outline with its bounding box centred on the origin and the area of the unit circle."""
    edges = zip(outline, [*outline[1:], outline[0]])
    scale = math.sqrt(2 * math.pi / abs(sum(ax * by - bx * ay for (ax, ay), (bx, by) in edges)))
    middle = (min(y for _, y in outline) + max(y for _, y in outline)) / 2
    return [(x * scale, (y - middle) * scale) for x, y in outline]


_OUTLINES = {
    "circle": _unit(ring((0, 0), [1] * 96)),
    "square": _unit(ring((0, 0), [1] * 4, start=45)),
    "triangle": _unit(ring((0, 0), [1] * 3)),
    "star": _unit(ring((0, 0), [1, 0.45] * 5)),
}
_HALF_SIZES = {form: (max(x for x, _ in line), max(y for _, y in line)) for form, line in _OUTLINES.items()}
FORMS = tuple(_OUTLINES)


class Shape(NamedTuple):
    colour: str
    form: str
    radius: float
    x: int = SIZE // 2
    y: int = SIZE // 2

    @property
    def name(self) -> str:
        return f"{self.colour} {self.form}"

    @property
    def a_name(self) -> str:
        return f"{'an' if self.colour[0] in 'aeiou' else 'a'} {self.name}"

    @property
    def half_size(self) -> tuple[int, int]:
        """Half the width and half the height of the bounding box."""
        across, down = _HALF_SIZES[self.form]
        return math.ceil(across * self.radius), math.ceil(down * self.radius)

    def at(self, x: float, y: float) -> Shape:
        return self._replace(x=round(x), y=round(y))


@dataclass(frozen=True)
class Scene:
    shapes: Sequence[Shape]
    background: str = "white"

    def __call__(self) -> Image.Image:
        image = Image.new("RGB", (SIZE, SIZE), BACKGROUNDS[self.background])
        for shape in self.shapes:
            across, down = shape.half_size
            mask = mask_of(Shape("", shape.form, shape.radius))
            image.paste(COLOURS[shape.colour], (shape.x - across, shape.y - down), mask)
        return image


@lru_cache(maxsize=1024)
def mask_of(shape: Shape) -> Image.Image:
    across, down = (half * _SUPERSAMPLING for half in shape.half_size)
    scale = shape.radius * _SUPERSAMPLING
    mask = Image.new("L", (2 * across, 2 * down))
    outline = [(across + x * scale, down + y * scale) for x, y in _OUTLINES[shape.form]]
    ImageDraw.Draw(mask).polygon(outline, 255)
    return mask.reduce(_SUPERSAMPLING)


def any_shape(rng: Random, radius: float, unlike: Sequence[Shape] = ()) -> Shape:
    """A random shape that shares neither colour nor form with any in `unlike`."""
    colours = [colour for colour in COLOURS if all(colour != shape.colour for shape in unlike)]
    forms = [form for form in FORMS if all(form != shape.form for shape in unlike)]
    return Shape(rng.choice(colours), rng.choice(forms), radius)


def radius_for(objects: int) -> int:
    """A radius at which this many shapes of any form can always be scattered."""
    return min(40, int(68 / math.sqrt(objects)))


def scatter(rng: Random, shapes: Sequence[Shape], around: Sequence[Shape] = ()) -> list[Shape]:
    """`shapes`, in order, at random places clear of each other, of the edge and of those `around`."""
    for _ in range(1000):
        placed = list(around)
        for shape in shapes:
            moved = _somewhere_clear(rng, shape, placed)
            if moved is None:
                break
            placed.append(moved)
        else:
            return placed[len(around) :]
    raise ValueError(f"no room for {len(shapes)} shapes of these sizes")


def _somewhere_clear(rng: Random, shape: Shape, placed: Sequence[Shape]) -> Shape | None:
    across, down = (half + MARGIN for half in shape.half_size)
    taken = [(other.x, other.y, *other.half_size) for other in placed]
    for _ in range(100):
        x, y = rng.randint(across, SIZE - across), rng.randint(down, SIZE - down)
        if all(
            abs(x - at_x) >= across + wide or abs(y - at_y) >= down + tall for at_x, at_y, wide, tall in taken
        ):
            return shape.at(x, y)
    return None


def recoloured(one: Shape, other: Shape) -> list[Shape]:
    """The two with their colours exchanged."""
    return [one._replace(colour=other.colour), other._replace(colour=one.colour)]


def among(rng: Random, target: Shape, rest: Sequence[Shape], present: bool) -> list[Shape]:
    """`rest`, scattered with the target and an unlike shape, which exchange colours if it is not `present`.

    Either way the scene holds the same number of each colour and of each form.
    """
    two = [target, any_shape(rng, target.radius, unlike=[target])]
    return scatter(rng, [*(two if present else recoloured(*two)), *rest])
