"""Contact sheets: many pictures on one page, each over its caption."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from eyechart.probes.kit.pen import INK, font
from eyechart.text import printable

_GAP, _LINE = 14, 16


class Tile(NamedTuple):
    image: Image.Image
    heading: str
    caption: str


def contact_sheet(tiles: Sequence[Tile], columns: int, side: int, caption_lines: int) -> Image.Image:
    """Pictures are fitted into squares of `side` pixels. A caption is cut after `caption_lines`."""
    columns = min(columns, len(tiles))
    across, down = side + _GAP, side + _GAP + 8 + _LINE * (1 + caption_lines)
    sheet = Image.new(
        "RGB", (_GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down), "#f1f2f4"
    )
    draw = ImageDraw.Draw(sheet)
    for place, tile in enumerate(tiles):
        x, y = _GAP + place % columns * across, _GAP + place // columns * down
        picture = ImageOps.pad(tile.image.convert("RGB"), (side, side), Image.Resampling.LANCZOS, "white")
        sheet.paste(picture, (x, y))
        draw.rectangle((x - 1, y - 1, x + side, y + side), outline="#c9ccd2")
        draw.text((x, y + side + 4), printable(tile.heading, side // 8), INK, font(15))
        lines = [
            line for part in tile.caption.splitlines() for line in textwrap.wrap(printable(part), side // 6)
        ]
        for row, line in enumerate(lines[:caption_lines], 1):
            draw.text((x, y + side + 7 + row * _LINE), line, "#4b4f57", font(12))
    return sheet
