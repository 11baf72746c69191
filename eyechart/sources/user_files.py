"""Reading the files that people bring: finding them, within a stated size, and as text.

Everything here raises ValueError with the reason, for the caller to say which file it was.
"""

from __future__ import annotations

import os
import re
import stat
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

import webencodings  # type: ignore[import-untyped]

MOST_UNPACKED_MEGABYTES = 1024
_ELSEWHERE = re.compile(r"(?i)/|[a-z]:/|(?:https?|s3|gs)://")
_SAVE_AS_UTF8 = 'save the file again as UTF-8, which Excel calls "CSV UTF-8"'


class Finder:
    """Follows a typed path as Windows and macOS do: either slash, any case, however accents are composed."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, typed: str) -> Path:
        """Raises ValueError if it could not be a path here. The file need not exist."""
        if re.match(r"(?i)(?:https?|s3|gs)://|data:", typed):
            raise ValueError("an address is not fetched; save the file, and give its path")
        if len(typed) > 1000 or "\0" in typed:
            raise ValueError("not a path")
        path = Path(os.path.expanduser(plain_path(typed)))
        if re.match(r"[A-Za-z]:/", path.as_posix()) and not path.is_absolute():
            raise ValueError("a path on another computer; make it relative to the file that names it")
        return self._on_disk(self.base / path)

    def find_moved(self, typed: str) -> Path:
        """Of an absolute path or an address, the longest end that is a file under the base."""
        path = plain_path(typed)[:1000]
        steps = re.split(r"/+(?:\?d=)?", path) if _ELSEWHERE.match(path) else []  # ?d= is Label Studio's
        ends = (self._on_disk(self.base.joinpath(*steps[start:])) for start in range(1, len(steps)))
        return next(filter(os.path.isfile, ends), None) or self.find(typed)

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


def plain_path(typed: str) -> str:
    """With forward slashes, and no quotes or `file://`. As in promptfoo, `file://a.png` is relative."""
    path = typed.replace("\\", "/").strip('"')
    address = re.match(r"(?i)file://(?:localhost(?=/))?(?:/(?=[a-z]:/))?", path)
    return unquote(path[address.end() :]) if address else path


def is_absolute(typed: str) -> bool:
    """On any computer. An address, and a path from the home folder, count too."""
    path = plain_path(typed)
    return bool(_ELSEWHERE.match(path) or re.match(r"~\w*/", path))


def open_file(path: Path, megabytes: int | None = None) -> BinaryIO:
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):  # a pipe or a device could be read for ever
            raise ValueError("it is a folder" if path.is_dir() else "not a regular file")
        if megabytes and facts.st_size > megabytes << 20:
            raise ValueError(f"larger than the limit of {megabytes:,} MB")
        return path.open("rb")
    except (FileNotFoundError, UnicodeEncodeError):
        raise ValueError("no such file") from None
    except OSError as error:
        raise ValueError(error.strerror) from None


def read_bytes(path: Path, megabytes: int) -> bytes:
    with open_file(path, megabytes) as file:
        return file.read()


def check_archive(archive: zipfile.ZipFile) -> None:
    """`zipfile` reads no more of a member than its stated size, so those sizes can be trusted."""
    if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_MEGABYTES << 20:
        raise ValueError(f"unpacks to more than the limit of {MOST_UNPACKED_MEGABYTES:,} MB")


def as_utf8(data: bytes) -> str:
    """The text of UTF-8, or of the UTF-16 that a byte-order mark announces."""
    try:
        text: str = webencodings.decode(data, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: the encoding is not UTF-8; save the file again as UTF-8") from None
    if "\0" in text:
        raise ValueError("holds NUL characters, as UTF-16 does; save the file again as UTF-8")
    return text


def text_lines(path: Path, encoding: str | None, longest: int) -> Iterator[str]:
    """Each line with its ending. A byte-order mark decides the encoding, else `encoding`, else it is UTF-8.

    In a short file no detector can tell one code page from another, and a wrong guess would change questions
    and answers without a word.
    """
    stated = webencodings.lookup(encoding or "utf-8")
    if stated is None or stated.name in ("replacement", "x-user-defined"):
        raise ValueError(f"unknown encoding '{encoding}'; use a name such as windows-1252 or shift_jis")
    with open_file(path) as start:
        used = webencodings.decode(start.read(3), stated)[1]
    try:
        with path.open(encoding=used.codec_info.name, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if "\0" in line:
                    mend = f"if it is UTF-16, give --encoding utf-16le, or {_SAVE_AS_UTF8}"
                    raise ValueError(f"line {number} holds NUL characters, so it is not plain text; {mend}")
                if len(line) > longest:
                    raise ValueError(f"line {number} is past the limit of {longest:,} characters")
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        with path.open(encoding=used.codec_info.name, errors="replace") as file:
            number = next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)
        mend = f"give its code page, as in --encoding windows-1252, or {_SAVE_AS_UTF8}"
        raise ValueError(f"line {number}: the encoding is not {used.name.upper()}; {mend}") from None
