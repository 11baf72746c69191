"""Dropping an image file's metadata without touching its pixels, and finding it in earlier studies.

Only what is known to describe the pixels is kept, so a maker's own kind of metadata goes too.
"""

from __future__ import annotations

import re

from PIL import ExifTags, Image

from eyechart.core import records

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # the bytes left out occur inside the pixels
_APP0, _APP2, _APP14, _APP15, _COMMENT = 0xE0, 0xE2, 0xEE, 0xEF, 0xFE
_START, _END, _SCAN = 0xD8, 0xD9, 0xDA
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_PNG_APPEARANCE = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"sBIT", b"bKGD", b"pHYs")
_XMP_POSITION = re.compile(rb"(?i)gps_?(?:latitude|coordinates)")


def stripped_jpeg(data: bytes) -> bytes | None:
    """Ends at the first picture's end marker, after which phones append more. None if it has no such end."""
    kept, at, in_scan = [data[:2]], 2, False
    while (found := _JPEG_MARKER.search(data, at)) and (marker := found[0][1]) != _START:
        if in_scan:
            kept.append(data[at : found.start()])
        if marker == _END:
            return b"".join([*kept, found[0]])
        at = found.end() + int.from_bytes(data[found.end() : found.end() + 2], "big")
        kept.append(_kept_of_segment(data[found.start() : at]))
        in_scan = marker == _SCAN
    return None


def _kept_of_segment(segment: bytes) -> bytes:
    marker, content = segment[1], segment[4:]
    if marker == _APP0 and content.startswith(b"JFIF\0") and len(content) >= 12:
        return b"\xff\xe0\0\x10" + content[:12] + b"\0\0"  # with a thumbnail of 0 by 0 pixels
    if marker == _APP14 and content.startswith(b"Adobe") and len(content) >= 12:
        return b"\xff\xee\0\x0e" + content[:12]  # says whether the channels are RGB or YCbCr
    if marker == _APP2 and content.startswith(b"ICC_PROFILE\0"):
        return segment
    return b"" if _APP0 <= marker <= _APP15 or marker == _COMMENT else segment


def stripped_png(data: bytes) -> bytes:
    kept, at, kind = [data[:8]], 8, b""
    while at < len(data) and kind != b"IEND":
        kind, end = data[at + 4 : at + 8], at + 12 + int.from_bytes(data[at : at + 4], "big")
        if kind in _PNG_PIXELS or kind in _PNG_APPEARANCE:
            kept.append(data[at:end])
        at = end
    return b"".join(kept)


def images_with_location(registration: records.Registration) -> list[records.Image]:
    """The images whose EXIF or XMP holds a GPS position, as those of the first release can."""
    found = []
    for registered in registration.images():
        path = registration.folder / registration.image_file(registered)
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            if image.format == "PNG" and b"eXIf" in path.read_bytes():  # it may lie after the pixels
                image.load()
            if _has_location(image):
                found.append(registered)
    return found


def _has_location(image: Image.Image) -> bool:
    latitude = Image.Image.getexif(image).get_ifd(ExifTags.IFD.GPSInfo).get(ExifTags.GPS.GPSLatitude)
    segments = [image.info.get("xmp", b""), *(content for _, content in getattr(image, "applist", ()))]
    return bool(latitude) or any(_XMP_POSITION.search(segment) for segment in segments if b"xmlns" in segment)
