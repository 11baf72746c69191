"""Reading the files that people bring: finding them, within a stated size, and as text."""

from __future__ import annotations

import os
import re
import stat
import unicodedata
from pathlib import Path


class Finder:
    """Follows a typed path as Windows and macOS do: either slash, any case, however accents are composed."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, typed: str) -> Path:
        """Raises ValueError if it could not be a path here. The file need not exist."""
        if re.match(r"(?i)(?:https?|s3|gs|file)://|data:", typed):
            raise ValueError("an address is not fetched; save the file, and give its path")
        if len(typed) > 1000 or "\0" in typed:
            raise ValueError("not a path")
        path = Path(os.path.expanduser(typed.replace("\\", "/").strip('"')))
        if re.match(r"[A-Za-z]:/", path.as_posix()) and not path.is_absolute():
            raise ValueError("a path on another computer; make it relative to the file that names it")
        return self._on_disk(self._base / path)

    def _on_disk(self, path: Path) -> Path:
        if os.path.exists(path) or path == path.parent:
            return path
        folder = self._on_disk(path.parent)
        alike = self._listing(folder).get(_folded(path.name), [])
        return folder / (alike[0] if len(alike) == 1 else path.name)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names: dict[str, list[str]] = {}
            for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
                # Names on disk are UTF-8 even where the locale is not.
                names.setdefault(_folded(os.fsencode(name).decode("utf-8", "replace")), []).append(name)
            self._listings[folder] = names
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def read_bytes(path: Path, megabytes: int) -> bytes:
    """Raises ValueError with the reason, for the caller to say which file it was."""
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):  # a pipe or a device could be read for ever
            raise ValueError("it is a folder" if path.is_dir() else "not a regular file")
        if facts.st_size > megabytes << 20:
            raise ValueError(f"larger than the limit of {megabytes} MB")
        return path.read_bytes()
    except (FileNotFoundError, UnicodeEncodeError):
        raise ValueError("no such file") from None
    except OSError as error:
        raise ValueError(error.strerror) from None


def as_utf8(data: bytes) -> str:
    """Raises ValueError for any other encoding.

    In a short file no detector can tell one code page from another, and a wrong guess would change questions
    and answers without a word.
    """
    mend = 'save the file again as UTF-8, which Excel calls "CSV UTF-8"'
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line}: the encoding is not UTF-8 (it may be Windows-1252 or UTF-16); {mend}"
        ) from None
    if "\0" in text:
        raise ValueError(f"holds NUL characters, as UTF-16 does; {mend}")
    return text
