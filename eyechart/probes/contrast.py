"""Contrast sensitivity: which way a sine grating runs in noise.

Each pixel is black or white at random, and the grating is in the chance of white, so a faint one shows only
in an average over much of the picture. `contrast` is Michelson's, of that average. The two diagonals are one
answer, since telling a slant from its mirror image is another ability.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from random import Random

from PIL import Image, ImageChops

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered

DIRECTIONS = ("horizontal", "vertical", "diagonal")
PERIODS = (14, 26)  # the least and the most pixels between stripes
SIZE = 288
EVIDENCE = 9  # the least side times contrast, at which the grating is six standard errors above the noise
WORDINGS = (
    "Are the stripes horizontal, vertical or diagonal?",
    "The picture shows bands in noise, which may be faint. Do they run horizontal, vertical or diagonal?",
    "What is the direction of the lines in this pattern: horizontal, vertical or diagonal?",
)


class Contrast(Probe):
    name = "contrast"
    summary = "the direction of a faint grating"
    kind = "choice"
    default_n = 360
    prompts = asking("with one word")
    difficulty = "contrast"
    harder = "lower"
    unit = "% contrast"
    levels = ladder = (96, 69, 49, 35, 25, 18, 13, 9, 6.5, 4.6, 3.3, 2.4, 1.7, 1.2)
    level_range = (1.2, 100)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, direction=DIRECTIONS, contrast=self.levels):
            yield Sample(
                image=partial(_draw, cell["direction"], cell["contrast"] / 100, rng.getrandbits(32)),
                question=question,
                answer=cell["direction"],
                options=DIRECTIONS,
                factors=cell,
            )


def _draw(direction: str, contrast: float, seed: int) -> Image.Image:
    rng, side = Random(seed), max(SIZE, round(EVIDENCE / contrast))
    period, phase = rng.uniform(*PERIODS) * (math.sqrt(2) if direction == "diagonal" else 1), rng.random()
    wave = bytes(
        round(127.5 * (1 + contrast * math.sin(math.tau * (step / period + phase))))
        for step in range(2 * side)
    )
    if direction == "diagonal":
        rows = [wave[y : y + side] for y in range(side)][:: rng.choice((-1, 1))]
    else:
        rows = [wave[:side] if direction == "vertical" else wave[y : y + 1] * side for y in range(side)]
    grating, noise = (
        Image.frombytes("L", (side, side), data) for data in (b"".join(rows), rng.randbytes(side**2))
    )
    above = ImageChops.subtract(grating, noise).tobytes().translate(b"\0" + b"\1" * 255)
    image = Image.frombytes("P", (side, side), above)
    image.putpalette([0, 0, 0, 255, 255, 255])
    return image
