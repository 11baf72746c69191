"""Keeps output from going among a study's files, or over a file that eyechart did not write."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path

from eyechart.core.files import CALLS, INPUTS, MANIFEST
from eyechart.errors import InputError
from eyechart.store.journal import JOURNAL

CREATOR = "eyechart"  # in the metadata of each figure
MOST_BYTES = 4_000_000  # no more is read; a figure is smaller, and a page or table is known by its start
# An export that was saved again by a spreadsheet loses these quotes, and counts as the user's own.
_CSV_START = '\ufeff"study","study_id","case","probe","pair","control","model","prompt","rep",'.encode()
FIRST_LINES = {
    ".md": "<!-- Written by eyechart, which may replace it. Delete this line to keep your changes. -->",
    ".tex": "% Written by eyechart, which may replace it. Delete this line to keep your changes.",
}


def keep_out_of_evidence(path: Path) -> None:
    """Refuses a path among a study's files, even one still to be written. A path beside them is fine."""
    resolved = path.resolve()
    reserved = (Path(INPUTS).parent.name, CALLS, JOURNAL, MANIFEST)
    for part in (resolved, *resolved.parents):
        if part.name.lower() in reserved and (part.parent / INPUTS).is_file():
            raise InputError(
                f"{path} is among a study's own files, which never change; give -o another place"
            )


def require_replaceable(path: Path) -> None:
    """Refuses unless nothing is there, or an empty file, or eyechart's own output of this kind."""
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


def _is_png(data: bytes) -> bool:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
            return image.info.get("Software") == CREATOR
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


_IS_OURS: dict[str, Callable[[bytes], bool]] = {
    ".csv": lambda data: data.startswith(_CSV_START),
    ".htm": _is_page,
    ".html": _is_page,
    ".md": lambda data: data.startswith(FIRST_LINES[".md"].encode()),
    ".tex": lambda data: data.startswith(FIRST_LINES[".tex"].encode()),
    ".pdf": lambda data: f"/Creator ({CREATOR})".encode() in data,
    ".png": _is_png,
    ".svg": lambda data: f"<dc:title>{CREATOR}</dc:title>".encode() in data,
}
