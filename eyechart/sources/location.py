"""Which images say where they were taken. Ordinary files are registered byte for byte, metadata and all."""

from __future__ import annotations

import re

from PIL import ExifTags, Image

from eyechart.evidence.registration import Registration

_XMP_POSITION = re.compile(rb"(?i)gps_?(?:latitude|coordinates)")


def images_with_location(registration: Registration) -> list[str]:
    """The registered images whose EXIF or XMP holds a GPS position. No JPEG is read past its header."""
    found = []
    for name in registration.images():
        path = registration.image_path(name)
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            if image.format == "PNG" and b"eXIf" in path.read_bytes():  # it may lie after the pixels
                image.load()
            if has_location(image):
                found.append(name)
    return found


def has_location(image: Image.Image) -> bool:
    latitude = Image.Image.getexif(image).get_ifd(ExifTags.IFD.GPSInfo).get(ExifTags.GPS.GPSLatitude)
    segments = [image.info.get("xmp", b""), *(content for _, content in getattr(image, "applist", ()))]
    return bool(latitude) or any(_XMP_POSITION.search(segment) for segment in segments if b"xmlns" in segment)
