"""Path tracing: follow one of four tangled lines to the coloured dot at its end.

The lines are a braid: they run in lanes, and at each step some neighbours swap, always at a clear angle and
never three at once. Each crossing moves a line by one lane, so an exact number of them would rule out half
the ends. The followed line is therefore crossed `crossings` times, or once more where its end needs that, and
ends straight across one time in four. The dots are shuffled, so its number says nothing about its colour.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import Cell, arranged, laddered, offered, without
from eyechart.probes.kit.geometry import Point
from eyechart.probes.kit.pen import INK
from eyechart.probes.kit.scene import COLOURS
from eyechart.probes.kit.stencil import FULL, Layer, Stencil, inked

ENDS = ("red", "yellow", "green", "blue")
LANES = len(ENDS)
WIDTH, HEIGHT = 512, 384
LEFT, TOP, PITCH = 26, 72, 80
LEAD, STEP = 48, 6.5  # the longest run-in, and the shortest step; the picture widens to keep it
DOT = 19  # radius
WORDINGS = (
    "Follow line {line} from left to right. What color is the dot at its end?",
    "Does the line that starts at {line} lead to the {colours} dot?",
    "Trace the path from circle {line}. Which dot does it reach: {colours}?",
)


class PathTracing(Probe):
    name = "path_tracing"
    summary = "where a line leads among crossing lines"
    version = 2
    kind = "choice"
    default_n = 300
    prompts = asking("with one word")
    difficulty = "crossings"
    unit = "crossings"
    levels = (0, 1, 2, 4, 7)
    ladder = (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48)  # the most that fit the width
    level_range = (0, 200)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(
            n, rng, WORDINGS, colour=ENDS, crossings=self.levels, shift=_shifts, line=_starts
        ):
            start = cell["line"] - 1
            end = (start + cell["shift"]) % LANES
            routes = _braid(rng, start, end, cell["crossings"] + (cell["crossings"] + end - start) % 2)
            dots = arranged(rng, ENDS, cell["colour"], end)
            yield Sample(
                image=partial(_draw, _tangle(rng, routes), dots, min(3, 1 + 12 / len(routes[0]))),
                question=wording.format(line=cell["line"], colours=offered(rng, ENDS)),
                answer=cell["colour"],
                options=ENDS,
                factors=without(cell, "shift"),
                lures={"the dot straight across": [dots[start]]} if end != start else {},
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([0]).generate(n, seed)


def _shifts(cell: Cell) -> range:
    """Returns how many lanes further down the line may end, going round from the last to the first."""
    return range(LANES if cell["crossings"] else 1)


def _starts(cell: Cell) -> list[int]:
    moves = {lane + 1: abs((lane + cell["shift"]) % LANES - lane) for lane in range(LANES)}
    return [line for line, move in moves.items() if move <= cell["crossings"] + 1]


def _braid(rng: Random, followed: int, end: int, crossings: int) -> list[list[int]]:
    """Returns, for each line, the lane that it is in at each step."""
    steps = max(4, crossings + 1)
    crossed_at = rng.sample(range(steps), crossings)
    routes = [[lane] for lane in range(LANES)]
    swaps: list[int] = []  # a swap is named by the upper of its two lanes
    remaining = crossings
    for step in range(steps):
        lane = routes[followed][-1]
        touching = [upper for upper in (lane - 1, lane) if 0 <= upper < LANES - 1]
        # Undoing the last swap is avoided, or the lines twist in pairs instead of wandering.
        fresh = [upper for upper in range(LANES - 1) if upper not in swaps]
        swaps = []
        if step in crossed_at:
            remaining -= 1
            in_reach = [upper for upper in touching if abs(2 * upper + 1 - lane - end) <= remaining]
            onward = [upper for upper in in_reach if upper in fresh and rng.random() < 0.7]
            swaps.append(rng.choice(onward or in_reach))
        free = [
            upper for upper in fresh if upper not in touching and all(abs(upper - swap) > 1 for swap in swaps)
        ]
        if free and crossings:
            swaps.append(rng.choice(free))
        for route in routes:
            route.append(route[-1] + (route[-1] in swaps) - (route[-1] - 1 in swaps))
    return routes


def _curve(heights: list[float], pieces: int) -> list[float]:
    """Returns a Catmull-Rom spline through evenly spaced heights, level at its ends, with `pieces` a step."""
    padded = [heights[1], *heights, heights[-2]]
    weights = [
        (t * t * (3 - 2 * t), t * (1 - t) ** 2 / 2, t * t * (1 - t) / 2)
        for t in (piece / pieces for piece in range(pieces))
    ]
    curve = [
        start + (end - start) * eased + (end - before) * leaving - (after - start) * arriving
        for before, start, end, after in zip(padded, padded[1:], padded[2:], padded[3:])
        for eased, leaving, arriving in weights
    ]
    return [*curve, heights[-1]]


def _tangle(rng: Random, routes: list[list[int]]) -> list[list[Point]]:
    """Returns each route as a smooth line. Where steps are short the lanes close up, to keep angles clear."""
    steps = len(routes[0]) - 1
    right = max(WIDTH - LEFT, LEFT + 2 * (DOT + LEAD) + round(STEP * steps))
    lead = min(max(8 * (steps - 7), 0), LEAD)  # the room at each end in which they do so
    left, length = LEFT + DOT + lead, right - LEFT - 2 * (DOT + lead)
    pitch, middle = min(PITCH, 1.4 * length / steps) if lead else PITCH, TOP + PITCH * (LANES - 1) / 2
    pieces, sway = max(4, 56 // steps), rng.uniform(0, math.tau)
    shares = [point / (steps * pieces) for point in range(steps * pieces + 1)]
    # The whole sheet is bent, which hides the lanes and keeps the crossings.
    spine = [
        (left + length * share, middle + 24 * math.sin(math.pi * share) ** 2 * math.sin(7 * share + sway))
        for share in shares
    ]
    lines = []
    for first, *between, last in routes:
        lanes = [first, *(lane + rng.uniform(-0.1, 0.1) for lane in between), last]
        heights = _curve([pitch * (lane - (LANES - 1) / 2) for lane in lanes], pieces)
        braided = [(x, y + height) for (x, y), height in zip(spine, heights)]
        start, end = (LEFT + DOT - 1, TOP + PITCH * first), (right - DOT + 1, TOP + PITCH * last)
        lines.append([*_ramp(start, braided[0]), *braided[1:-1], *_ramp(braided[-1], end)])
    return lines


def _ramp(start: Point, end: Point) -> list[Point]:
    heights = _curve([start[1], end[1]], 10)
    return [(start[0] + (end[0] - start[0]) * place / 10, y) for place, y in enumerate(heights)]


@cache
def _dot(label: str = "") -> Image.Image:
    stencil, centre = Stencil(2 * DOT + 2, 2 * DOT + 2), (DOT + 1, DOT + 1)
    stencil.disc(centre, DOT, FULL)
    if label:
        stencil.disc(centre, DOT - 2.5, "black")
        stencil.text(centre, label, 26, FULL, bold=True)
    return stencil.picture()


def _draw(lines: list[list[Point]], dots: Sequence[str], width: float) -> Image.Image:
    right = round(lines[0][-1][0]) + DOT - 1
    stencil = Stencil(right + LEFT, HEIGHT)
    for line in lines:
        stencil.thread(line, width)
    layers = [Layer(INK, stencil.picture())]
    for lane, colour in enumerate(dots):
        top = TOP + PITCH * lane - DOT - 1
        layers.append(Layer(INK, _dot(str(lane + 1)), (LEFT - DOT - 1, top)))
        layers.append(Layer(COLOURS[colour], _dot(), (right - DOT - 1, top)))
    return inked((right + LEFT, HEIGHT), layers, shades=2)
