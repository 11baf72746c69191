"""Finds where a study is and what it must hash to, from the pins file or a published study's address."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Json, decode, get, require, sha256
from eyechart.errors import InputError
from eyechart.store.journal import JOURNAL
from eyechart.store.writing import encode, file_pin, write_atomically
from eyechart.text import unknown

SCHEME = "hf://"
FORMAT = 1  # of the pins file, which has not changed with that of studies

# These are compiled on use, since every `score` imports this module.
_NAME = r"\w(?:[\w. +-]*\w)?"  # one part of a path, on any system
_PIN = r"sha256:[0-9a-f]{64}|git-sha1:[0-9a-f]{40}"
_DATASET = r"(?a)\w[\w.-]{0,95}/\w[\w.-]{0,95}"
_COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"
_ADDRESS = r"hf://datasets/([^@]+)@([^/]+)(?:/(.*))?"


class Address(NamedTuple):
    """The place where a study is published, which is one folder of one commit of a dataset."""

    dataset: str
    revision: str
    path: str

    @property
    def url(self) -> str:
        return f"{SCHEME}datasets/{self.dataset}@{self.revision}/{self.path}".rstrip("/")

    @property
    def key(self) -> str:
        """Returns a short name for the address that any file system accepts."""
        return sha256(self.url.encode())[:16]

    def path_of(self, name: str) -> str:
        """Returns the path in the dataset of one of the study's files."""
        return f"{self.path}/{name}" if self.path else name


class Location(NamedTuple):
    """The folder that holds a study, or will once it is fetched, with its pins and expected tally."""

    name: str
    folder: Path
    pins: tuple[tuple[str, str], ...] = ()
    source: Json | None = None
    on_request: bool = False
    tally: Json | None = None


