"""Gauges: read a needle on a dial, seen from the front or from one side, to within 2.5% of the scale.

Readings are spread evenly over the scale, and the question does not give the range away.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

from PIL import Image, ImageChops

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, offered, without
from eyechart.probes.kit.dial import CENTRE, FACE, SIZE, Dial, Look, any_look
from eyechart.probes.kit.geometry import Point, polar
from eyechart.probes.kit.pen import INK
from eyechart.probes.kit.stencil import FULL, Layer, Stencil, inked

SWEEP = 270  # degrees, centred on twelve o'clock
TOLERANCE = 0.025
NEEDLE = "#e0261c"
TOP = 1000  # of the ladder's scale
WORDINGS = (
    "Which value does the needle point to: {options}?",
    "Read the gauge. Does it show {options}?",
    "The dial reads {options}. Which is it?",
)


class Scale(NamedTuple):
    low: int
    high: int
    step: int  # between numbers
    unit: str

    def value(self, share: float) -> float:
        value = round(self.low + share * (self.high - self.low), 2)
        return int(value) if value.is_integer() else value


SCALES = {
    "0 to 10": Scale(0, 10, 1, "bar"),
    "0 to 100": Scale(0, 100, 10, "psi"),
    "0 to 160": Scale(0, 160, 20, "km/h"),
    "0 to 600": Scale(0, 600, 100, "kPa"),
    "-40 to 60": Scale(-40, 60, 10, "°C"),
}


class Gauge(Probe):
    name = "gauge"
    summary = "the reading of a needle on a dial"
    version = 2
    kind = "number"
    default_n = 300
    prompts = asking("with a number")
    difficulty = "tilt"
    unit = "degrees"
    guess = Fraction(1, 20)
    levels = (0, 20, 40, 55)
    level_range = (0, 70)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, tenth=range(10), tilt=self.levels, range=list(SCALES), ticks=(2, 5, 10)):
            scale = SCALES[cell["range"]]
            share = (cell["tenth"] + rng.randrange(10) / 10) / 10
            tail = (share * SWEEP + 180) % 360 / SWEEP
            lures = {}
            if abs(1 - 2 * share) > 2 * TOLERANCE:
                lures["scale read backwards"] = [scale.value(1 - share)]
            if tail <= 1:
                lures["the needle's tail"] = [scale.value(tail)]
            yield Sample(
                image=partial(_draw, scale, cell["ticks"], share, any_look(rng, cell["tilt"])),
                question="What value does the needle of the gauge point to?",
                answer=scale.value(share),
                tolerance=f"{TOLERANCE * (scale.high - scale.low):g}",
                factors=without(cell, "tenth"),
                lures=lures,
            )

    def on_ladder(self) -> Probe:
        return super().on_ladder() if self.has_own_levels else OneOfFourReadings()


class OneOfFourReadings(Probe):
    """A plain dial from the front, and four readings `spacing` apart. A reply counts as the nearest."""

    name, summary, kind, prompts = Gauge.name, Gauge.summary, Gauge.kind, Gauge.prompts
    difficulty = "spacing"
    harder = "lower"
    unit = "% of the scale"
    guess = Fraction(1, 4)
    levels = ladder = (24, 15, 10, 6, 4, 2.4, 1.5, 1, 0.6, 0.4, 0.24, 0.15)  # the last moves the tip a pixel
    level_range = (0.15, 24)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        shown: set[tuple[float, float]] = set()
        for cell, wording in laddered(n, rng, WORDINGS, option=range(1, 5), spacing=self.levels):
            step = round(cell["spacing"] * TOP / 100, 2)
            digits = len(f"{step:g}".partition(".")[2])
            for _ in range(20):  # a rung repeats a reading only when few are left
                least = rng.uniform(0, TOP - 3 * step)
                options = [round(round(least, digits) + place * step, digits or None) for place in range(4)]
                reading = options[cell["option"] - 1]
                if (step, reading) not in shown:
                    break
            shown.add((step, reading))
            yield Sample(
                image=partial(_draw_plain, reading / TOP),
                question=wording.format(options=offered(rng, [f"{option:.{digits}f}" for option in options])),
                answer=reading,
                tolerance=f"{0.49 * step:g}",
                factors=cell,
            )


def _angle(share: float) -> float:
    return (share - 0.5) * SWEEP


def _draw(scale: Scale, ticks: int, share: float, look: Look) -> Image.Image:
    """`ticks` is the number of divisions between two numbers."""
    dial = Dial(look)
    numbers = range(scale.low, scale.high + 1, scale.step)
    divisions = (len(numbers) - 1) * ticks
    dial.sector(CENTRE, FACE - 7, _angle(1 - 2 * ticks / divisions), _angle(1), "#f0a030")
    dial.disc(CENTRE, FACE - 16, look.face)
    for mark in range(divisions + 1):
        angle = _angle(mark / divisions)
        if mark % ticks:
            dial.tick(angle, 15 if 2 * (mark % ticks) == ticks else 10, 1.4)
        else:
            dial.tick(angle, 21, 3.2)
            dial.text(polar(CENTRE, FACE - 51, angle), str(numbers[mark // ticks]), 23, look.ink, bold=True)
    dial.text(polar(CENTRE, 108, 180), scale.unit, 22, look.ink)
    for side in (-1, 1):
        screw = polar(CENTRE, 48, 90 * side)
        dial.disc(screw, 4, "#9a9da3")
        dial.line([polar(screw, 4, 40 * side), polar(screw, -4, 40 * side)], "#55585e", 1)
    dial.hand(_angle(share), [(-40, 7), (-14, 4), (0, 4.5), (FACE - 14, 0.9)], NEEDLE)
    dial.disc(CENTRE, 13, "#33363b")
    dial.disc(CENTRE, 5, "#c9cdd3")
    return dial.picture()


@cache
def _upright(start: int, end: int, base: float, tip: float) -> Image.Image:
    """Returns a mark at twelve o'clock, `start` to `end` px out, tapering between two half-widths."""
    mask, middle = Image.new("L", (SIZE, SIZE)), SIZE // 2
    for out in range(start, end):
        half = base + (tip - base) * (out - start) / (end - start)
        for aside in range(math.ceil(half)):
            for x in (middle + aside, middle - 1 - aside):
                mask.putpixel((x, middle - 1 - out), round(255 * min(half - aside, 1)))
    return mask


