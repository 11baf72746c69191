"""Writing a study into the pins file. A name never passes from one study to another."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Files, Json, Pins
from eyechart.core.score import require_tally, tally_of
from eyechart.core.verify import UNPINNED, Study
from eyechart.errors import EvidenceError, InputError
from eyechart.hub.pins import SCHEME, Address, Location, PinsFile
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import has_files
from eyechart.summary.score import Score
from eyechart.summary.scorers import Code


class Pinnable(NamedTuple):
    """A sealed study with its score, or a registration alone."""

    study: Study
    score: Score | None
    pins: dict[str, str]

    @property
    def folder(self) -> Path:
        return self.study.registration.folder

    @property
    def documents(self) -> list[str]:
        """Its own files, less the images."""
        return [INPUTS, CALLS, MANIFEST] if self.score else [INPUTS]


class Pinned(NamedTuple):
    name: str
    pins_file: Path
    item: Pinnable
    address: Address | None = None  # where it has just been published
    public: bool = False

    def __repr__(self) -> str:
        return (
            f"Pinned({self.name!r} in {self.pins_file}{f', at {self.address.url}' if self.address else ''})"
        )


def name_of(location: Location) -> str:
    """The name that a study is pinned under unless another is given."""
    if location.source and location.name.startswith(SCHEME):
        return Path(location.source["path"] or location.source["dataset"]).name
    return location.folder.resolve().name


def pinnable(study: Study, location: Location, code: Code = ()) -> Pinnable:
    """`study` has been verified against the pins of its location, if it has any."""
    if study.contents.stage == "journal":
        raise InputError(
            f"{location.name} is a journal, and has no id: finish it with run --resume or run --seal"
        )
    pins = {name: study.digests[name] for name in study.contents.roots}
    if study.contents.stage == "registration":
        return Pinnable(study, None, pins)
    # It is about to be pinned, so its card has no note to the contrary.
    study = study._replace(pinned=True, caveats=[caveat for caveat in study.caveats if caveat != UNPINNED])
    score = Score(study, location.name, code)
    require_tally(score.everything.scored, location.tally or {}, location.name)
    return Pinnable(study, score, pins)


def pin(item: Pinnable, pins: PinsFile, name: str, source: Json | None = None) -> Pinned:
    """With no source the study ships beside the pins file, so it is copied there."""
    require_free(item, pins, name)
    _move_registration(item, pins, name)
    if not source and not has_files(pins.folder(name)):
        _copy(item, pins.folder(name))
    pinned = write_entry(item, pins, name, {"source": source} if source else {})
    ignore = pins.folder(name) / ".gitignore"
    if "source" not in pins.entries[name] and ignore.is_file() and ignore.read_bytes() == b"*\n":
        ignore.unlink()  # left by a fetch of its registration, and it would keep the study from shipping
    return pinned


def require_free(item: Pinnable, pins: PinsFile, name: str) -> None:
    """Refuse a name whose entry or folder is another study's."""
    folder = pins.folder(name)
    if _is_its_registration(item, pins, name):
        kept = _registration_name(name)
        if kept not in pins.entries and not pins.folder(kept).exists():
            return
    if name in pins.entries and not _is_entry_of(item, pins.entries[name]):
        raise InputError(f"{pins.path} pins another study as {name}: choose a name with --name")
    if any(other != name and other.casefold() == name.casefold() for other in pins.entries):
        raise InputError(f"{name} would share a folder with a pinned study on macOS and Windows: use --name")
    if has_files(folder) and not _holds(item, folder):
        raise InputError(f"{folder} holds something else, or a damaged copy: move it, or use --name")


def write_entry(item: Pinnable, pins: PinsFile, name: str, changes: Json) -> Pinned:
    """What the study's entry already says, such as its source, is kept."""
    _move_registration(item, pins, name)
    entry = {**changes, **pins.entries.get(name, {}), **changes}
    entry["pins"] = {**item.pins, **entry.get("pins", {})}
    if item.score:
        entry["tally"] = tally_of(item.score.scored)
    pins.put(name, entry)
    return Pinned(name, pins.path, item)


def _registration_name(name: str) -> str:
    return f"{name}-registration"


def _is_its_registration(item: Pinnable, pins: PinsFile, name: str) -> bool:
    pinned = pins.entries.get(name, {}).get("pins")
    folder = pins.folder(name)
    another_run = any((folder / file).exists() for file in (MANIFEST, JOURNAL)) and not _holds(item, folder)
    return item.score is not None and pinned == {INPUTS: item.study.registration.pin} and not another_run


def _move_registration(item: Pinnable, pins: PinsFile, name: str) -> None:
    """A run may take its registration's name. The registration stays pinned, under another."""
    if not _is_its_registration(item, pins, name):
        return
    kept, folder = _registration_name(name), pins.folder(name)
    if (folder / MANIFEST).exists():  # it was run in place
        if "source" not in pins.entries[name]:
            registration = Pinnable(item.study, None, pins.entries[name]["pins"])
            _copy(registration, pins.folder(kept))
    elif folder.exists():
        folder.rename(pins.folder(kept))
    pins.put(kept, pins.entries.pop(name))


def _is_entry_of(item: Pinnable, entry: Json) -> bool:
    return (MANIFEST in entry["pins"]) == bool(item.score) and _matches(item.folder, entry["pins"].items())


def _matches(folder: Path, pins: Pins) -> bool:
    try:
        Files(folder, pins).require_sound()
    except EvidenceError:
        return False
    return True


def _holds(item: Pinnable, folder: Path) -> bool:
    stage = item.study.contents.stage
    try:
        return (
            folder.samefile(item.folder) or verify_folder(folder, item.pins.items()).contents.stage == stage
        )
    except (EvidenceError, InputError):
        return False


def _copy(item: Pinnable, folder: Path) -> None:
    """The study's own files and no others. The copy appears whole, and verified, or not at all."""
    registration = item.study.registration
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
        copy = Path(scratch, "study")
        for name in [*item.documents, *map(registration.image_file, item.study.images())]:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(item.folder / name, copy / name)
        verify_folder(copy, item.pins.items())
        if folder.exists():
            folder.rmdir()
        copy.rename(folder)
