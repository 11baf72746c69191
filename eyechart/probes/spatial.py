"""Spatial relations: whether one shape is above, below, left or right of another.

The two are exactly in line, so only one relation holds. The pair is put anywhere in the picture, so the
place of one shape says as little as it can.
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import MARGIN, SIZE, Scene, Shape, any_shape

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
                image=Scene(_in_line(rng, first, second, cell["gap_px"], relation in ("above", "below"))),
                question=f"Where is the {subject.name} relative to the {landmark.name}?",
                answer=relation,
                options=tuple(REVERSE),
                factors=cell,
                lures={"relation reversed": [REVERSE[relation]]},
            )


def _in_line(rng: Random, first: Shape, second: Shape, gap: int, vertical: bool) -> list[Shape]:
    before, after = first.half_size[vertical], second.half_size[vertical]
    step = before + gap + after
    along = rng.randint(MARGIN + before, SIZE - MARGIN - after - step)
    beside = rng.randint(2 * RADIUS, SIZE - 2 * RADIUS)
    if vertical:
        return [first.at(beside, along), second.at(beside, along + step)]
    return [first.at(along, beside), second.at(along + step, beside)]
