"""Contrast sensitivity: which way a faint sine grating runs.

`contrast` is Michelson's, of the pixels' values about a grey of 125, where 0.8% is one step either way. The
two diagonals are one answer, since telling a slant from its mirror image is another ability.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered, offered

DIRECTIONS = ("horizontal", "vertical", "diagonal")
PERIODS = (14, 26)  # the least and the most pixels between stripes
SIDE, GREY = 512, 125
WORDINGS = (
    "Are the stripes {}?",
    "The picture shows bands, which may be faint. Do they run {}?",
    "What is the direction of the lines in this pattern: {}?",
)


class Contrast(Probe):
    name = "contrast"
    summary = "the direction of a faint grating"
    version = 2
    kind = "choice"
    default_n = 360
    prompts = asking("with one word")
    difficulty = "contrast"
    harder = "lower"
    unit = "% contrast"
    levels = ladder = (96, 68, 48, 34.4, 24, 16.8, 12, 8.8, 6.4, 4.8, 3.2, 2.4, 1.6, 0.8)
    level_range = (0.8, 100)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, direction=DIRECTIONS, contrast=self.levels):
            yield Sample(
                image=partial(_draw, cell["direction"], cell["contrast"] / 100, rng.getrandbits(32)),
                question=wording.format(offered(rng, DIRECTIONS)),
                answer=cell["direction"],
                options=DIRECTIONS,
                factors=cell,
            )


def _draw(direction: str, contrast: float, seed: int) -> Image.Image:
    rng = Random(seed)
    period, phase = rng.uniform(*PERIODS) * (math.sqrt(2) if direction == "diagonal" else 1), rng.random()
    wave = bytes(
        round(GREY * (1 + contrast * math.sin(math.tau * (step / period + phase))))
        for step in range(2 * SIDE)
    )
    if direction == "diagonal":
        rows = [wave[y : y + SIDE] for y in range(SIDE)][:: rng.choice((-1, 1))]
    else:
        rows = [wave[:SIDE] if direction == "vertical" else wave[y : y + 1] * SIDE for y in range(SIDE)]
    return Image.frombytes("L", (SIDE, SIDE), b"".join(rows))
