"""A ladder without pictures, and observers whose thresholds are known."""

import math
import random
from statistics import NormalDist

from eyechart import Probe, Sample

RUNGS = 14
PRACTICE = -99  # the level that the question of a practice case tells
SHAPES = {
    "logistic": lambda z: 1 / (1 + math.exp(-z)),
    "normal": lambda z: NormalDist().cdf(z / 1.7),
    "lopsided": lambda z: 0.5 ** math.exp(-z / 1.4),
    "step": lambda z: float(z > 0),
}


class Told(Probe):
    """The question tells the observer its wording, the level and the answer."""

    name = "told"
    difficulty = "level"
    unit = "steps"
    levels = tuple(range(RUNGS))

    def __init__(self, options=4, wordings="A", **others):
        super().__init__(**others)
        self.wordings = wordings
        self.options = ("red", "green", "blue", "pink")[:options]

    def generate(self, n, seed):
        rng = self.random(seed)
        for number in range(n):
            level = self.levels[number % len(self.levels)]
            answer = rng.choice(self.options or range(1000))
            kind = "choice" if self.options else "count"
            wording = self.wordings[number // len(self.levels) % len(self.wordings)]
            factors = {"level": level, "wording": wording}
            yield Sample(
                None, f"{wording}{number} {level} {answer}", answer, kind, self.options, factors=factors
            )

    def practice(self, n, seed):
        return self.at_levels([PRACTICE]).generate(n, seed)


def drawn_at_random(rng, rungs=RUNGS):
    """An observer's threshold, slope, shape and lapse rate."""
    return {
        "threshold": rng.uniform(1.5, rungs - 2.5),
        "slope": math.exp(rng.uniform(math.log(0.7), math.log(3))),
        "shape": rng.choice(["logistic", "normal", "lopsided"]),
        "lapse": rng.uniform(0.02, 0.05),
    }


def chance_of_seeing(threshold, slope, lapse, shape):
    """As a function of the rung. It is exactly one half at `threshold`."""
    rise = SHAPES[shape]
    low, high = -9, 9
    for _ in range(40):  # the shift that makes up for the lapses
        middle = (low + high) / 2
        low, high = (middle, high) if (1 - lapse) * rise(middle) < 0.5 else (low, middle)
    return lambda rung: (1 - lapse) * rise(min(max(high + slope * (threshold - rung), -99), 99))


def observer(threshold, slope=1.5, lapse=0.02, options=4, shape="logistic", seed=0, follows="ABC"):
    """When it does not see, it guesses. To a wording that it does not follow, it gives one answer."""
    sees = chance_of_seeing(threshold, slope, lapse, shape)

    def observe(image, prompt):
        _, level, answer = prompt.split()
        rng = random.Random(f"{seed}/{prompt}")
        if prompt[0] not in follows:
            return "red"
        if rng.random() < sees(float(level)):
            return answer
        return rng.choice(("red", "green", "blue", "pink")[:options] or ["1000"])

    return observe
