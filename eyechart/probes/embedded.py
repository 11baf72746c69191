"""Embedded figures: a letter hidden among lines that are as thick as its strokes and run the same ways.

The other lines are longer for a letter with shorter strokes, so the ink does not give the letter.
"""

from __future__ import annotations

import math
from random import Random

from PIL import Image

from eyechart.probes.kit.letters import LETTERS, SIDE, WIDTH, LetterProbe, rule, strokes, two_colours

HEIGHT, STROKE = 144, 3  # in pixels
REACH = 120  # how far the middle of a line may lie from the middle of the picture; a letter lies within half
_ALL_STROKES = [stroke for letter in LETTERS for stroke in strokes(letter, HEIGHT)]


class Embedded(LetterProbe):
    name = "embedded"
    summary = "a letter hidden among lines"
    difficulty, unit = "lines", "lines"
    levels = ladder = (1, 2, 3, 5, 8, 12, 19, 29, 44, 67, 100, 155, 240)
    level_range = (1, 300)
    # Any two lines can make a T, a V or an X, and some other letter is always to be found. So the question
    # lists the letters that it means, each of three strokes or more.
    letters = ("E", "H", "K", "M", "N", "Z")
    wordings = (
        "One of the letters {} is hidden in this picture. Which letter is it?",
        "What letter is shown in the image? It is {}.",
        "Some of these lines form a capital {}. Read that letter.",
    )

    def draw(self, letter: str, level: int, rng: Random) -> Image.Image:
        left, top = ((SIDE - size) / 2 + rng.uniform(-REACH, REACH) / 2 for size in (WIDTH * HEIGHT, HEIGHT))
        lines = strokes(letter, HEIGHT, (round(left), round(top)))
        length = ((level + 3.2) * HEIGHT - sum(math.dist(*line) for line in lines)) / level
        for start, end in rng.choices(_ALL_STROKES, k=level):
            across, down = ((b - a) * length / 2 / math.dist(start, end) for a, b in zip(start, end))
            x, y = (SIDE / 2 + rng.uniform(-REACH, REACH) for _ in "xy")
            lines.append(((x - across, y - down), (x + across, y + down)))
        image = two_colours()
        rule(image, lines, STROKE)
        return image
