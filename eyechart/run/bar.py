"""Shows the progress bar of a run."""

from __future__ import annotations

import logging
import sys
import threading
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from eyechart.text import printable

log = logging.getLogger(__name__)
_LOCK = threading.RLock()


class Bar(tqdm):  # type: ignore[type-arg]
    """Ignores a closed standard error: a pipe whose reader has gone must not cost a reply."""

    monitor_interval = 0

    def __init__(self, total: int, done: int) -> None:
        interval = 0.2 if sys.stderr.isatty() else 10
        super().__init__(
            total=total, initial=done, unit="call", miniters=1, mininterval=interval, dynamic_ncols=True
        )

    def show(self, done: int, errors: int) -> None:
        with _LOCK:
            if errors:
                self.set_postfix(errors=errors, refresh=False)
            self.update(max(0, done - self.n))

    def warn(self, line: str) -> None:
        with self.external_write_mode(file=sys.stderr):
            log.warning("%s", printable(line))

    def display(self, *args: Any, **options: Any) -> None:
        with suppress(OSError):
            super().display(*args, **options)

    def clear(self, nolock: bool = False) -> None:
        with suppress(OSError), _LOCK:
            super().clear(nolock=True)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


Bar.set_lock(_LOCK)  # its own lock is between processes, and is left behind by a kill
