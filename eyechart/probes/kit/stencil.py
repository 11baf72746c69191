"""Smooth pictures in a few flat inks. They hold few colours, so their PNGs are small and quick."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageColor, ImageDraw

from eyechart.probes.kit.geometry import Corner, Point
from eyechart.probes.kit.pen import SCALE, Ink, Pen, scaled

FULL = "white"  # on a stencil, where the ink goes


class Stencil(Pen):
    """A pen whose picture is a mask: the share of each pixel that an ink covers."""

    def __init__(self, width: int, height: int) -> None:
        self.canvas = Image.new("L", (width * SCALE, height * SCALE))
        self._draw = ImageDraw.Draw(self.canvas)

    def thread(self, points: Sequence[Point], width: float) -> None:
        """A thin line. Its corners are not rounded, which takes most of the time of `line`."""
        self._draw.line(scaled(points), FULL, round(width * SCALE))

    def picture(self) -> Image.Image:
        return self.canvas.reduce(SCALE)


class Layer(NamedTuple):
    ink: Ink
    mask: Image.Image
    corner: Corner = (0, 0)


def inked(size: tuple[int, int], layers: Sequence[Layer], shades: int | None = None) -> Image.Image:
    """Layers on white, each over those before. An ink has `shades` tints, or else its share of 15."""
    inks = list(dict.fromkeys(layer.ink for layer in layers))
    shades = shades or max(15 // max(len(inks), 1), 3)
    image = Image.new("P", size)
    for ink, mask, corner in layers:
        tints, covered = _tables(inks.index(ink) * shades, shades)
        image.paste(_mapped(mask, tints, "P"), corner, _mapped(mask, covered, "L"))
    colours = [ImageColor.getrgb(ink) if isinstance(ink, str) else ink for ink in inks]
    palette = [
        round(255 + (channel - 255) * shade / shades)
        for colour in colours
        for shade in range(1, shades + 1)
        for channel in colour
    ]
    image.putpalette([255, 255, 255, *palette])
    return image


def _mapped(mask: Image.Image, table: bytes, mode: str) -> Image.Image:
    """As `Image.point`, which takes longer to prepare its table than a small mask takes to map."""
    return Image.frombytes(mode, mask.size, mask.tobytes().translate(table))


@lru_cache(maxsize=64)
def _tables(before: int, shades: int) -> tuple[bytes, bytes]:
    """For each value of a mask, its place in the palette, and whether it leaves any ink."""
    tints = [round(value * shades / 255) for value in range(256)]
    return bytes(before + tint for tint in tints), bytes(255 * bool(tint) for tint in tints)
