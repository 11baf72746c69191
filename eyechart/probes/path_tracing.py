"""Path tracing: follow one of four tangled lines to the coloured dot at its end.

The lines are a braid: they run in lanes, and at each step some neighbours swap, so the followed line is
crossed exactly `crossings` times, always at a clear angle and never by two lines at once. The dots are
shuffled, so the line's number says nothing about its colour.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.geometry import Point
from eyechart.probes.kit.pen import INK, Pen
from eyechart.probes.kit.scene import COLOURS

ENDS = ("red", "yellow", "green", "blue")
LANES = len(ENDS)
WIDTH, HEIGHT = 512, 384
LEFT, RIGHT, TOP, PITCH = 26, 486, 72, 80
DOT = 19  # radius


class PathTracing(Probe):
    name = "path_tracing"
    summary = "where a line leads among crossing lines"
    kind = "choice"
    default_n = 300
    prompts = asking("with one word")
    difficulty = "crossings"
    levels = (0, 1, 2, 4, 7)
    level_range = (0, 10)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, colour=ENDS, crossings=self.levels, line=range(1, LANES + 1)):
            start = cell["line"] - 1
            routes = _braid(rng, start, cell["crossings"])
            dots = rng.sample([colour for colour in ENDS if colour != cell["colour"]], LANES - 1)
            dots.insert(routes[start][-1], cell["colour"])
            yield Sample(
                image=partial(_draw, _tangle(rng, routes), dots),
                question=f"Follow line {cell['line']} from left to right. What color is the dot at its end?",
                answer=cell["colour"],
                options=ENDS,
                factors=cell,
                lures={"the dot straight across": [dots[start]]} if dots[start] != cell["colour"] else {},
            )


def _braid(rng: Random, followed: int, crossings: int) -> list[list[int]]:
    """For each line, the lane that it is in at each step."""
    steps = max(5, crossings + 1)
    crossed_at = rng.sample(range(steps), crossings)
    routes = [[lane] for lane in range(LANES)]
    swaps: list[int] = []  # a swap is named by the upper of its two lanes
    for step in range(steps):
        lane = routes[followed][-1]
        touching = [upper for upper in (lane - 1, lane) if 0 <= upper < LANES - 1]
        # Undoing the last swap is avoided, or the lines twist in pairs instead of wandering.
        fresh = [upper for upper in range(LANES - 1) if upper not in swaps]
        swaps = []
        if step in crossed_at:
            swaps.append(rng.choice([upper for upper in touching if upper in fresh] or touching))
        free = [
            upper for upper in fresh if upper not in touching and all(abs(upper - own) > 1 for own in swaps)
        ]
        if free and crossings:
            swaps.append(rng.choice(free))
        for route in routes:
            route.append(route[-1] + (route[-1] in swaps) - (route[-1] - 1 in swaps))
    return routes


def _curve(heights: list[float]) -> list[Point]:
    """A Catmull-Rom spline through evenly spaced heights, level at both ends, with x from 0 to 1."""
    padded = [heights[1], *heights, heights[-2]]
    points = []
    for step in range(len(heights) - 1):
        before, start, end, after = padded[step : step + 4]
        for t in (i / 24 for i in range(24)):
            bend = t * (1 - t) * ((1 - t) * (end - before) - t * (after - start)) / 2
            points.append(
                ((step + t) / (len(heights) - 1), start + (end - start) * t * t * (3 - 2 * t) + bend)
            )
    return [*points, (1, heights[-1])]


def _tangle(rng: Random, routes: list[list[int]]) -> list[list[Point]]:
    """Each route as a smooth line. The whole sheet is bent, which hides the lanes and keeps the crossings."""
    sway, lean = rng.uniform(0, math.tau), rng.uniform(0, math.tau)
    lines = []
    for first, *between, last in routes:
        lanes = [first, *(lane + rng.uniform(-0.13, 0.13) for lane in between), last]
        line = []
        for along, y in _curve([TOP + PITCH * lane for lane in lanes]):
            slack = math.sin(math.pi * along) ** 2
            x = LEFT + DOT + (RIGHT - LEFT - 2 * DOT) * along + 18 * slack * math.sin(y / 70 + lean)
            line.append((x, y + 24 * slack * math.sin(7 * along + sway)))
        lines.append([(LEFT, line[0][1]), *line, (RIGHT, line[-1][1])])
    return lines


def _draw(lines: list[list[Point]], dots: list[str]) -> Image.Image:
    pen = Pen(WIDTH, HEIGHT, "white")
    for line in lines:
        pen.line(line, INK, 3)
    for lane, colour in enumerate(dots):
        y = TOP + PITCH * lane
        pen.disc((LEFT, y), DOT, INK)
        pen.disc((LEFT, y), DOT - 2.5, "white")
        pen.text((LEFT, y), str(lane + 1), 26, INK, bold=True)
        pen.disc((RIGHT, y), DOT, COLOURS[colour])
    return pen.picture()
