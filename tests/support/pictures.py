"""Image files for tests and benchmarks, made here so that none has to be stored."""

from __future__ import annotations

import io
import random
import struct

from PIL import ExifTags, Image, ImageCms


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def exif(orientation=1, located=False):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    if located:
        tags[ExifTags.Base.Artist] = "SECRET owner"
        tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    return tags.tobytes()


def textured(size, seed=0):
    """Compresses about as a photograph does: broad colours with fine grain."""
    draw = random.Random(seed)

    def layer(mode, step):
        width, height = max(1, size[0] // step), max(1, size[1] // step)
        small = Image.frombytes(mode, (width, height), draw.randbytes(width * height * len(mode)))
        return small.resize(size, Image.Resampling.BILINEAR).convert("RGB")

    return Image.blend(layer("RGB", 40), layer("L", 2), 0.15)


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def p3_profile():
    """Display P3 is sRGB with other primaries."""
    profile = bytearray(srgb_profile())
    primaries = {
        b"rXYZ": (0.51512, 0.24120, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.15710, 0.06657, 0.78407),
    }
    for tag, xyz in primaries.items():
        (at,) = struct.unpack_from(">I", profile, profile.index(tag, 128) + 4)
        struct.pack_into(">3i", profile, at + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)
