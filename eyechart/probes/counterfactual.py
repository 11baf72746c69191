"""Counterfactuals: one question, and two pictures that differ only in what flips its answer.

The change is always an exchange between two objects, so both pictures hold the same colours, forms and sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from eyechart.probes.base import Probe, Sample, asking
from eyechart.probes.kit.design import crossed, without
from eyechart.probes.kit.scene import SIZE, Scene, Shape, any_shape, recoloured, scatter

RADII = (13, 22)  # every object, asked about or not, is as likely to have one as the other


class Change(NamedTuple):
    question: str
    yes: list[Shape]
    no: list[Shape]


# Each change is given two shapes that share neither colour nor form.


def _colour(rng: Random, one: Shape, other: Shape) -> Change:
    two = scatter(rng, [one, other])
    return Change(f"Is the {one.form} {one.colour}?", two, recoloured(*two))


def _shape(rng: Random, one: Shape, other: Shape) -> Change:
    return Change(f"Is the {one.colour} shape a {one.form}?", *_exchanged(rng, one, other, "form"))


def _presence(rng: Random, one: Shape, other: Shape) -> Change:
    return _colour(rng, one, other)._replace(question=f"Is there {one.a_name}?")


def _count(rng: Random, one: Shape, other: Shape) -> Change:
    asked = rng.randint(2, 3)
    most = asked + rng.randint(0, 1)
    more = scatter(rng, [one, other, *(one._replace(radius=rng.choice(RADII)) for _ in range(most - 1))])
    fewer = [*recoloured(*more[:2]), *more[2:]]
    yes, no = (more, fewer) if most == asked else (fewer, more)
    return Change(f"Are there exactly {asked} {one.name}s?", yes, no)


def _position(rng: Random, one: Shape, other: Shape) -> Change:
    side = rng.choice(("left", "right"))
    x, y = rng.randint(45, SIZE - 125), rng.randint(45, SIZE - 45)
    here, there = (x, x + 80) if side == "left" else (x + 80, x)
    return Change(
        f"Is the {one.name} to the {side} of the {other.name}?",
        [one.at(here, y), other.at(there, y)],
        [one.at(there, y), other.at(here, y)],
    )


def _size(rng: Random, one: Shape, other: Shape) -> Change:
    one, other = one._replace(radius=max(RADII)), other._replace(radius=min(RADII))
    return Change(f"Is the {one.name} larger than the {other.name}?", *_exchanged(rng, one, other, "radius"))


def _exchanged(rng: Random, one: Shape, other: Shape, feature: str) -> tuple[list[Shape], list[Shape]]:
    """The two, at places with room for any shape, before and after they exchange `feature`."""
    room = one._replace(form="star", radius=max(RADII) + 2)
    here, there = scatter(rng, [room, room])
    one, other = one.at(here.x, here.y), other.at(there.x, there.y)
    after = [a._replace(**{feature: getattr(b, feature)}) for a, b in ((one, other), (other, one))]
    return [one, other], after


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
            one = any_shape(rng, rng.choice(RADII))
            other = any_shape(rng, rng.choice(RADII), unlike=[one])
            change = CHANGES[cell["change"]](rng, one, other)
            rest = [
                any_shape(rng, rng.choice(RADII), unlike=[one, other]) for _ in range(cell["distractors"])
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
