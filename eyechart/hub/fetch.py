"""Fetching a published study. It is gathered beside its place, and moved there only when all of it holds.

Only the study's fixed file names, its registered images and the archives are ever written. The archives let
any number of images take a few requests. They are uncompressed ZIP files, and no part of the study's id.
"""

from __future__ import annotations

import logging
import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from eyechart.core.files import CALLS, IMAGES, INPUTS, MANIFEST, MAX_FILE_BYTES, Files, sha256
from eyechart.core.records import Registration
from eyechart.core.verify import Study, preregistration_claim
from eyechart.errors import EvidenceError, InputError
from eyechart.hub.client import Hub, Remote, download, list_files
from eyechart.hub.pins import Address, Location, address_of
from eyechart.store.layouts import read_contents, verify_folder

ARCHIVES = "archives"
ARCHIVE_NAME = re.compile(rf"{ARCHIVES}/images-[0-9]{{2}}\.zip")
ARCHIVE_BYTES = 64 << 20  # until there are MOST_ARCHIVES; then they grow
MOST_ARCHIVES = 16  # at two requests each, with the redirect, a fetch stays under 50

_log = logging.getLogger(__name__)


def check_preregistration(study: Study) -> Study:
    """Hold the author's claim against the Hub. Raises EvidenceError unless the registration is there."""
    claim = study.contents.preregistration
    if claim is None:
        raise EvidenceError(f"{study.registration.name} claims no preregistration, so none can be checked")
    try:
        source, hub = address_of(claim), Hub()
        listed = list_files(hub, source)
    except InputError as error:
        raise EvidenceError(f"the claimed preregistration cannot be found: {error.message}") from None
    size = (study.registration.folder / INPUTS).stat().st_size
    if INPUTS not in listed or listed[INPUTS].size != size:
        raise EvidenceError(
            f"the claimed preregistration does not hold: {source.url} lacks this registration"
        )
    with tempfile.TemporaryDirectory() as scratch:
        download(hub, source, {INPUTS: Remote(size, study.registration.pin)}, Path(scratch))
    checked = f"the registration is on the Hub at {source.url}; that the run came later is its author's claim"
    caveats = [checked if caveat == preregistration_claim(claim) else caveat for caveat in study.caveats]
    return study._replace(caveats=caveats)


def fetch(location: Location) -> None:
    """Download the location from its source. Whatever was in its folder is set aside, never deleted."""
    source = address_of(location.source or {})
    hub = Hub()
    listed = list_files(hub, source)
    if INPUTS not in listed and not location.pins:
        raise InputError(f"{source.url} is not a study: it has no {INPUTS}")
    staging = location.folder.with_name(f".{location.folder.name}.{source.key}.partial")
    staging.mkdir(parents=True, exist_ok=True)
    (staging / ".gitignore").write_bytes(b"*\n")
    try:
        _Download(hub, source, listed, staging).gather(location)
        verify_folder(staging, location.pins)
    except EvidenceError as error:
        # Nothing here can be trusted as the start of another try.
        shutil.rmtree(staging)
        headline = f"{location.name}: what the Hub sent does not hold, so nothing was kept"
        raise EvidenceError(headline, error.problems or [error.message]) from None
    with suppress(OSError):
        location.folder.rmdir()
    if location.folder.exists():
        aside = Path(tempfile.mkdtemp(".replaced", f".{location.folder.name}.", location.folder.parent))
        (aside / ".gitignore").write_bytes(b"*\n")
        location.folder.rename(aside / location.folder.name)
        _log.info("the copy that did not hold is now in %s", aside)
    staging.rename(location.folder)


class _Download:
    def __init__(self, hub: Hub, source: Address, listed: dict[str, Remote], folder: Path) -> None:
        self._hub = hub
        self._source = source
        self._listed = listed
        self._folder = folder

    def gather(self, location: Location) -> None:
        pins = dict(location.pins)
        sealed = MANIFEST in (pins or self._listed)
        first, *rest = [MANIFEST, INPUTS, CALLS] if sealed else [INPUTS]
        for name in pins.keys() & self._listed.keys():
            self._listed[name] = self._listed[name]._replace(pin=pins[name])
        megabytes = sum(remote.size for remote in self._listed.values()) / 1e6
        _log.info("fetching %s (%.1f MB)", self._source.url, megabytes)
        # A wrong commit or id shows in the first small file, before anything large is asked for.
        self._download([first])
        self._download(rest)
        self._images(self._registration())

    def _registration(self) -> Registration:
        try:
            return read_contents(Files(self._folder)).registration
        except ValueError as error:
            raise EvidenceError(str(error)) from None

    def _images(self, registration: Registration) -> None:
        names = {image.name: registration.image_file(image) for image in registration.images()}
        archives = sorted(filter(ARCHIVE_NAME.fullmatch, self._listed)) if names else []
        if not archives:
            for image, name in names.items():
                if name in self._listed:
                    self._listed[name] = self._listed[name]._replace(pin=f"sha256:{image[:64]}")
            # An adaptive study lacks the images that it did not ask. The verifier says which are needed.
            pool = any(source.adaptive for source in registration.sources.values())
            self._download(name for name in names.values() if name in self._listed or not pool)
            return
        self._download(archives)
        _log.info("unpacking the images")
        (self._folder / IMAGES).mkdir(exist_ok=True)
        places = {image: self._folder / name for image, name in names.items()}
        for archive in archives:
            unpack(self._folder / archive, places)
        shutil.rmtree(self._folder / ARCHIVES)

    def _download(self, names: Iterable[str]) -> None:
        wanted = list(names)
        if missing := [f"{name}: missing from the dataset" for name in wanted if name not in self._listed]:
            raise EvidenceError("files are missing", missing)
        download(self._hub, self._source, {name: self._listed[name] for name in wanted}, self._folder)


def pack(study: Study, folder: Path) -> list[str]:
    """Write the archives under `folder`, and return their names. The same images give the same bytes."""
    registration = study.registration
    images = sorted(study.images(), key=lambda image: image.name)
    size = sum((registration.folder / registration.image_file(image)).stat().st_size for image in images)
    count = min(MOST_ARCHIVES, len(images), math.ceil(size / ARCHIVE_BYTES))
    names = [f"{ARCHIVES}/images-{number:02}.zip" for number in range(count)]
    files = Files(registration.folder)
    (folder / ARCHIVES).mkdir(parents=True)
    for number, name in enumerate(names):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for image in images[number::count]:
                member = zipfile.ZipInfo(image.name)
                member.create_system, member.external_attr = 3, 0o100644 << 16
                archive.writestr(member, files.whole(registration.image_file(image)))
    return names


def unpack(path: Path, wanted: Mapping[str, Path]) -> None:
    """Write each member that is a `wanted` image to its place. Other members are never read."""
    room = path.stat().st_size  # members can overlap, which would make a small archive fill a disk
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.filename not in wanted:
                    continue
                room -= member.file_size
                if (
                    member.compress_type != zipfile.ZIP_STORED
                    or member.file_size > MAX_FILE_BYTES
                    or room < 0
                ):
                    raise ValueError(f"{member.filename} is compressed, or too large")
                data = archive.read(member)
                if not member.filename.startswith(sha256(data)):
                    raise ValueError(f"{member.filename}: changed: it hashes to {sha256(data)}")
                wanted[member.filename].write_bytes(data)
    except (zipfile.BadZipFile, EOFError, RuntimeError, ValueError) as error:
        raise EvidenceError(f"{ARCHIVES}/{path.name}: {error}") from None
