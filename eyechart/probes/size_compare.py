"""Size comparison: which of two shapes of one form is larger. `ratio` is of their widths.

Their mean size varies from case to case, so neither shape settles it alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed
from eyechart.probes.kit.scene import SIZE, Scene, Shape

OTHER = {"red": "blue", "blue": "red"}


class SizeCompare(Probe):
    name = "size_compare"
    summary = "which of two shapes is larger"
    kind = "choice"
    default_n = 300
    prompts = asking("red or blue")
    difficulty = "ratio"
    harder = "lower"
    levels = (4, 2, 1.5, 1.25, 1.1)
    level_range = (1.02, 8)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n,
            rng,
            larger=list(OTHER),
            ratio=self.levels,
            named_first=list(OTHER),
            larger_side=("left", "right"),
            shape=("circle", "square"),
        ):
            radius = min(86, rng.uniform(30, 56) * math.sqrt(cell["ratio"]))
            larger = Shape(cell["larger"], cell["shape"], radius)
            smaller = Shape(OTHER[cell["larger"]], cell["shape"], radius / cell["ratio"])
            left, right = (larger, smaller) if cell["larger_side"] == "left" else (smaller, larger)
            shapes = [
                shape.at(SIZE * across, SIZE / 2 + rng.randint(-50, 50))
                for shape, across in ((left, 0.25), (right, 0.75))
            ]
            first = cell["named_first"]
            yield Sample(
                image=Scene(shapes),
                question=f"Which {cell['shape']} is larger, the {first} one or the {OTHER[first]} one?",
                answer=cell["larger"],
                options=tuple(OTHER),
                factors=cell,
            )
