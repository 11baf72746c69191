"""The pins file: what each published study must hash to, held outside the evidence."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.encoding import FLAG, INTEGER, OBJECT, TEXT, Shape, encode
from eyechart.evidence.files import UnreadableError, parse
from eyechart.evidence.layout import FORMAT, INPUTS, MANIFEST
from eyechart.evidence.writing import write_atomically
from eyechart.protocols.base import Json

_NAME = re.compile(r"\w(?:[\w. +-]*\w)?")  # one part of a path, on any system
_PIN = re.compile(r"sha256:[0-9a-f]{64}|git-sha1:[0-9a-f]{40}")
_FILE = Shape({"format": INTEGER, "studies": OBJECT})
_ENTRY = Shape({"pins": OBJECT}, {"source": OBJECT, "on_request": FLAG, "tally": OBJECT})
_SOURCE = Shape({"dataset": TEXT, "revision": TEXT}, {"path": TEXT})
_TALLY = Shape({"correct": INTEGER, "planned": INTEGER}, {"outcomes_sha256": TEXT})


class Target(NamedTuple):
    """Where a study is, or will be once fetched, and what it must come to."""

    name: str
    folder: Path
    pins: tuple[tuple[str, str], ...] = ()
    source: Json | None = None
    on_request: bool = False
    tally: Json | None = None


class PinsFile:
    def __init__(self, path: Path) -> None:
        """A file that does not exist pins nothing."""
        self.path = path
        self.entries: dict[str, Json] = {}
        if path.exists():
            try:
                self.entries = parse(str(path), path.read_bytes().removeprefix(b"\xef\xbb\xbf"), _FILE)[
                    "studies"
                ]
            except UnreadableError as error:
                raise InputError(f"not a pins file: {error}") from None
        for name, entry in self.entries.items():
            self._check(name, entry)

    def folder(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(f"'{name}' cannot name a study: use letters, digits, '.', '_' and '-'")
        return self.path.parent / "evidence" / name

    def targets(self) -> list[Target]:
        return [
            Target(
                name,
                self.folder(name),
                tuple(entry["pins"].items()),
                entry.get("source"),
                entry.get("on_request", False),
                entry.get("tally"),
            )
            for name, entry in self.entries.items()
        ]

    def put(self, name: str, entry: Json) -> None:
        self._check(name, entry)
        self.entries[name] = entry
        write_atomically(self.path, [encode({"format": FORMAT, "studies": self.entries}, indented=True)])

    def _check(self, name: str, entry: Json) -> None:
        self.folder(name)
        try:
            pins = _ENTRY.check(entry)["pins"]
            if not pins.keys() & {MANIFEST, INPUTS}:
                raise ValueError(f"pins neither {MANIFEST} nor {INPUTS}")
            for file, pin in pins.items():
                if not _PIN.fullmatch(str(pin)):
                    raise ValueError(f"the pin of {file} is not sha256:HEX or git-sha1:HEX")
            for key, shape in (("source", _SOURCE), ("tally", _TALLY)):
                if key in entry:
                    shape.check(entry[key])
        except ValueError as error:
            raise InputError(f"{self.path}: study {name}: {error}") from None
