"""Layer 1: a study's files, hashed whole in the pass that reads them.

Bytes are hashed and parsed from one read, so a file swapped between the two cannot pass. Faults are gathered
in `problems`; nothing read here may be reported until `require_sound` has returned.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from eyechart.errors import EvidenceError
from eyechart.evidence.encoding import Shape, decode
from eyechart.evidence.layout import FORMAT, MAX_FILE_BYTES, MAX_LINE_BYTES
from eyechart.protocols.base import Json

Pins = Iterable[tuple[str, str]]  # a file's name in the study, and `sha256:…` or `git-sha1:…`


class UnreadableError(Exception):
    """A file that cannot be used at all. The message names it."""


class Files:
    def __init__(self, folder: Path, pins: Pins = ()) -> None:
        self.folder = folder
        self.problems: list[str] = []
        self.digests: dict[str, str] = {}  # `sha256:…` of each file that was read to its end
        self._root = os.path.join(os.path.realpath(folder), "")
        self._parents: set[str] = set()
        self._expected: dict[str, list[tuple[str, str]]] = {}
        self._changed: list[str] = []
        for name, pin in pins:
            self.expect(name, pin, "the pin")

    def expect(self, name: str, pin: str, authority: str) -> None:
        self._expected.setdefault(name, []).append((pin, authority))

    def has(self, name: str) -> bool:
        """True for an expected file too, so that deleting one cannot pass as a study at an earlier stage."""
        return name in self._expected or os.path.lexists(self._root + name)

    def open(self, name: str) -> BinaryIO:
        """A regular file inside the study. A link or `..` could otherwise read, or publish, any file."""
        path = self._root + name
        parent = os.path.dirname(path)
        try:
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode) or parent not in self._parents:
                if not os.path.realpath(path).startswith(self._root):
                    raise UnreadableError(f"{name}: the path or link leaves the study")
                if stat.S_ISLNK(mode):
                    mode = os.stat(path).st_mode
                else:
                    self._parents.add(parent)
            if not stat.S_ISREG(mode):
                raise UnreadableError(f"{name}: not a regular file")
            return open(path, "rb")
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UnreadableError(f"{name}: missing") from None
        except OSError as error:
            raise UnreadableError(f"{name}: {error.strerror}") from None

    def whole(self, name: str) -> bytes:
        """A file's bytes, for a caller that checks them itself."""
        with self.open(name) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise UnreadableError(f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MB")
            return file.read()

    def document(self, name: str, shape: Shape) -> Json:
        data = self.whole(name)
        hashes = self._hashes(name, len(data))
        for running in hashes.values():
            running.update(data)
        self._compare(name, hashes)
        return parse(name, data, shape)

    def lines(self, name: str) -> Iterator[bytes]:
        """Lines split on LF alone: U+2028 and its kin are ordinary characters of a reply."""
        with self.open(name) as file:
            hashes = self._hashes(name, os.fstat(file.fileno()).st_size)
            updates = [running.update for running in hashes.values()]
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise UnreadableError(f"{name}: a line is past the limit of {MAX_LINE_BYTES >> 20} MB")
                for update in updates:
                    update(line)
                yield line
        self._compare(name, hashes)

    def require_sound(self) -> None:
        for name in self._expected.keys() - self.digests.keys():
            try:
                for _ in self.lines(name):
                    pass
            except UnreadableError as error:
                self.problems.append(str(error))
        problems = list(dict.fromkeys(sorted(self._changed) + self.problems))
        if problems:
            raise EvidenceError(f"{self.folder}: the evidence does not hold, so nothing is scored", problems)

    def _hashes(self, name: str, size: int) -> dict[str, hashlib._Hash]:
        by_git = any(pin.startswith("git-sha1:") for pin, _ in self._expected.get(name, ()))
        return {kind: _new_hash(kind, size) for kind in ["sha256", *["git-sha1"] * by_git]}

    def _compare(self, name: str, hashes: dict[str, hashlib._Hash]) -> None:
        found = {kind: f"{kind}:{running.hexdigest()}" for kind, running in hashes.items()}
        self.digests[name] = found["sha256"]
        for pin, authority in self._expected.get(name, ()):
            actual = found.get(pin.partition(":")[0], found["sha256"])
            if actual != pin:
                self._changed.append(f"{name}: changed: {authority} says {pin}, the file hashes to {actual}")


def has_files(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def _new_hash(kind: str, size: int) -> hashlib._Hash:
    return hashlib.sha1(b"blob %d\0" % size) if kind == "git-sha1" else hashlib.sha256()


def file_pin(path: Path, kind: str = "sha256") -> str:
    running = _new_hash(kind, path.stat().st_size)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            running.update(chunk)
    return f"{kind}:{running.hexdigest()}"


def parse(where: str, data: bytes, shape: Shape) -> Json:
    """One JSON object of a format that this release knows."""
    try:
        value = decode(data)
        if isinstance(value, dict) and value.get("format", FORMAT) != FORMAT:
            raise ValueError(f"format {value['format']!r} is not known to this release; upgrade eyechart")
        return shape.check(value)
    except ValueError as error:
        raise UnreadableError(f"{where}: {error}") from None
