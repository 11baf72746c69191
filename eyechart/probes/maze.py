"""Maze: which of four exits can be reached from the middle.

A route runs from the start to each exit, and three are cut by one wall each. Which three has no bearing on
the routes, so neither an exit's distance nor the way that a route sets out says anything.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations
from operator import itemgetter
from random import Random

from PIL import Image, ImageDraw

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import arranged, laddered, offered
from eyechart.probes.kit.flat import INDEX, NAMED, canvas

EXIT, MARGIN, SIDE = 24, 32, 512  # in pixels: an exit's depth, the border, and the least canvas
PITCH, PRACTICE_PITCH = 10, 96  # the width of a cell with its wall
SIDES = ("top", "right", "bottom", "left")
WORDINGS = (
    "Without crossing a wall, which exit of the maze can be reached from the black dot: {}?",
    "Only one colored exit is connected to the black dot in the middle of the maze. What color is it?",
    "Start at the black dot and follow the white corridors. At which color can you get out: {}?",
)
_RUN = 8  # steps that a dead end grows before another branches off
_OPEN, _WALL = INDEX["white"], INDEX["grey"]


class Maze(Probe):
    name = "maze"
    summary = "which exit of a maze can be reached"
    version = 2
    kind = "choice"
    default_n = 312
    prompts = asking("with one word")
    difficulty = "width"
    unit = "cells"
    levels = ladder = (3, 4, 5, 7, 9, 11, 14, 18, 22, 28, 35, 44)  # the most that fit the canvas
    level_range = (3, 150)

    def generate(self, n: int, seed: int, pitch: int = PITCH) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, colour=NAMED, width=self.levels, side=SIDES):
            side = SIDES.index(cell["side"])
            colours = arranged(rng, NAMED, cell["colour"], side)
            yield Sample(
                image=partial(_draw, cell["width"], pitch, colours, side, rng.getrandbits(32)),
                question=wording.format(offered(rng, NAMED)),
                answer=cell["colour"],
                options=NAMED,
                factors=cell,
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([3]).generate(n, seed, PRACTICE_PITCH)


class _Plan:
    """A maze as one row of tiles, in which cells and the walls between them alternate.

    A place is an index into `tiles`, so the wall between two cells is halfway between them.
    """

    def __init__(self, width: int, rng: Random) -> None:
        self.rng = rng
        self.span = 2 * width + 1
        self.steps = (-2 * self.span, 2, 2 * self.span, -2)  # towards each of SIDES
        self.start = (width // 2 * 2 + 1) * (self.span + 1)
        self.tiles = bytearray([_WALL]) * self.span**2
        odd = range(1, self.span, 2)
        # The cells along each side, less the corners.
        self.edges = [
            {self.span + tile for tile in odd[1:-1]},
            {(tile + 1) * self.span - 2 for tile in odd[1:-1]},
            {(self.span - 2) * self.span + tile for tile in odd[1:-1]},
            {tile * self.span + 1 for tile in odd[1:-1]},
        ]
        self.inner = set[int]().union(
            *(range(row * self.span + 3, (row + 1) * self.span - 3, 2) for row in odd[1:-1])
        )
        self.cells = self.inner.union(
            *self.edges, (row * self.span + tile for row in (1, odd[-1]) for tile in (1, odd[-1]))
        )

    def routes(self) -> list[list[int]]:
        """Returns four random walks that never meet, each drifting from the start to its own side."""
        while True:
            routes = [[self.start, self.start + step] for step in self.steps]
            taken = {cell for route in routes for cell in route}
            while walking := [side for side in range(4) if routes[side][-1] not in self.edges[side]]:
                if not all(self._extend(routes[side], side, taken) for side in walking):
                    break
            else:
                return routes

    def _extend(self, route: list[int], side: int, taken: set[int]) -> bool:
        ahead, right, _, left = (route[-1] + self.steps[(side + turn) % 4] for turn in range(4))
        free = [
            cell
            for cell in (ahead, right, left, right, left, ahead, right, left)
            if cell not in taken and (cell in self.inner or cell in self.edges[side])
        ]
        if free:
            route.append(self.rng.choice(free))
            taken.add(route[-1])
        return bool(free)

    def carve(self, routes: Sequence[list[int]], open_side: int) -> None:
        """Open the routes, grow dead ends from them into every other cell, and cut all but one route."""
        for route, step in zip(routes, self.steps):
            for one, other in zip(route, route[1:]):
                self._join(one, other)
            self.tiles[route[-1] + step // 2] = _OPEN
        growing = [cell for route in routes for cell in route[1:]]
        self.rng.shuffle(growing)
        tiles, chance, orders = self.tiles, self.rng.random, list(permutations(self.steps))
        unreached = self.cells - {self.start, *growing}
        while unreached:
            pick = int(chance() * len(growing))
            growing[pick], growing[-1] = growing[-1], growing[pick]
            cell = growing[-1]
            for _ in range(_RUN):
                for step in orders[int(chance() * 24)]:
                    if cell + step in unreached:
                        tiles[cell + step // 2] = tiles[cell + step] = _OPEN
                        cell += step
                        unreached.remove(cell)
                        growing.append(cell)
                        break
                else:
                    growing.pop()
                    if not growing:
                        break
                    cell = growing[-1]
        for side, route in enumerate(routes):
            gaps = [(one + other) // 2 for one, other in zip(route, route[1:])]
            if side == open_side:  # one of its dead ends is cut instead, so that it has as many walls
                beside = [cell + step // 2 for cell in route[1:-1] for step in self.steps]
                gaps = [gap for gap in beside if self.tiles[gap] == _OPEN and gap not in gaps]
            if gaps:
                self.tiles[self.rng.choice(gaps[len(gaps) // 4 : len(gaps) - len(gaps) // 4])] = _WALL

    def _join(self, one: int, other: int) -> None:
        self.tiles[one] = self.tiles[other] = self.tiles[(one + other) // 2] = _OPEN


def _draw(width: int, pitch: int, colours: Sequence[str], open_side: int, seed: int) -> Image.Image:
    plan = _Plan(width, Random(seed))
    routes = plan.routes()
    plan.carve(routes, open_side)

    wall = max(2, pitch // 8)
    tile_of_pixel = [2 * (pixel // pitch) + (pixel % pitch >= wall) for pixel in range(width * pitch + wall)]
    stretch, extent = itemgetter(*tile_of_pixel), len(tile_of_pixel)
    rows = [bytes(stretch(plan.tiles[row * plan.span : (row + 1) * plan.span])) for row in range(plan.span)]
    size = max(SIDE, width * pitch + 2 * MARGIN)
    image, margin = canvas(size, size), (size - extent) // 2
    image.paste(Image.frombytes("P", (extent, extent), b"".join(stretch(rows))), (margin, margin))

    def middle(cell: int) -> list[int]:
        return [margin + tile // 2 * pitch + (pitch + wall) // 2 for tile in divmod(cell, plan.span)[::-1]]

    x, y = middle(plan.start)
    radius = max(1, (pitch - wall) // 3)
    ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), INDEX["black"])
    for side, (route, colour) in enumerate(zip(routes, colours)):
        x, y = middle(route[-1])
        half = max(EXIT, pitch + wall) // 2  # it fills the doorway, so there is no way round the outside
        along = (y - half, y + half) if side % 2 else (x - half, x + half)
        out = (margin + extent, margin + extent + EXIT) if side in (1, 2) else (margin - EXIT, margin)
        (left, right), (top, bottom) = (out, along) if side % 2 else (along, out)
        image.paste(INDEX[colour], (left, top, right, bottom))
    return image
