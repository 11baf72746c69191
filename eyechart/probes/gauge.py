"""Gauges: read a needle on a dial, seen from the front or from one side, to within 2.5% of the scale.

Readings are spread evenly over the scale, and the question does not give the range away.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, laddered, listed, without
from eyechart.probes.kit.dial import CENTRE, FACE, SIZE, Dial, Look, any_look
from eyechart.probes.kit.geometry import polar
from eyechart.probes.kit.pen import INK
from eyechart.probes.kit.stencil import FULL, Layer, Stencil, inked

SWEEP = 270  # degrees, centred on twelve o'clock
TOLERANCE = 0.025
NEEDLE = "#e0261c"
TOP = 1000  # of the ladder's scale, on which every option is then a whole number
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
    levels = ladder = (24, 17, 12, 8, 5.5, 3.8, 2.6, 1.8, 1.2, 0.8, 0.6, 0.4, 0.3, 0.2)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, option=range(1, 5), spacing=self.levels):
            step = round(cell["spacing"] * TOP / 100)
            least = rng.randint(0, TOP - 3 * step)
            options = range(least, least + 4 * step, step)
            reading = options[cell["option"] - 1]
            yield Sample(
                image=partial(_draw_plain, reading / TOP),
                question=wording.format(options=listed(options)),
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
def _plain_face() -> Image.Image:
    face = Stencil(SIZE, SIZE)
    for mark in range(51):
        angle, numbered = _angle(mark / 50), mark % 10 == 0
        length, width = (12, 1.4) if mark % 5 else (22, 3)
        face.line([polar(CENTRE, FACE + 14, angle), polar(CENTRE, FACE + 14 - length, angle)], FULL, width)
        if numbered:
            face.text(polar(CENTRE, FACE - 38, angle), str(mark * TOP // 50), 24, FULL)
    return face.picture()


def _draw_plain(share: float) -> Image.Image:
    angle = _angle(share)
    tip = polar(CENTRE, FACE + 4, angle)
    left, top = (int(min(ends)) - 10 for ends in zip(CENTRE, tip))
    pivot = (CENTRE[0] - left, CENTRE[1] - top)
    needle = Stencil(*(int(abs(one - other)) + 22 for one, other in zip(CENTRE, tip)))
    needle.polygon(
        [polar(pivot, 4, angle - 90), polar(pivot, FACE + 4, angle), polar(pivot, 4, angle + 90)], FULL
    )
    needle.disc(pivot, 9, FULL)
    layers = [Layer(INK, _plain_face()), Layer(NEEDLE, needle.picture(), (left, top))]
    return inked((SIZE, SIZE), layers, shades=3)
