"""Keeping the images of a table or a dataset, on all cores, and saying once what was done to them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from eyechart.protocols.base import Json
from eyechart.registration.images import load_image, quietly
from eyechart.registration.store import ImageStore, progress
from eyechart.text import counted
from eyechart.threads import on_all_cores

K = TypeVar("K", bound=Hashable)
log = logging.getLogger(__name__)


def keep_photos(
    name: str, photos: Iterable[tuple[K, Callable[[], bytes]]], total: int, store: ImageStore
) -> tuple[dict[K, Json], dict[K, str]]:
    """By key: what a case says of each usable image, and why each other one cannot be used."""

    def keep(photo: tuple[K, Callable[[], bytes]]) -> tuple[K, Json | str, bool]:
        key, read = photo
        try:
            loaded = load_image(read())
        except ValueError as error:
            return key, str(error), False
        facts = {"image": store.keep(loaded.data, loaded.extension), "size": list(loaded.size)}
        return key, facts | ({"image_changes": loaded.changes} if loaded.changes else {}), loaded.has_location

    kept: dict[K, Json] = {}
    refused: dict[K, str] = {}
    located = 0
    with quietly():
        for key, result, has_location in progress(on_all_cores(keep, photos), name, total):
            located += has_location
            if isinstance(result, str):
                refused[key] = result
            else:
                kept[key] = result
    changes = Counter(change for facts in kept.values() for change in facts.get("image_changes", ()))
    for change, count in changes.items():
        log.warning("%s: %s: %s", name, counted(count, "image"), change)
    if located:
        log.warning(
            "%s: %s: a GPS position is in the file, and goes wherever it does",
            name,
            counted(located, "image"),
        )
    return kept, refused
