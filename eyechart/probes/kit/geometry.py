"""Points in a picture: y grows downwards, and angles are degrees clockwise from twelve o'clock."""

from __future__ import annotations

import math
from collections.abc import Sequence

Point = tuple[float, float]
Corner = tuple[int, int]  # the top left pixel of something


def polar(centre: Point, distance: float, angle: float) -> Point:
    turn = math.radians(angle)
    return centre[0] + distance * math.sin(turn), centre[1] - distance * math.cos(turn)


def ring(centre: Point, distances: Sequence[float], start: float = 0) -> list[Point]:
    """Points at even angles round a centre: a regular polygon, or a star if the distances alternate."""
    step = 360 / len(distances)
    return [polar(centre, distance, start + place * step) for place, distance in enumerate(distances)]
