"""Reading: a random string, which no knowledge of language can complete, at falling size and contrast."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache, partial

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, without
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import SIZE
from eyechart.probes.kit.stencil import Layer, inked

# No vowels, so no words; nor the look-alikes 0OQ, 1I, 2Z, 5S, 6G and 8B, nor the wide W.
ALPHABET = "CDFHJKLMNPRTVXY3479"
WORDINGS = (
    "What text is written in the image?",
    "Read the four characters in the picture.",
    "The image shows a short code. What is it?",
)


class Ocr(Probe):
    name = "ocr"
    summary = "a random string of letters and digits"
    version = 2
    kind = "text"
    default_n = 500
    prompts = asking("with the text only")
    difficulty = "font_px"
    harder = "lower"
    unit = "px"
    levels = (48, 32, 20, 14, 10)
    level_range = (5, 50)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, font_px=self.levels, length=(3, 5, 8), contrast=(1.0, 0.5, 0.25)):
            text = "".join(rng.sample(ALPHABET, cell["length"]))
            centre = (SIZE // 2 + rng.randint(-16, 16), SIZE // 2 + rng.randint(-60, 60))
            yield Sample(
                image=partial(_draw, text, centre, cell["font_px"], cell["contrast"]),
                question="What text is written in the image?",
                answer=text,
                factors=cell,
            )

    def on_ladder(self) -> Probe:
        return FourCharacters(self.levels if self.has_own_levels else None).on_ladder()


class FourCharacters(Probe):
    """Four black characters, of which only the size varies. All four must be read."""

    name, summary, kind, prompts = Ocr.name, Ocr.summary, Ocr.kind, Ocr.prompts
    difficulty, harder, unit = Ocr.difficulty, Ocr.harder, Ocr.unit
    guess = Fraction(0)
    levels = ladder = (96, 74, 56, 43, 33, 25, 20, 15, 11.5, 9, 6.7, 5, 4)
    level_range = (4, 96)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, first=ALPHABET, font_px=self.levels):
            text = cell["first"] + "".join(rng.sample(ALPHABET.replace(cell["first"], ""), 3))
            shift = rng.randint(-24, 24), rng.randint(-60, 60)
            picture = partial(_draw_finely, text, shift, cell["font_px"])
            yield Sample(picture, question, text, factors=without(cell, "first"))


@lru_cache(maxsize=512)
def character(text: str, size: float) -> Image.Image:
    """Returns a mask, drawn large and scaled down, since the typeface distorts letters of a few pixels."""
    scale = math.ceil(48 / size)
    mask = Image.new("L", (math.ceil(0.85 * size) * scale, math.ceil(1.2 * size) * scale))
    ImageDraw.Draw(mask).text((mask.width / 2, mask.height / 2), text, 255, font(size * scale), anchor="mm")
    return mask.reduce(scale)


def _draw_finely(text: str, shift: tuple[int, int], size: float) -> Image.Image:
    """The characters are evenly spaced, so the width of the text says nothing of them."""
    masks = [character(char, size) for char in text]
    width, height = masks[0].size
    left, top = (SIZE - width * len(text)) // 2 + shift[0], (SIZE - height) // 2 + shift[1]
    layers = [Layer("black", mask, (left + place * width, top)) for place, mask in enumerate(masks)]
    return inked((SIZE, SIZE), layers)


def _draw(text: str, centre: tuple[int, int], size: int, contrast: float) -> Image.Image:
    image = Image.new("L", (SIZE, SIZE), 255)
    ImageDraw.Draw(image).text(centre, text, round(255 * (1 - contrast)), font(size), anchor="mm")
    return image
