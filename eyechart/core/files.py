"""A study's files as strict JSON. Each is hashed and parsed from one read, so it cannot be swapped."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

Json = dict[str, Any]
Pins = Iterable[tuple[str, str]]  # a file's name in the study, and `sha256:…` or `git-sha1:…`

INPUTS, IMAGES, CALLS, MANIFEST = "inputs/inputs.json", "inputs/images", "calls.json", "manifest.json"
MAX_LINE_BYTES = 64 << 20
MAX_FILE_BYTES = 256 << 20  # of a file that is read whole: a manifest or an image
MAX_PROBLEMS = 100  # that a refusal lists; the others are counted
END = b"]}\n"


class EyechartError(Exception):
    """One line that says what is wrong, and a line for each problem when there are several."""

    status = 2

    def __init__(self, message: str, problems: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.message, self.problems = message, list(problems)

    def __str__(self) -> str:
        return "\n  ".join([self.message, *self.problems])


class EvidenceError(EyechartError):
    """The evidence, or a pinned tally, does not hold."""

    status = 1


def require(holds: object, problem: str) -> None:
    """In `core`, a ValueError always means that something in the evidence cannot be used."""
    if not holds:
        raise ValueError(problem)


def get(entry: object, key: str, types: Any, default: Any = ...) -> Any:
    """Returns the value under `key`, of one of the `types`. With a `default`, it may be absent or null."""
    if not isinstance(entry, dict):
        raise ValueError(f"what should hold '{key}' is not a JSON object")
    value = entry.get(key)
    if value is None and default is not ...:
        return default
    if not isinstance(value, types):
        raise ValueError(f"'{key}' has the wrong type" if key in entry else f"lacks '{key}'")
    return value


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    """Hashes its JSON, with sorted keys, no spaces and UTF-8. A lone surrogate is written as its escape."""
    return sha256(_CANONICAL.encode(value).encode("utf-8", "backslashreplace"))


def decode(data: bytes) -> Any:
    try:
        return _STRICT.decode(data.decode("utf-8"))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at character {error.pos}") from None


def _object(pairs: list[tuple[str, Any]]) -> Json:
    # Stops a file that shows each reader another value: parsers disagree on which of two equal keys counts.
    if len(parsed := dict(pairs)) < len(pairs):
        raise ValueError(f"duplicate key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
    return parsed


def _finite(text: str) -> float:
    require(abs(float(text)) < float("inf"), f"{text[:20]} is not a finite number")
    return float(text)


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)
_STRICT = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite)


class Files:
    """A study's folder, and the problems found in it. Trust nothing until `require_sound` returns."""

    def __init__(self, folder: Path, pins: Pins = ()) -> None:
        self.folder = folder
        self.digests: dict[str, str] = {}  # `sha256:…` of each file that was read to its end
        self.expected = [(name, pin, "the pin") for name, pin in pins]  # each with where it is stated
        self.problems: list[str] = []
        self._computed: set[tuple[str, str]] = set()
        self._unlisted = 0

    def refuse(self, problem: str, times: int = 1) -> None:
        """`times` is the number of like problems that this one stands for."""
        if listed := len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem[:600])
        self._unlisted += times - listed

    def open(self, name: str) -> BinaryIO:
        path = str(self.folder)
        try:
            for part in name.split("/"):
                path = f"{path}/{part}"
                mode = os.lstat(path).st_mode
                # Stops a study that would have any other file on the reader's machine read, or published.
                require(part != ".." and not stat.S_ISLNK(mode), "the path or link leaves the study")
            require(stat.S_ISREG(mode), "not a regular file")
            return open(path, "rb")
        except (FileNotFoundError, NotADirectoryError):
            raise ValueError(f"{name}: missing") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"{name}: {getattr(error, 'strerror', error)}") from None

    def whole(self, name: str) -> bytes:
        """Returns a file's bytes, which the caller must hash."""
        with self.open(name) as file:
            small = os.fstat(file.fileno()).st_size <= MAX_FILE_BYTES
            require(small, f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MB")
            return file.read()

    def lines(self, name: str) -> Iterator[bytes]:
        """Splits on LF alone, since a reply may hold U+2028 and the other line separators of Unicode."""
        with self.open(name) as file:
            hashes = {"sha256": hashlib.sha256()}
            if any(pin.startswith("git-sha1:") for _, pin, _ in self.expected):
                hashes["git-sha1"] = hashlib.sha1(b"blob %d\0" % os.fstat(file.fileno()).st_size)
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise ValueError(f"{name}: a line is past the limit of {MAX_LINE_BYTES >> 20} MB")
                for running in hashes.values():
                    running.update(line)
                yield line
        self.digests[name] = f"sha256:{hashes['sha256'].hexdigest()}"
        self._computed.update((name, f"{kind}:{running.hexdigest()}") for kind, running in hashes.items())

    def document(self, name: str) -> Any:
        data = bytearray()
        for line in self.lines(name):
            data += line
            require(
                len(data) <= MAX_FILE_BYTES, f"{name}: larger than the limit of {MAX_FILE_BYTES >> 20} MB"
            )
        try:
            return decode(bytes(data))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def listing(self, name: str, key: str) -> Iterator[Any]:
        """Yields the header, and then each record, of a JSON document with a record a line under `key`.

        Stops records that a whole-file parser sees and this one does not, by allowing no other layout.
        """
        lines, number, more = self.lines(name), 1, None
        first = next(lines, b"")
        cause = "its line ends were changed to CRLF" if first.endswith(b"\r\n") else "cut off or reformatted"
        require(first.endswith(b',"%s":[\n' % key.encode()), f"{name}: {cause}: line 1 does not open '{key}'")
        try:
            yield decode(first + END)
            for line in lines:
                number += 1
                if line == END:
                    require(not more and not any(lines), "a stray comma before the end, or text after it")
                    return
                require(line.endswith(b"\n"), "cut off before its end")
                require(more is not False, "the line before lacks its comma")
                more = line.endswith(b",\n")
                yield decode(line[:-2] if more else line)
        except ValueError as error:
            raise ValueError(f"{name} line {number}: {error}") from None
        raise ValueError(f"{name}: cut off before its end")

    def require_sound(self) -> None:
        """Raises EvidenceError if any problem was found, or any file is not the expected one."""
        changed = []
        for name, pin, authority in self.expected:
            try:
                sum(1 for _ in (() if name in self.digests else self.lines(name)))
                # Stops any edit of a file whose digest is known from outside it.
                require((name, pin) in self._computed, f"{name}: changed: {authority} says {pin}")
            except ValueError as error:
                actual = f", the file hashes to {self.digests[name]}" if name in self.digests else ""
                changed.append(f"{error}{actual}")
        if problems := list(dict.fromkeys(changed + self.problems)):
            problems += [f"and {self._unlisted:,} more"] * bool(self._unlisted)
            raise EvidenceError(f"{self.folder}: the evidence does not hold, so nothing is scored", problems)
