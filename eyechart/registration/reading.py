"""Reading the files that people bring: within a stated size, and as text."""

from __future__ import annotations

import stat
from pathlib import Path

from eyechart.errors import InputError


def read_bytes(path: Path, megabytes: int) -> bytes:
    """Raises ValueError with the reason, for the caller to say which file it was."""
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):  # a pipe or a device could be read for ever
            raise ValueError("it is a folder" if path.is_dir() else "not a regular file")
        if facts.st_size > megabytes << 20:
            raise ValueError(f"larger than the limit of {megabytes} MB")
        return path.read_bytes()
    except FileNotFoundError:
        raise ValueError("no such file") from None
    except OSError as error:
        raise ValueError(error.strerror) from None


def read_text(path: Path, megabytes: int) -> str:
    """UTF-8 only. In a short file no detector can tell one code page from another, and a wrong guess would
    change questions and answers without a word.
    """
    try:
        return read_bytes(path, megabytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} line {line}: the encoding is not UTF-8 (it may be Windows-1252 or UTF-16); "
            'save the file again as UTF-8, which Excel calls "CSV UTF-8"'
        ) from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
