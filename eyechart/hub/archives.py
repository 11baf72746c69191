"""The archives that carry a published study's images, so that any number of them takes a few requests.

They are plain ZIP files with nothing compressed, and no part of the study id: an image vouches for itself.
"""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from eyechart.errors import EvidenceError
from eyechart.evidence.encoding import sha256
from eyechart.evidence.files import Files
from eyechart.evidence.layout import MAX_FILE_BYTES
from eyechart.evidence.registration import Registration

ARCHIVES = "archives"
ARCHIVE_NAME = re.compile(rf"{ARCHIVES}/images-[0-9]{{2}}\.zip")
ARCHIVE_BYTES = 64 << 20  # until there are MOST_ARCHIVES; then they grow
MOST_ARCHIVES = 16  # at two requests each, with the redirect, a fetch stays under 50


def pack(registration: Registration, folder: Path) -> list[str]:
    """Write the archives under `folder`, and return their names. The same images give the same bytes."""
    images = sorted(registration.images())
    size = sum(registration.image_path(image).stat().st_size for image in images)
    count = min(MOST_ARCHIVES, len(images), math.ceil(size / ARCHIVE_BYTES))
    names = [f"{ARCHIVES}/images-{number:02}.zip" for number in range(count)]
    files = Files(registration.folder)
    (folder / ARCHIVES).mkdir(parents=True)
    for number, name in enumerate(names):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for image in images[number::count]:
                member = zipfile.ZipInfo(image)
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
