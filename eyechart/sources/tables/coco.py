"""Reads a COCO file of object annotations as the rows of a case table."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

from eyechart.core.files import Json
from eyechart.core.matching import MAX_ITEMS
from eyechart.sources.tables.grid import Numeral
from eyechart.text import counted, printable

log = logging.getLogger(__name__)
_QUESTION = "Find every {} in the image. Give the bounding box of each, in a JSON list."


class CocoBoxes(list[Any]):
    """An answer that knows the width and height which the file gives for its image."""

    size: tuple[int, int] | None = None


def is_coco(document: Any) -> bool:
    keys = ("images", "annotations", "categories")
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in keys)


def coco_records(document: Json) -> Iterator[tuple[str, Json]]:
    """Yields a place and a row for each image and category that has an annotation. Raises ValueError."""
    place = "its images or categories"
    try:
        images = {image["id"]: image for image in document["images"]}
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        groups: dict[tuple[str, str], CocoBoxes] = {}
        for number, annotation in enumerate(document["annotations"], 1):
            place = f"annotation {number}"
            for field, known in (("image_id", images), ("category_id", names)):
                if annotation[field] not in known:
                    raise LookupError(f"the {field} {annotation[field]} is not in the file")
            image = images[annotation["image_id"]]
            key = str(image["file_name"]), names[annotation["category_id"]]
            crowd = str(annotation.get("iscrowd")) in ("1", "True")
            group = groups.setdefault(key, CocoBoxes())
            group.append(None if crowd else _corners(annotation["bbox"], image))
            if image.get("width") and image.get("height"):
                group.size = round(float(image["width"])), round(float(image["height"]))
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        causes: dict[type, str] = {KeyError: f"{error} is missing", LookupError: str(error)}
        cause = causes.get(type(error), "a value has the wrong form")
        raise ValueError(f"is a COCO file, and in {place} {cause[:100]}") from None
    usable = {key: boxes for key, boxes in groups.items() if all(boxes) and len(boxes) <= MAX_ITEMS}
    if usable and all(float(side) <= 1 for boxes in usable.values() for box in boxes for side in box):
        raise ValueError("is a COCO file with boxes in fractions; multiply each bbox into pixels")
    if left_out := len(groups) - len(usable):
        cases = counted(left_out, "case")
        log.warning("%s left out, for a crowd, a box of no size or over %d boxes", cases, MAX_ITEMS)
    for (file, name), boxes in usable.items():
        id_ = printable(f"{file[-100:]}#{name}", 190)
        asked = {"id": id_, "image": file, "question": _QUESTION.format(name)}
        answer = {"kind": "boxes", "box_format": "xyxy", "answer": boxes}
        yield f"{name} in {file}"[:200], {**asked, **answer, "category": name}


def _corners(bbox: Any, image: Json) -> list[Numeral] | None:
    """Returns a box cut to the image, which an annotation may overrun, or None if nothing is left."""
    x, y, width, height = map(float, bbox)
    right = min(x + width, float(image.get("width") or "inf"))
    bottom = min(y + height, float(image.get("height") or "inf"))
    corners = [round(edge, 2) for edge in (max(x, 0), max(y, 0), right, bottom)]
    return list(map(Numeral, corners)) if corners[0] < corners[2] and corners[1] < corners[3] else None
