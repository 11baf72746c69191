"""Spatial relations: whether one shape is above, below, left or right of another.

The two are exactly in line, so only one relation holds. They are one side of a square of four shapes,
so the outline of the whole does not show whether the pair is upright. The square is put anywhere in the
picture, so the place of one shape says as little as it can.
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import COLOURS, MARGIN, SIZE, Scene, Shape, any_shape

REVERSE = {"above": "below", "below": "above", "left": "right", "right": "left"}
RADIUS = 32


class Spatial(Probe):
    name = "spatial"
    summary = "whether one shape is above, below, left or right of another"
    kind = "choice"
    default_n = 400
    prompts = asking("above, below, left or right")
    difficulty = "gap_px"
    harder = "lower"
    levels = (160, 80, 32, 12, 3)
    level_range = (0, 170)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(n, rng, relation=list(REVERSE), gap_px=self.levels):
            relation = cell["relation"]
            subject = any_shape(rng, RADIUS)
            landmark = any_shape(rng, RADIUS, unlike=[subject])
            first, second = (subject, landmark) if relation in ("above", "left") else (landmark, subject)
            yield Sample(
                image=Scene(_square(rng, first, second, cell["gap_px"], relation in ("above", "below"))),
                question=f"Where is the {subject.name} relative to the {landmark.name}?",
                answer=relation,
                options=tuple(REVERSE),
                factors=cell,
                lures={"relation reversed": [REVERSE[relation]]},
            )


def _square(rng: Random, first: Shape, second: Shape, gap: int, vertical: bool) -> list[Shape]:
    """The pair as one side of a square, whose other corners have the same forms in other colours."""
    colours = rng.sample([colour for colour in COLOURS if colour not in (first.colour, second.colour)], 2)
    lines = [[first, second], [second._replace(colour=colours[0]), first._replace(colour=colours[1])]]
    rng.shuffle(lines)
    halves = list(zip(first.half_size, second.half_size))
    across, down = (sum(half) + gap for half in halves)
    left, top = (
        rng.randint(MARGIN + max(half), SIZE - MARGIN - max(half) - sum(half) - gap) for half in halves
    )
    return [
        shape.at(left + across * (line if vertical else place), top + down * (place if vertical else line))
        for line, shapes in enumerate(lines)
        for place, shape in enumerate(shapes)
    ]
