"""Temporal order: which of two frames of a one-way process came first.

`change` is how much of the process passes between the frames. Where it starts varies, so one frame alone
settles little. As many things grow as shrink, so "more is earlier" does not work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.geometry import polar, ring
from eyechart.probes.kit.pen import INK, Pen

WIDTH, HEIGHT, GUTTER = 512, 320, 8
TABLE = 280  # the height at which things stand
WALLS = ("#e4ecf3", "#dfe9df", "#e9e2ee")

# Each process is drawn about the vertical line `x`, at a `progress` from 0 to 1.


def _candle(pen: Pen, x: float, progress: float) -> None:
    top = 80 + 160 * progress
    pen.oval((x, TABLE - 2), 62, 11, "#8a6a24")
    pen.oval((x, TABLE - 6), 62, 10, "#c9a24a")
    pen.oval((x, TABLE - 8), 24 + 26 * progress, 3 + 3 * progress, "#c8352e")
    pen.box((x - 22, top), (x + 22, TABLE - 7), "#c8352e", 4)
    pen.box((x + 8, top), (x + 17, top + 24), "#e8665c", 4)
    pen.oval((x, top + 2), 21, 5, "#e8665c")
    for width, tip, colour in ((12, 58, "#f79a1e"), (6, 38, "#ffe680")):
        pen.disc((x, top - 20), width, colour)
        pen.polygon([(x - 0.95 * width, top - 24), (x, top - tip), (x + 0.95 * width, top - 24)], colour)
    pen.line([(x, top + 1), (x, top - 15)], "#2b2018", 2.5)


def _hourglass(pen: Pen, x: float, progress: float) -> None:
    neck, bulb, sand = 158, 108, "#dba236"

    def inside(start: float, end: float) -> list[tuple[float, float]]:
        heights = [start + (end - start) * i / 40 for i in range(41)]
        side = [
            (4 + 54 * min(1, abs(y) / 70) ** 2 * (3 - 2 * min(1, abs(y) / 70)), neck + y) for y in heights
        ]
        return [(x + half, y) for half, y in side] + [(x - half, y) for half, y in reversed(side)]

    pen.polygon(inside(-bulb, bulb), "#f8fcff", "#6f8796")
    pen.polygon(inside(-(26 + 68 * (1 - progress)), 0), sand)
    heap = bulb - 4 - 58 * progress
    pen.polygon(inside(heap, bulb), sand)
    pen.polygon([(x - 42, neck + heap + 1), (x, neck + heap - 14), (x + 42, neck + heap + 1)], sand)
    pen.line([(x, neck), (x, neck + heap)], sand, 2.5)
    for side in (-1, 1):
        pen.line([(x + 68 * side, neck - bulb), (x + 68 * side, neck + bulb)], "#7a4e28", 6)
        pen.box((x - 78, neck + side * (bulb + 7) - 7), (x + 78, neck + side * (bulb + 7) + 7), "#5e3a1c", 4)


def _plant(pen: Pen, x: float, progress: float) -> None:
    soil, height = 218, 24 + 150 * progress
    pen.line([(x, soil), (x, soil - height)], "#3c8a34", 3 + 3 * progress)
    leaves = [
        (up, 62 * (-1) ** place, min(52, 16 + (height - up) / 2))
        for place, up in enumerate(range(20, int(height), 24))
    ]
    for up, angle, length in [*leaves, (height, -28, 20), (height, 32, 20)]:
        spine = [
            (polar((x, soil - up), length * i / 12, angle), length * i * (12 - i) / 150) for i in range(13)
        ]
        edges = [polar(point, half, angle + 90) for point, half in spine]
        pen.polygon(edges + [polar(point, half, angle - 90) for point, half in reversed(spine)], "#45a83e")
    pen.polygon([(x - 42, soil), (x + 42, soil), (x + 30, TABLE + 4), (x - 30, TABLE + 4)], "#c4643a")
    pen.box((x - 48, soil - 2), (x + 48, soil + 14), "#a9502b", 3)


def _ice(pen: Pen, x: float, progress: float) -> None:
    half = 68 - 52 * progress
    top = TABLE + 10 - 2 * half
    pen.oval((x, TABLE + 10), 72 + 44 * progress, 5 + 18 * progress, "#6db4e4")
    pen.box((x - half, top), (x + half, TABLE + 10), "#4f9bd0", half * (0.2 + 0.4 * progress))
    pen.box((x - half + 2, top + 2), (x + half - 2, TABLE + 8), "#bfe4fa", half * (0.2 + 0.4 * progress))
    for reach in (0.7, 1.0):
        glint = [(x - 0.65 * half, top + reach * half), (x - (1 - reach) * half, top + 0.35 * half)]
        pen.line(glint, "white", half / 12)


def _pizza(pen: Pen, x: float, progress: float) -> None:
    centre, eaten = (x, HEIGHT / 2), 20 + 300 * progress
    pen.box((x - WIDTH / 4, 0), (x + WIDTH / 4, HEIGHT), "#b98b5a")
    for radius, colour in (
        (116, "#d5d8dc"),
        (113, "#fafafa"),
        (98, "#d8963f"),
        (87, "#cf4526"),
        (82, "#f6cf5c"),
    ):
        pen.disc(centre, radius, colour)
    for topping in ring(centre, [64, 34, 64] * 5, start=10):
        pen.disc(topping, 10, "#b92f24")
    pen.sector(centre, 100, 0, eaten, "#fafafa")


def _glass(pen: Pen, x: float, progress: float) -> None:
    def inside(height: float) -> list[tuple[float, float]]:
        half, top = 40 + height / 12, TABLE - height
        return [(x - half, top), (x + half, top), (x + 40, TABLE), (x - 40, TABLE)]

    pen.polygon(inside(190), "#f8fcff", "#6f8796")
    pen.polygon(inside(14 + 160 * progress), "#f08a1c")
    pen.line([(x, 0), (x, TABLE - 4)], "#f08a1c", 7)
    pen.box((x - 41, TABLE - 2), (x + 41, TABLE + 6), "#9fb3c0", 3)


def _balloon(pen: Pen, x: float, progress: float) -> None:
    radius, neck = 20 + 68 * progress, 226
    pen.box((x - 7, neck), (x + 7, TABLE), "#74787f")
    pen.box((x - 40, TABLE - 26), (x + 40, TABLE + 8), "#3f434a", 6)
    pen.polygon([(x - 11, neck + 6), (x, neck - 14), (x + 11, neck + 6)], "#7d33b8")
    pen.oval((x, neck - 4 - 1.15 * radius), radius, 1.15 * radius, "#8f45cc")
    pen.oval((x - 0.4 * radius, neck - 4 - 1.6 * radius), 0.12 * radius, 0.22 * radius, "#d3b2ee")


PROCESSES: dict[str, tuple[str, Callable[[Pen, float, float], None]]] = {
    "candle": ("a candle burning", _candle),
    "hourglass": ("an hourglass running", _hourglass),
    "plant": ("a plant growing", _plant),
    "ice": ("an ice cube melting", _ice),
    "pizza": ("a pizza being eaten", _pizza),
    "glass": ("a glass being filled", _glass),
    "balloon": ("a balloon being blown up", _balloon),
}


class TemporalOrder(Probe):
    name = "temporal_order"
    summary = "which of two frames side by side came first"
    kind = "choice"
    default_n = 300
    prompts = asking("with one word")
    difficulty = "change"
    harder = "lower"
    levels = (0.9, 0.5, 0.25, 0.12)
    level_range = (0.02, 1)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, earlier=("left", "right"), change=self.levels, process=list(PROCESSES)):
            start = rng.uniform(0, 1 - cell["change"])
            moments = [start, start + cell["change"]][:: 1 if cell["earlier"] == "left" else -1]
            story, _ = PROCESSES[cell["process"]]
            yield Sample(
                image=partial(_draw, cell["process"], moments, rng.choice(WALLS)),
                question=f"Two frames show {story}, in random order. Which frame is earlier, left or right?",
                answer=cell["earlier"],
                options=("left", "right"),
                factors=cell,
            )


def _draw(process: str, moments: list[float], wall: str) -> Image.Image:
    pen = Pen(WIDTH, HEIGHT, wall)
    pen.box((0, TABLE - 20), (WIDTH, HEIGHT), "#b98b5a")
    for x, progress in zip((WIDTH / 4, 3 * WIDTH / 4), moments):
        PROCESSES[process][1](pen, x, progress)
    pen.box(((WIDTH - GUTTER) / 2, 0), ((WIDTH + GUTTER) / 2, HEIGHT), INK)
    return pen.picture()
