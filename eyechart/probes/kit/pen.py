"""Smooth illustrations. Pillow draws hard edges, so a pen draws large and its picture is scaled down."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from eyechart.probes.kit.geometry import Point, polar

Ink = str | tuple[int, ...]
INK = "#1b1b1f"
SCALE = 3


@lru_cache(maxsize=64)
def font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The typeface that comes inside Pillow, so that pictures do not depend on the machine's fonts."""
    return ImageFont.load_default(size)


class Pen:
    """Takes positions and widths in pixels of the finished picture."""

    def __init__(self, width: int, height: int, background: Ink) -> None:
        self.canvas = Image.new("RGB", (width * SCALE, height * SCALE), background)
        self._draw = ImageDraw.Draw(self.canvas)

    def polygon(self, points: Sequence[Point], fill: Ink, outline: Ink | None = None) -> None:
        self._draw.polygon(scaled(points), fill)
        if outline:
            self.line([*points, points[0]], outline, 1.4)

    def line(self, points: Sequence[Point], fill: Ink, width: float) -> None:
        self._draw.line(scaled(points), fill, round(width * SCALE), joint="curve")

    def box(self, corner: Point, opposite: Point, fill: Ink, rounding: float = 0) -> None:
        self._draw.rounded_rectangle(scaled([corner, opposite]), round(rounding * SCALE), fill)

    def oval(self, centre: Point, across: float, down: float, fill: Ink) -> None:
        x, y = centre
        self._draw.ellipse(scaled([(x - across, y - down), (x + across, y + down)]), fill)

    def disc(self, centre: Point, radius: float, fill: Ink) -> None:
        self.oval(centre, radius, radius, fill)

    def sector(self, centre: Point, radius: float, start: float, end: float, fill: Ink) -> None:
        """A slice of a disc, clockwise from the angle `start`."""
        self.polygon(
            [centre, *(polar(centre, radius, start + (end - start) * i / 90) for i in range(91))], fill
        )

    def text(self, centre: Point, text: str, size: float, fill: Ink, bold: bool = False) -> None:
        (place,) = scaled([centre])
        self._draw.text(place, text, fill, font(size * SCALE), anchor="mm", stroke_width=int(bold))

    def picture(self) -> Image.Image:
        """The drawing at its true size. A palette makes its PNG about a third as large."""
        return self.canvas.reduce(SCALE).quantize(96, Image.Quantize.FASTOCTREE)


def scaled(points: Sequence[Point]) -> list[Point]:
    return [(round(x * SCALE), round(y * SCALE)) for x, y in points]
