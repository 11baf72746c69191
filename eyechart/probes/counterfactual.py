"""Counterfactuals: one question, and two pictures that differ only in what flips its answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.scene import SIZE, Scene, Shape, any_shape, scatter

RADIUS = 26
DISTRACTOR_RADIUS = 17


class Change(NamedTuple):
    question: str
    yes: list[Shape]
    no: list[Shape]


# Each change is given two shapes that share neither colour nor form.


def _colour(rng: Random, one: Shape, other: Shape) -> Change:
    (one,) = scatter(rng, [one])
    return Change(f"Is the {one.form} {one.colour}?", [one], [one._replace(colour=other.colour)])


def _shape(rng: Random, one: Shape, other: Shape) -> Change:
    one = one.at(rng.randint(60, SIZE - 60), rng.randint(60, SIZE - 60))
    return Change(f"Is the {one.colour} shape a {one.form}?", [one], [one._replace(form=other.form)])


def _presence(rng: Random, one: Shape, other: Shape) -> Change:
    one, other = scatter(rng, [one, other])
    return Change(f"Is there {one.a_name}?", [one, other], [other])


def _count(rng: Random, one: Shape, _: Shape) -> Change:
    asked = rng.randint(2, 3)
    shown_instead = asked + rng.choice((-1, 1))
    shapes = scatter(rng, [one._replace(radius=DISTRACTOR_RADIUS)] * max(asked, shown_instead))
    return Change(f"Are there exactly {asked} {one.name}s?", shapes[:asked], shapes[:shown_instead])


def _position(rng: Random, one: Shape, other: Shape) -> Change:
    side = rng.choice(("left", "right"))
    here, there = _side_by_side(rng)[:: 1 if side == "left" else -1]
    return Change(
        f"Is the {one.name} to the {side} of the {other.name}?",
        [one.at(*here), other.at(*there)],
        [one.at(*there), other.at(*here)],
    )


def _size(rng: Random, one: Shape, other: Shape) -> Change:
    here, there = rng.sample(_side_by_side(rng), 2)
    one, other = one.at(*here), other.at(*there)
    return Change(
        f"Is the {one.name} larger than the {other.name}?",
        [one._replace(radius=1.7 * RADIUS), other],
        [one._replace(radius=RADIUS / 1.7), other],
    )


def _side_by_side(rng: Random) -> list[tuple[int, int]]:
    y = rng.randint(80, SIZE - 80)
    return [(rng.randint(80, 125), y), (SIZE - rng.randint(80, 125), y)]


CHANGES: dict[str, Callable[[Random, Shape, Shape], Change]] = {
    "colour": _colour,
    "shape": _shape,
    "presence": _presence,
    "count": _count,
    "position": _position,
    "size": _size,
}


class Counterfactual(Probe):
    name = "counterfactual"
    summary = "one question about two pictures that differ only in what flips the answer"
    kind = "yes_no"
    default_n = 250
    paired = True
    prompts = asking("yes or no")
    difficulty = "distractors"
    levels = (0, 2, 5, 9)
    level_range = (0, 14)

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        cells = crossed(n, rng, distractors=self.levels, change=list(CHANGES), first=("yes", "no"))
        for number, cell in enumerate(cells):
            one = any_shape(rng, RADIUS)
            other = any_shape(rng, RADIUS, unlike=[one])
            change = CHANGES[cell["change"]](rng, one, other)
            rest = [
                any_shape(rng, DISTRACTOR_RADIUS, unlike=[one, other]) for _ in range(cell["distractors"])
            ]
            rest = scatter(rng, rest, around=change.yes + change.no)
            halves = [("yes", change.yes), ("no", change.no)]
            for answer, shapes in halves if cell["first"] == "yes" else halves[::-1]:
                yield Sample(
                    image=Scene(shapes + rest),
                    question=change.question,
                    answer=answer,
                    factors=without(cell, "first"),
                    pair=str(number),
                )
