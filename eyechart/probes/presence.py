"""Presence: whether a shape is there, among distractors that may share its colour or its form.

Its colour and its form are in every picture, as often whether it is there or not. The objects' size is the
same at every level.
"""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, yes_no
from eyechart.probes.kit.scene import Scene, among, any_shape, radius_for


class Presence(Probe):
    name = "presence"
    summary = "whether a shape is there, among near misses"
    kind = "yes_no"
    default_n = 300
    prompts = asking("yes or no")
    difficulty = "objects"
    levels = (2, 4, 8, 12, 16)
    level_range = (2, 60)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n, rng, present=(True, False), objects=self.levels, near_miss=("none", "colour", "shape", "both")
        ):
            target = any_shape(rng, radius_for(max(self.levels)))
            shapes = [any_shape(rng, target.radius, unlike=[target]) for _ in range(cell["objects"] - 2)]
            for place, shape in enumerate(shapes):
                shared = ("colour", "shape")[place % 2] if cell["near_miss"] == "both" else cell["near_miss"]
                if shared == "colour":
                    shapes[place] = shape._replace(colour=target.colour)
                elif shared == "shape":
                    shapes[place] = shape._replace(form=target.form)
            yield Sample(
                image=Scene(among(rng, target, shapes, cell["present"])),
                question=f"Is there {target.a_name} in the image?",
                answer=yes_no(cell["present"]),
                factors=cell,
                lures={} if cell["present"] else {"a near miss taken for it": ["yes"]},
            )
