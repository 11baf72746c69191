"""Contrast sensitivity: which way a faint sine grating runs. `contrast` is Michelson's, of the grey values.

Ordered dithering carries contrasts that are finer than one grey value. The two diagonals are one answer,
since telling a slant from its mirror image is another ability.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.scene import SIZE

# The side of a tile that holds one period, and the periods across and down it. Stripes are 32 to 34 px apart.
TILES = {"horizontal": (32, 0, 1), "vertical": (32, 1, 0), "diagonal": (48, 1, 1)}
WORDINGS = (
    "Are the stripes horizontal, vertical or diagonal?",
    "The picture shows gray bands, which may be faint. Do they run horizontal, vertical or diagonal?",
    "What is the direction of the lines in this pattern: horizontal, vertical or diagonal?",
)
_BAYER = ((0, 8, 2, 10), (12, 4, 14, 6), (3, 11, 1, 9), (15, 7, 13, 5))
_DITHER = [
    [(4 * _BAYER[y % 4][x % 4] + _BAYER[y // 4 * 2][x // 4 * 2] + 0.5) / 64 for x in range(8)]
    for y in range(8)
]


class Contrast(Probe):
    name = "contrast"
    summary = "the direction of a faint grating"
    kind = "choice"
    default_n = 360
    prompts = asking("with one word")
    difficulty = "contrast"
    harder = "lower"
    unit = "% contrast"
    levels = ladder = (80, 46, 26, 15, 8.5, 5, 2.8, 1.6, 0.9, 0.5, 0.3, 0.17, 0.1, 0.05, 0.03)
    level_range = (0.03, 85)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, question in laddered(n, rng, WORDINGS, direction=list(TILES), contrast=self.levels):
            mean, phase, slant = rng.randint(120, 135) + 0.5, rng.random(), rng.choice((-1, 1))
            yield Sample(
                image=partial(_draw, cell["direction"], cell["contrast"] / 100, mean, phase, slant),
                question=question,
                answer=cell["direction"],
                options=tuple(TILES),
                factors=cell,
            )


def _draw(direction: str, contrast: float, mean: float, phase: float, slant: int) -> Image.Image:
    side, across, down = TILES[direction]
    wave = [mean * (1 + contrast * math.sin(math.tau * (step / side + phase))) for step in range(side)]
    rows = [
        bytes(int(wave[(across * x + slant * down * y) % side] + _DITHER[y % 8][x % 8]) for x in range(side))
        * (SIZE // side)
        for y in range(side)
    ]
    return Image.frombytes("L", (SIZE, SIZE), b"".join(rows) * (SIZE // side))
