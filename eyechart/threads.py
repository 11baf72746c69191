"""Spreading image work over the cores, within a bound on memory.

Threads rather than processes: most of the time goes to zlib and Pillow, which release the GIL, and threads
ask nothing of a user's probe or script (no pickling, no `__main__` guard).
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 16  # each may hold a decoded photograph
_PIXELS_AT_ONCE = 50_000_000  # four phone photographs
_room = threading.Condition()
_decoded: list[int] = []  # the pixels of each image that is being worked on


def on_all_cores(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Results in order. Unlike `Executor.map`, it takes on only a few items at a time."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        for task in pending:
            yield task.result()


def in_bounded_memory(size: tuple[int, int], work: Callable[[], T]) -> T:
    """Waits while other threads hold too many decoded pixels, so that memory does not grow with the cores."""
    pixels = size[0] * size[1]
    with _room:
        _room.wait_for(lambda: not _decoded or sum(_decoded) + pixels <= _PIXELS_AT_ONCE)
        _decoded.append(pixels)
    try:
        # glibc keeps what a thread frees for that thread, and hands it on only when the thread ends.
        with ThreadPoolExecutor(1) as own_thread:
            return own_thread.submit(work).result()
    finally:
        with _room:
            _decoded.remove(pixels)
            _room.notify_all()
