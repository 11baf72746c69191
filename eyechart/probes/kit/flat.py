"""Pictures in a few flat colours, exact to the pixel. They are quick to draw and make small PNG files."""

from __future__ import annotations

from PIL import Image

NAMED = ("red", "green", "blue", "yellow")  # the colours that label a probe's four options
PALETTE = {
    "white": (255, 255, 255),
    "black": (0, 0, 0),
    "grey": (128, 128, 128),
    "red": (235, 50, 50),
    "green": (35, 175, 70),
    "blue": (50, 115, 255),
    "yellow": (248, 205, 0),
}
INDEX = {name: index for index, name in enumerate(PALETTE)}


def canvas(width: int, height: int) -> Image.Image:
    """Returns a white picture, to be drawn on with the numbers of `INDEX`."""
    image = Image.new("P", (width, height))
    image.putpalette([part for colour in PALETTE.values() for part in colour])
    return image


def square(image: Image.Image, colour: str, left: int, top: int, side: int) -> None:
    image.paste(INDEX[colour], (left, top, left + side, top + side))
