"""Where output may go: never among a study's files, and over no file that eyechart did not write."""

from __future__ import annotations

import io
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from eyechart.core.files import CALLS, INPUTS, MANIFEST
from eyechart.errors import InputError
from eyechart.store.journal import JOURNAL

CREATOR = "eyechart"  # in the metadata of each figure
MOST_BYTES = 4_000_000  # are read of a file; a figure is smaller, and a page or table is known by its start
# An export that was saved again by a spreadsheet loses these quotes, and counts as the user's own.
_CSV_START = '\ufeff"study","study_id","case","probe","pair","control","model","prompt","rep",'.encode()
FIRST_LINES = {
    ".md": "<!-- Written by eyechart, which may replace it. Delete this line to keep your changes. -->",
    ".tex": "% Written by eyechart, which may replace it. Delete this line to keep your changes.",
}
_FOOTNOTE_GREY = 0x44
_STUDY_IN_PDF = rb"[^\0]*".join(letter.encode("utf-16-be") for letter in "Study ")  # with kerning in between


def keep_out_of_evidence(path: Path) -> None:
    """Beside a study's files is fine. Among them, or in the place of one still to be written, is not."""
    resolved = path.resolve()
    own = (Path(INPUTS).parent.name, CALLS, JOURNAL, MANIFEST)
    for part in (resolved, *resolved.parents):
        if part.name.lower() in own and (part.parent / INPUTS).is_file():
            raise InputError(
                f"{path} is among a study's own files, which never change; give -o another place"
            )


def require_replaceable(path: Path) -> None:
    """Refuse unless nothing is there, or an empty file, or output of this kind from any release."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            data = file.read(MOST_BYTES)
        if not data or _IS_OURS[path.suffix.lower()](data):
            return
    raise InputError(f"{path} exists, and eyechart did not write it; move it, or give -o another place")


def _is_page(data: bytes) -> bool:
    return data.startswith(b"<!doctype html>") and " · eyechart</title>".encode() in data


# The first release's figures do not name their creator. They are known by their footnote.


def _is_svg(data: bytes) -> bool:
    footnote = rb'<!-- Study [^\n]* -->\s*<g style="fill: #444444"'
    return f"<dc:title>{CREATOR}</dc:title>".encode() in data or bool(re.search(footnote, data))


def _is_pdf(data: bytes) -> bool:
    if f"/Creator ({CREATOR})".encode() in data:
        return True
    stream = re.search(rb"stream\n(.*?)endstream", data, re.DOTALL)
    if not stream or b"/Creator (Matplotlib" not in data or b"/CreationDate" in data:
        return False
    try:
        page = zlib.decompressobj().decompress(stream[1], MOST_BYTES)
    except zlib.error:
        return False
    return f"{_FOOTNOTE_GREY / 255:.10f}".encode() in page and bool(re.search(_STUDY_IN_PDF, page))


def _is_png(data: bytes) -> bool:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            software, (width, height) = str(image.info.get("Software")), image.size
            if not software.startswith("Matplotlib") or width not in (1110, 1440, 1470, 1770, 2100):
                return software == CREATOR
            last_line = image.crop((0, height - 40, width, height)).convert("L")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    ink = last_line.point(lambda grey: 255 - grey).getbbox()
    starts_at_margin = ink is not None and abs(ink[0] - 0.008 * width) < 4
    return starts_at_margin and last_line.getextrema()[0] == _FOOTNOTE_GREY


_IS_OURS: dict[str, Callable[[bytes], bool]] = {
    ".csv": lambda data: data.startswith(_CSV_START),
    ".htm": _is_page,
    ".html": _is_page,
    ".md": lambda data: data.startswith(FIRST_LINES[".md"].encode()),
    ".tex": lambda data: data.startswith(FIRST_LINES[".tex"].encode()),
    ".pdf": _is_pdf,
    ".png": _is_png,
    ".svg": _is_svg,
}
