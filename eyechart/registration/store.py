"""Where a registration's images go while it is being made."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from eyechart.evidence.encoding import sha256
from eyechart.evidence.layout import IMAGES
from eyechart.evidence.writing import write_image

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 16  # each may hold a decoded photograph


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


def on_all_cores(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Unlike `Executor.map`, it takes on only a few items at a time."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        for task in pending:
            yield task.result()


def progress(items: Iterable[T], name: str, total: int | None) -> Iterable[T]:
    return tqdm(items, name, total, leave=False, unit="image", disable=None, delay=1)
