"""One process to a folder. The lock is the operating system's, so it ends with the process that holds it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eyechart.errors import InputError

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    path = folder / LOCK
    with path.open("ab") as file:
        try:
            _acquire(file.fileno())
            # Its last holder may have removed the file since, and a lock on that keeps nobody out.
            held = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError, PermissionError):
            held = False
        if not held:
            raise InputError(f"another process is recording into {folder}")
        try:
            yield
        finally:
            if sys.platform == "win32":
                file.close()  # an open file cannot be removed there
            with suppress(OSError):
                path.unlink()


def _acquire(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
