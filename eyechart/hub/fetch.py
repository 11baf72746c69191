"""Fetch a published study. It is gathered beside its place, and moved there only when all of it holds.

Only the study's fixed file names, its registered images and the archives are ever written.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from eyechart.errors import EvidenceError, InputError
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.hub.archives import ARCHIVE_NAME, ARCHIVES, unpack
from eyechart.evidence.hub.client import Hub
from eyechart.evidence.hub.source import Source, source_of
from eyechart.evidence.hub.transfer import Remote, download, list_files
from eyechart.evidence.layout import CALLS, IMAGES, INPUTS, MANIFEST
from eyechart.evidence.pins import Target
from eyechart.evidence.registration import Registration
from eyechart.evidence.verify import read_contents, verify
from eyechart.text import counted


def fetch(target: Target, say: Callable[[str], None]) -> None:
    """Download the target from its source. Whatever was in its folder is set aside, never deleted."""
    source = source_of(target.source or {})
    hub = Hub(say)
    listed = list_files(hub, source)
    if INPUTS not in listed and not target.pins:
        raise InputError(f"{source.address} is not a study: it has no {INPUTS}")
    staging = target.folder.with_name(f".{target.folder.name}.{source.key}.partial")
    staging.mkdir(parents=True, exist_ok=True)
    (staging / ".gitignore").write_bytes(b"*\n")
    try:
        _Gathering(hub, source, listed, staging).gather(target)
        verify(staging, target.pins)
    except EvidenceError as error:
        # Nothing here can be trusted as the start of another try.
        shutil.rmtree(staging)
        headline = f"{target.name}: what the Hub sent does not hold, so nothing was kept"
        raise EvidenceError(headline, error.problems or [error.message]) from None
    with suppress(OSError):
        target.folder.rmdir()
    if target.folder.exists():
        aside = Path(tempfile.mkdtemp(".replaced", f".{target.folder.name}.", target.folder.parent))
        (aside / ".gitignore").write_bytes(b"*\n")
        target.folder.rename(aside / target.folder.name)
        say(f"the copy that did not hold is now in {aside}")
    staging.rename(target.folder)


class _Gathering:
    def __init__(self, hub: Hub, source: Source, listed: dict[str, Remote], folder: Path) -> None:
        self._hub = hub
        self._source = source
        self._listed = listed
        self._folder = folder

    def gather(self, target: Target) -> None:
        pins = dict(target.pins)
        sealed = MANIFEST in (pins or self._listed)
        first, *rest = [MANIFEST, INPUTS, CALLS] if sealed else [INPUTS]
        for name in pins.keys() & self._listed.keys():
            self._listed[name] = self._listed[name]._replace(pin=pins[name])
        megabytes = sum(remote.size for remote in self._listed.values()) / 1e6
        self._hub.say(f"fetching {self._source.address} ({megabytes:,.1f} MB)")
        # A wrong commit or id shows in the first small file, before anything large is asked for.
        self._download([first])
        self._download(rest)
        self._images(self._registration())

    def _registration(self) -> Registration:
        try:
            return read_contents(Files(self._folder)).registration
        except UnreadableError as error:
            raise EvidenceError(str(error)) from None

    def _images(self, registration: Registration) -> None:
        names = {image: registration.image_file(image) for image in registration.images()}
        archives = sorted(filter(ARCHIVE_NAME.fullmatch, self._listed)) if names else []
        if not archives:
            for image, name in names.items():
                if name in self._listed:
                    self._listed[name] = self._listed[name]._replace(pin=f"sha256:{image[:64]}")
            self._download(names.values())
            return
        self._download(archives)
        self._hub.say(f"unpacking {counted(len(names), 'image')}")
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
