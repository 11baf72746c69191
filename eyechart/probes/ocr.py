"""Reading: a random string, which no knowledge of language can complete, at falling size and contrast."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import permutations

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, listed
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import SIZE
from eyechart.probes.kit.stencil import Layer, inked

# No vowels, so no words; nor the look-alikes 0OQ, 1I, 2Z, 5S, 6G and 8B, nor the wide W.
ALPHABET = "CDFHJKLMNPRTVXY3479"
WORDINGS = (
    "Which text is written in the image: {options}?",
    "Read the four characters in the picture. Are they {options}?",
    "The image shows one of the codes {options}. Which one?",
)


class Ocr(Probe):
    name = "ocr"
    summary = "a random string of letters and digits"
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
        return OneOfFourCodes(self.levels if self.has_own_levels else None).on_ladder()


class OneOfFourCodes(Probe):
    """The options are the same four characters in different orders, so they have the same ink and width."""

    name, summary, prompts = Ocr.name, Ocr.summary, Ocr.prompts
    difficulty, harder, unit = Ocr.difficulty, Ocr.harder, Ocr.unit
    kind = "choice"
    levels = ladder = (96, 74, 56, 43, 33, 25, 20, 15, 11.5, 9, 6.7, 5, 4, 3)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, option=range(1, 5), font_px=self.levels):
            options = tuple(map("".join, rng.sample(list(permutations(rng.sample(ALPHABET, 4))), 4)))
            text = options[cell["option"] - 1]
            yield Sample(
                image=partial(
                    _draw_finely, text, (rng.randint(-32, 32), rng.randint(-60, 60)), cell["font_px"]
                ),
                question=wording.format(options=listed(options)),
                answer=text,
                options=options,
                factors=cell,
            )


def _draw_finely(text: str, shift: tuple[int, int], size: float) -> Image.Image:
    """Drawn large and scaled down, since the typeface's own rendering distorts letters of a few pixels."""
    scale = math.ceil(48 / size)
    width, height = 2 * math.ceil(1.8 * size), 2 * math.ceil(0.6 * size)
    mask = Image.new("L", (width * scale, height * scale))
    ImageDraw.Draw(mask).text((mask.width / 2, mask.height / 2), text, 255, font(size * scale), anchor="mm")
    corner = ((SIZE - width) // 2 + shift[0], (SIZE - height) // 2 + shift[1])
    return inked((SIZE, SIZE), [Layer("black", mask.reduce(scale), corner)])


def _draw(text: str, centre: tuple[int, int], size: int, contrast: float) -> Image.Image:
    image = Image.new("L", (SIZE, SIZE), 255)
    ImageDraw.Draw(image).text(centre, text, round(255 * (1 - contrast)), font(size), anchor="mm")
    return image
