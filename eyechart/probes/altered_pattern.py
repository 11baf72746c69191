"""Altered patterns: count in something familiar that has been changed, such as a chessboard with nine rows.

The change is as often up as down. The smaller it is, the more the picture looks like the thing remembered.
Unaltered controls, as many as of any one change, show whether a model can count these things at all. They
have no `change`, so that they stay off the curve.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import NamedTuple

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit import familiar
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.pen import Pen


class Pattern(NamedTuple):
    question: str
    familiar: int
    draw: Callable[[int, Random], Pen]


PATTERNS = {
    "chessboard": Pattern("How many rows of squares does this chessboard have?", 8, familiar.chessboard),
    "sudoku": Pattern("How many rows of cells does this sudoku have?", 9, familiar.sudoku),
    "flag": Pattern("How many stripes, red and white together, does this flag have?", 13, familiar.flag),
    "stop sign": Pattern("How many sides does this stop sign have?", 8, familiar.stop_sign),
    "guitar": Pattern("How many strings does this guitar have?", 6, familiar.guitar),
}


class AlteredPattern(Probe):
    name = "altered_pattern"
    summary = "a count in a familiar pattern that was changed"
    kind = "count"
    default_n = 300
    prompts = asking("with a number")
    difficulty = "change"
    harder = "lower"
    levels = (3, 2, 1)
    level_range = (1, 4)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        shifts = [0, *self.levels, *(-level for level in self.levels)]
        for cell in crossed(n, rng, shift=shifts, thing=list(PATTERNS)):
            pattern, shift = PATTERNS[cell["thing"]], cell["shift"]
            count = pattern.familiar + shift
            altered = {"direction": "more" if shift > 0 else "fewer", "change": abs(shift)}
            yield Sample(
                image=partial(_draw, pattern, count, rng.getrandbits(32)),
                question=pattern.question,
                answer=count,
                factors={"thing": cell["thing"], **(altered if shift else {"direction": "unaltered"})},
                lures={"familiar answer": [pattern.familiar]} if shift else {},
            )


def _draw(pattern: Pattern, count: int, seed: int) -> Image.Image:
    return pattern.draw(count, Random(seed)).picture()