class PinsFile:
    def __init__(self, path: Path | None = None, *, create: bool = False) -> None:
        """Reads `path`, or else any pins file in the working folder. With `create`, it need not exist."""
        self.path = path or Path(MANIFEST)
        self.entries: dict[str, Json] = {}
        if path and not create and not path.exists():
            raise InputError(f"{path}: no such pins file")
        data = self.path.read_bytes().removeprefix(b"\xef\xbb\xbf") if self.path.exists() else None
        # The working folder may hold a manifest.json of another kind, such as a study's own.
        if data is not None and (path or create or b'"studies"' in data):
            try:
                self.entries = get(stored := decode(data), "studies", dict)
                require(get(stored, "format", int) == FORMAT, "its format is not known; upgrade eyechart")
            except ValueError as error:
                raise InputError(f"not a pins file: {self.path}: {error}") from None
        for name, entry in self.entries.items():
            self._check(name, entry)

    def folder(self, name: str) -> Path:
        if not re.fullmatch(_NAME, name):
            raise InputError(f"'{name}' cannot name a study: use letters, digits, '.', '_' and '-'")
        return self.path.parent / "evidence" / name

    def locations(self) -> list[Location]:
        return [
            Location(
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

    def locate(self, study: str, study_id: str | None = None) -> Location:
        """Finds a study by its folder, pinned name, address or id. A `study_id` becomes a further pin."""
        pinned, folder = self.locations(), Path(study)
        by_name = [location for location in pinned if location.name == study]
        if study.startswith(SCHEME):
            location = address_location(study)
        # A folder of that name wins, or a new run could be shown the tally of its pinned namesake.
        elif (folder / INPUTS).exists() or (folder.is_dir() and not by_name):
            here = [location for location in pinned if location.folder.resolve() == folder.resolve()]
            location = here[0] if here else self._pinned_original(study) or Location(study, folder)
        elif by_name:
            location = by_name[0]
        elif re.fullmatch(r"(?i)(sha256:)?[0-9a-f]{12,64}", study):
            location = self._by_id(study.lower().removeprefix("sha256:"))
        else:
            raise InputError(f"no such folder, and {unknown('pinned study', study, self.entries)}")
        if study_id is None:
            return location
        pin = "sha256:" + study_id.strip().lower().removeprefix("sha256:")
        if not re.fullmatch(_PIN, pin):
            raise InputError("a study id is 64 hex digits")
        return location._replace(pins=(*location.pins, (MANIFEST, pin)))

    def _by_id(self, digits: str) -> Location:
        """Finds the one study whose id starts with `digits`: pinned, in a folder here, or under runs/."""
        wanted = f"sha256:{digits}"
        by_pin = {dict(location.pins).get(MANIFEST, ""): location for location in self.locations()}
        for manifest in sorted([*Path().glob(f"*/{MANIFEST}"), *Path().glob(f"runs/*/{MANIFEST}")]):
            # Twelve digits find a study, and only a whole id is too long to forge.
            pins = ((MANIFEST, wanted),) if len(digits) == 64 else ()
            if manifest.is_file():
                by_pin.setdefault(
                    file_pin(manifest), Location(str(manifest.parent), manifest.parent, pins=pins)
                )
        matches = [location for pin, location in by_pin.items() if pin.startswith(wanted)]
        if len(matches) != 1:
            cause = "several studies have" if matches else "no study that is pinned, here or under runs/ has"
            raise InputError(f"{cause} an id that starts with {digits}; name its folder")
        return matches[0]

    def _pinned_original(self, study: str) -> Location | None:
        """Returns the pins of a folder that was pinned, although the pinned copy lies elsewhere.

        A registration that has been published keeps its source too, so that a run on the folder records it.
        """
        folder = Path(study)
        sealed = (folder / MANIFEST).is_file()
        root = MANIFEST if sealed else INPUTS
        begun = not sealed and any((folder / name).exists() for name in (CALLS, JOURNAL))
        if begun or not (self.entries and (folder / root).is_file()):
            return None
        folder_pin = file_pin(folder / root)
        pinned = (location for location in self.locations() if (MANIFEST in dict(location.pins)) == sealed)
        for location in sorted(pinned, key=lambda location: not location.source):
            if dict(location.pins)[root] == folder_pin:
                return location._replace(
                    name=study, folder=folder, source=None if sealed else location.source
                )
        return None

    def _check(self, name: str, entry: Json) -> None:
        self.folder(name)
        try:
            pins = get(entry, "pins", dict)
            require(pins.keys() & {MANIFEST, INPUTS}, f"pins neither {MANIFEST} nor {INPUTS}")
            for file, pin in pins.items():
                require(re.fullmatch(_PIN, str(pin)), f"the pin of {file} is not sha256:HEX or git-sha1:HEX")
            get(entry, "on_request", bool, False)
            for key, fields, kind in (
                ("source", ("dataset", "revision"), str),
                ("tally", ("correct", "planned"), int),
            ):
                for field in fields if key in entry else ():
                    get(entry[key], field, kind)
        except ValueError as error:
            raise InputError(f"{self.path}: study {name}: {error}") from None


def check_dataset(dataset: str) -> None:
    if not re.fullmatch(_DATASET, dataset):
        raise InputError(f"'{dataset}' is not the name of a dataset, which is written org/name")


def address_of(entry: Json) -> Address:
    """Returns the address in the `source` of a pins file, or in a study's `preregistration`."""
    dataset, revision, path = (str(entry.get(key, "")) for key in Address._fields)
    check_dataset(dataset)
    revision, path = revision.lower(), path.strip("/")
    if not re.fullmatch(_COMMIT, revision):
        raise InputError(
            f"'{revision}' is not a full commit id of {dataset}: "
            "a branch or tag can move, so give all 40 hex digits"
        )
    if path and (not path.isprintable() or {"", ".", ".."} & set(path.split("/"))):
        raise InputError(f"'{path}' is not a folder of {dataset}")
    return Address(dataset, revision, path)


def address_location(address: str) -> Location:
    """Locates the study at `hf://datasets/org/name@COMMIT/folder`, which is kept in the user's cache."""
    parts = re.fullmatch(_ADDRESS, address)
    if not parts:
        raise InputError(f"'{address}' is not an address of the form hf://datasets/org/name@COMMIT/folder")
    source = address_of({"dataset": parts[1], "revision": parts[2], "path": parts[3] or ""})
    folder = user_cache() / "eyechart" / f"{source.dataset.replace('/', '--')}-{source.key}"
    return Location(source.url, folder, source=source._asdict())


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
