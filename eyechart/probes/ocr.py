"""Reading: a random string, which no knowledge of language can complete, at falling size and contrast."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import SIZE

# No vowels, so no words; nor the look-alikes 0OQ, 1I, 2Z, 5S, 6G and 8B, nor the wide W.
ALPHABET = "CDFHJKLMNPRTVXY3479"


class Ocr(Probe):
    name = "ocr"
    summary = "a random string of letters and digits"
    kind = "text"
    default_n = 500
    prompts = asking("with the text only")
    difficulty = "font_px"
    harder = "lower"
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


def _draw(text: str, centre: tuple[int, int], size: int, contrast: float) -> Image.Image:
    image = Image.new("L", (SIZE, SIZE), 255)
    ImageDraw.Draw(image).text(centre, text, round(255 * (1 - contrast)), font(size), anchor="mm")
    return image