def _turned(upright: Image.Image, angle: float, box: tuple[int, int, int, int]) -> Image.Image:
    """Returns part of a mask turned about the pivot. Unlike a pen, it is exact to a hundredth of a pixel."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x, y = box[0] - CENTRE[0], box[1] - CENTRE[1]
    inverse = (cos, sin, CENTRE[0] + x * cos + y * sin, -sin, cos, CENTRE[1] - x * sin + y * cos)
    size = (box[2] - box[0], box[3] - box[1])
    return upright.transform(size, Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR)


def _box(one: Point, other: Point) -> tuple[int, int, int, int]:
    (left, right), (top, bottom) = (sorted(map(int, ends)) for ends in zip(one, other))
    return left - 6, top - 6, right + 7, bottom + 7


@cache
def _plain_face() -> Image.Image:
    numbers, marks = Stencil(SIZE, SIZE), Image.new("L", (SIZE, SIZE))
    numbers.disc(CENTRE, 9, FULL)
    for mark in range(51):
        angle, (length, half) = _angle(mark / 50), (12, 0.7) if mark % 5 else (22, 1.5)
        start, end = FACE + 14 - length, FACE + 14
        box = _box(polar(CENTRE, start, angle), polar(CENTRE, end, angle))
        marks.paste(255, box, _turned(_upright(start, end, half, half), angle, box))
        if mark % 10 == 0:
            numbers.text(polar(CENTRE, FACE - 38, angle), str(mark * TOP // 50), 24, FULL)
    return ImageChops.add(numbers.picture(), marks)


def _draw_plain(share: float) -> Image.Image:
    box = _box(CENTRE, polar(CENTRE, FACE + 4, _angle(share)))
    needle = _turned(_upright(0, FACE + 4, 4, 0.5), _angle(share), box)
    return inked((SIZE, SIZE), [Layer(INK, _plain_face()), Layer(NEEDLE, needle, box[:2])])
