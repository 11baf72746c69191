"""Scenes that ask for a colour and a form together, so that neither settles the answer alone."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from eyechart.probes.kit.scene import Shape, any_shape, scatter


def recoloured(one: Shape, other: Shape) -> list[Shape]:
    """The two with their colours exchanged."""
    return [one._replace(colour=other.colour), other._replace(colour=one.colour)]


def among(rng: Random, target: Shape, rest: Sequence[Shape], present: bool) -> list[Shape]:
    """`rest`, scattered with the target and an unlike shape, which exchange colours if it is not `present`.

    Either way the scene holds the same number of each colour and of each form.
    """
    two = [target, any_shape(rng, target.radius, unlike=[target])]
    return scatter(rng, [*(two if present else recoloured(*two)), *rest])
