"""Reading through a texture: one common word, on a background that grows nearly as dark as the ink."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from PIL import Image, ImageDraw, ImageOps

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.geometry import polar
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import SIZE

WORDS = """apple bread chair cloud dance eagle field flame ghost grape horse house juice knife lemon magic
money music night ocean paper piano plant queen radio river robot sheep smile snake stone sugar table tiger
train truck voice water whale zebra""".split()  # noqa: SIM905
TINTS = (("#10182b", "#eef3fb"), ("#2a160c", "#fbf3e4"), ("#0e2415", "#eef8ec"))  # ink, paper
_LARGE = 2 * SIZE  # textures are drawn large and scaled down, for smooth edges
_SHADES = 16


def _stripes(draw: ImageDraw.ImageDraw, rng: Random) -> None:
    slant = rng.choice((-1, 1)) * _LARGE
    for x in range(-_LARGE + rng.randrange(24), 2 * _LARGE, 24):
        draw.line([(x, -8), (x + slant, _LARGE - 8)], 255, 7)


def _checks(draw: ImageDraw.ImageDraw, rng: Random) -> None:
    side = rng.randint(14, 22)
    for row, y in enumerate(range(0, _LARGE, side)):
        for x in range(row % 2 * side, _LARGE, 2 * side):
            draw.rectangle((x, y, x + side - 1, y + side - 1), 255)


def _dots(draw: ImageDraw.ImageDraw, rng: Random) -> None:
    pitch = 2 * rng.randint(10, 14)
    for row, y in enumerate(range(0, _LARGE, pitch)):
        for x in range(-(row % 2) * pitch // 2, _LARGE, pitch):
            draw.ellipse((x, y, x + 0.6 * pitch, y + 0.6 * pitch), 255)


def _scratches(draw: ImageDraw.ImageDraw, rng: Random) -> None:
    for _ in range(110):
        start = (rng.gauss(SIZE, 150), rng.gauss(SIZE, 90))
        draw.line([start, polar(start, rng.uniform(40, 130), rng.uniform(0, 360))], 255, 5)


TEXTURES: dict[str, Callable[[ImageDraw.ImageDraw, Random], None]] = {
    "stripes": _stripes,
    "checks": _checks,
    "dots": _dots,
    "scratches": _scratches,
}


class TextRead(Probe):
    name = "text_read"
    summary = "one word on a textured background"
    kind = "text"
    default_n = 300
    prompts = asking("with the word only")
    difficulty = "texture_strength"
    levels = (0.1, 0.3, 0.5, 0.7, 0.85)
    level_range = (0, 0.9)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n, rng, word=WORDS, texture_strength=self.levels, texture=list(TEXTURES), case=("upper", "lower")
        ):
            word = cell["word"].upper() if cell["case"] == "upper" else cell["word"]
            yield Sample(
                image=partial(_draw, word, cell["texture"], cell["texture_strength"], rng.getrandbits(32)),
                question="What word is written in the image?",
                answer=word,
                factors=without(cell, "word"),
            )


def _draw(word: str, texture: str, strength: float, seed: int) -> Image.Image:
    rng = Random(seed)
    pattern = Image.new("L", (_LARGE, _LARGE))
    TEXTURES[texture](ImageDraw.Draw(pattern), rng)
    ink = pattern.reduce(2).point(lambda value: value * strength)
    centre = (SIZE // 2 + rng.randint(-30, 30), SIZE // 2 + rng.randint(-30, 30))
    ImageDraw.Draw(ink).text(centre, word, 255, font(52), anchor="mm")

    image = ink.point(lambda value: round(value * (_SHADES - 1) / 255))
    dark, paper = rng.choice(TINTS)
    ramp = Image.frombytes("L", (_SHADES, 1), bytes(range(0, 256, 255 // (_SHADES - 1))))
    image.putpalette(ImageOps.colorize(ramp, paper, dark).tobytes())
    return image
