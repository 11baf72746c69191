"""Contact sheets: many pictures on one page, each over its caption."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from eyechart.probes.kit.pen import INK, SCALE, font
from eyechart.text import printable

_GAP, _LINE, _MOST_LINES = 14, 16, 6
_PAPER = "#e9ebee"


class Tile(NamedTuple):
    image: Image.Image
    heading: str
    caption: str


def contact_sheet(tiles: Sequence[Tile], columns: int, side: int) -> Image.Image:
    """Pictures are fitted into squares of `side` pixels. A long caption is cut."""
    captions = [_wrapped(tile.caption, side // 6) for tile in tiles]
    columns = min(columns, len(tiles))
    across, down = side + _GAP, side + _GAP + 6 + _LINE * (1 + max(map(len, captions)))
    sheet = Image.new("RGB", (_GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down), _PAPER)
    draw = ImageDraw.Draw(sheet)
    for place, (tile, caption) in enumerate(zip(tiles, captions)):
        x, y = _GAP + place % columns * across, _GAP + place // columns * down
        picture = ImageOps.pad(tile.image.convert("RGB"), (side, side), Image.Resampling.LANCZOS, "white")
        sheet.paste(picture, (x, y))
        draw.rectangle((x - 1, y - 1, x + side, y + side), outline="#c9ccd2")
        _write(sheet, (x, y + side + 4), printable(tile.heading, side // 8), 15, INK)
        for row, line in enumerate(caption, 1):
            _write(sheet, (x, y + side + 7 + row * _LINE), line, 12, "#3f434a")
    return sheet


def _wrapped(caption: str, width: int) -> list[str]:
    lines = [line for part in caption.splitlines() for line in textwrap.wrap(printable(part), width)]
    return lines[:_MOST_LINES]


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, size: int, ink: str) -> None:
    """Drawn large and scaled down: at these sizes the typeface's own spacing runs words together."""
    large = font(size * SCALE)
    mask = Image.new("L", (math.ceil(large.getlength(text)) + SCALE, 2 * size * SCALE))
    ImageDraw.Draw(mask).text((0, 0), text, 255, large)
    sheet.paste(ink, corner, mask.reduce(SCALE))
