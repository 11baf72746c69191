"""Gauges: read a needle on a dial, seen from the front or from one side, to within 2.5% of the scale.

Readings are spread evenly over the scale, and the question does not give the range away.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.dial import CENTRE, FACE, Dial, Look, any_look
from eyechart.probes.kit.geometry import polar

SWEEP = 270  # degrees, centred on twelve o'clock
TOLERANCE = 0.025
NEEDLE = "#e0261c"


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
