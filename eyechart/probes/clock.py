"""Clocks: tell the time to within two minutes, seen from the front or from one side.

The hour hand moves with the minutes, as on a real clock, and no hand hides another.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from PIL import Image

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.dial import CENTRE, FACE, Dial, Look, any_look
from eyechart.probes.kit.geometry import polar

NUMERALS = {
    "arabic": [str(hour) for hour in range(1, 13)],
    "roman": ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"],
    "none": [],
}
CLEARANCE = 14  # degrees between any two hands
SECOND_HAND = "#e0261c"


class Clock(Probe):
    name = "clock"
    summary = "the time on a clock face"
    kind = "time"
    default_n = 300
    prompts = asking("as HH:MM")
    difficulty = "tilt"
    levels = (0, 20, 40, 55)
    level_range = (0, 70)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n,
            rng,
            hour=range(1, 13),
            tilt=self.levels,
            numerals=list(NUMERALS),
            minute_step=(15, 5, 1),
            ticks=(60, 12),
            second_hand=(False, True),
        ):
            hour = cell["hour"]
            minute = rng.choice([m for m in range(0, 60, cell["minute_step"]) if _apart(*_angles(hour, m))])
            hands = hour_angle, minute_angle = _angles(hour, minute)
            if cell["second_hand"]:
                clear = [a for a in range(0, 360, 6) if _apart(a, hour_angle) and _apart(a, minute_angle)]
                second_angle = rng.choice(clear)
            else:
                second_angle = None
            look = any_look(rng, cell["tilt"])
            yield Sample(
                image=partial(_draw, *hands, second_angle, cell["numerals"], cell["ticks"], look),
                question="What time does the clock show?",
                answer=f"{hour}:{minute:02}",
                tolerance="2",
                factors=without(cell, "hour"),
                lures={
                    "hands swapped": [f"{minute // 5 or 12}:{round(hour_angle / 6) % 60:02}"],
                    "an hour out": [f"{(hour + step) % 12 or 12}:{minute:02}" for step in (-1, 1)],
                },
            )


def _angles(hour: int, minute: int) -> tuple[float, float]:
    return hour % 12 * 30 + minute / 2, minute * 6


def _apart(one: float, other: float) -> bool:
    return CLEARANCE <= (one - other) % 360 <= 360 - CLEARANCE


def _draw(
    hour: float, minute: float, second: float | None, numerals: str, ticks: int, look: Look
) -> Image.Image:
    """The hands are given as angles."""
    dial = Dial(look)
    for mark in range(0, 60, 60 // ticks):
        if mark % 5:
            dial.tick(6 * mark, 7, 1.5)
        elif NUMERALS[numerals]:
            dial.tick(6 * mark, 12, 4)
        else:
            dial.tick(6 * mark, 24 if mark % 15 else 32, 5 if mark % 15 else 8)
    for place, numeral in enumerate(NUMERALS[numerals], 1):
        dial.text(
            polar(CENTRE, FACE - 43, 30 * place),
            numeral,
            32 if numerals == "arabic" else 26,
            look.ink,
            bold=True,
        )
    dial.hand(hour, [(-18, 5), (0, 7), (72, 6), (86, 0.5)], look.ink)
    dial.hand(minute, [(-22, 3.5), (0, 5), (128, 3), (FACE - 17, 0.5)], look.ink)
    dial.disc(CENTRE, 9, look.ink)
    if second is not None:
        dial.hand(second, [(-34, 2), (0, 1.2), (FACE - 20, 0.7)], SECOND_HAND)
    dial.disc(CENTRE, 4.5, "#9a9da3" if second is None else SECOND_HAND)
    return dial.picture()
