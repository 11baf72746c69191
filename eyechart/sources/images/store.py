"""Keeps a registration's images under their digests, while it is made."""

from __future__ import annotations

import io
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import PIL.Image
from tqdm import tqdm

from eyechart.core.files import IMAGES, sha256
from eyechart.core.records import EMPTY, Image
from eyechart.sources.images.loading import Loaded, load_image, quiet_pillow
from eyechart.store.writing import write_image
from eyechart.text import counted
from eyechart.threads import on_all_cores

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class ImageStore:
    """Writes a registration's images to a folder. `held` gives, by name, the files not to write again."""

    def __init__(self, folder: Path, held: Mapping[str, Path] = EMPTY) -> None:
        self._folder = folder
        self._held = held
        self._brought_sizes: dict[tuple[str, str | None], tuple[int, int]] = {}
        self.paths: dict[tuple[str, str | None], str] = {}  # by an image's name and `file`, where it was read
        (folder / IMAGES).mkdir(parents=True)

    def keep(self, loaded: Loaded) -> Image:
        name = f"{sha256(loaded.data)}.{loaded.extension}" if self._held else None
        if name is None or name not in self._held:
            name = write_image(self._folder, loaded.data, loaded.extension)
        return Image(name, loaded.size, loaded.changes)

    def read(self, image: Image) -> bytes:
        return self._held.get(image.name, self._folder / IMAGES / image.name).read_bytes()

    def brought_size(self, image: Image) -> tuple[int, int]:
        """Returns an image's upright width and height before any shrinking."""
        assert image.size
        return self._brought_sizes.get((image.name, image.original), image.size)

    def keep_drawing(self, png: bytes) -> Image:
        """Stores a probe's PNG with any palette, which makes it small. Raises ValueError if unusable."""
        with PIL.Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            plain = not image.has_transparency_data and image.mode in ("RGB", "L", "P", "1")
            return self.keep(Loaded(png, "png", image.size, []) if plain else load_image(png))

    def keep_files(
        self,
        name: str,
        files: Iterable[tuple[K, Callable[[], bytes]]],
        total: int,
        *,
        max_side: int | None = None,
    ) -> tuple[dict[K, Image], dict[K, str]]:
        """Returns by key each usable image, and why each other is refused. Each change is logged once."""

        def keep(file: tuple[K, Callable[[], bytes]]) -> tuple[K, Image | str]:
            key, read = file
            try:
                loaded = load_image(data := read(), max_side)
            except ValueError as error:
                return key, str(error)
            image = self.keep(loaded)._replace(original=sha256(data) if loaded.changes else None)
            if loaded.brought_size:
                self._brought_sizes[image.name, image.original] = loaded.brought_size
            return key, image

        images: dict[K, Image] = {}
        refused: dict[K, str] = {}
        with quiet_pillow():
            for key, result in progress(on_all_cores(keep, files), name, total):
                if isinstance(result, str):
                    refused[key] = result
                else:
                    images[key] = result
        notes = Counter(change.partition(": ")[0] for image in images.values() for change in image.changes)
        for note, count in notes.items():
            log.warning("%s: %s: %s", name, counted(count, "image"), note)
        return images, refused


def progress(items: Iterable[T], name: str, total: int | None) -> Iterable[T]:
    return tqdm(items, name, total, leave=False, unit="image", disable=None, delay=1)
