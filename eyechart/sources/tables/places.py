"""Turns the numbers of an expected box, point or list of boxes into fractions of the image."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import axes_of
from eyechart.core.records import COORDINATES, Target
from eyechart.sources.tables.columns import ORDERS, stated_word
from eyechart.sources.tables.json_answers import parsed
from eyechart.sources.tables.values import as_a_field, corners_in

Size = Callable[[], tuple[int, int]]  # of the row's first image, as it was brought


def place_target(kind: str, cells: Json, tolerance: str | None, size: Size) -> Target:
    """Reads the answer in the row's `coordinates`, or else in pixels of the image as it was brought."""
    coordinates = stated_word(cells, "coordinates", COORDINATES)
    sized = stated_word(cells, "box_format", ("xyxy", "xywh")) == "xywh"
    boxes = [_fractions(numbers, coordinates, sized, size) for numbers in boxes_in(cells["answer"])]
    if not all(boxes) or (kind != "boxes" and len(boxes) != 1):
        what = {"point": "the region to hit", "box": "one box", "boxes": "a list of boxes, each"}[kind]
        sides = "width, height" if sized else "right, bottom"
        raise ValueError(f"the answer must be {what}, as four numbers: left, top, {sides}")
    if tolerance and re.fullmatch(r"[0-9.]+%", tolerance):
        tolerance = f"{float(tolerance[:-1]) / 100:g}"
    if kind != "boxes":
        return Target(kind, boxes[0], tolerance=tolerance, coordinates=coordinates)
    options = ("fixed",) if stated_word(cells, "order", ORDERS) == "fixed" else ()
    return Target(kind, boxes, options, tolerance, coordinates=coordinates)


def boxes_in(cell: Any) -> list[Sequence[float]]:
    """Returns the numbers of a cell's one box, or of each in its list. Named ones are a tuple of corners."""
    value = parsed(cell, False)
    is_list = isinstance(value, list) and all(isinstance(box, (list, dict)) for box in value)
    return [
        as_a_field("box", json.dumps(box).replace('"', "")) or []
        if isinstance(box, dict)
        else corners_in(box)
        for box in (value if is_list else [value])
    ]


def _fractions(numbers: Sequence[float], coordinates: str | None, sized: bool, size: Size) -> list[float]:
    """Returns a box as fractions of the image, or an empty list unless it has four numbers."""
    if len(numbers) != 4:
        return []
    if not coordinates and max(numbers) <= 1:
        raise ValueError("its answer is in fractions, not pixels; put xy-1 in a column 'coordinates'")
    swapped, scale = axes_of(coordinates or "pixels")
    if isinstance(numbers, tuple):
        swapped = False
    elif sized:
        numbers = [*numbers[:2], numbers[0] + numbers[2], numbers[1] + numbers[3]]
    sides = scale or size()
    box = [round(numbers[place ^ swapped] / sides[place % 2], 6) for place in range(4)]
    if not (box[0] < box[2] and box[1] < box[3]):
        mend = "" if sized else "; if it has a width and a height, give --box-format xywh"
        raise ValueError(f"its answer must give two corners, the top left one first{mend}")
    if min(box) < 0 or max(box) > 1:
        raise ValueError(f"its answer lies outside the image, which is {sides[0]} by {sides[1]}")
    return box
