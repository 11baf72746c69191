"""Where a registration's images go while it is being made."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from eyechart.evidence.encoding import sha256
from eyechart.evidence.layout import IMAGES
from eyechart.evidence.writing import write_image

T = TypeVar("T")


class ImageStore:
    """Names each image by its digest. Without a folder it keeps nothing, for a registration only compared."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        if folder:
            (folder / IMAGES).mkdir(parents=True)

    def keep(self, data: bytes, extension: str) -> str:
        if self._folder:
            return write_image(self._folder, data, extension)
        return f"{sha256(data)}.{extension}"


def progress(items: Iterable[T], name: str, total: int | None) -> Iterable[T]:
    return tqdm(items, name, total, leave=False, unit="image", disable=None, delay=1)
