"""The one image loader: any photograph or scan in, an upright RGB or greyscale JPEG or PNG out.

Servers differ on rotation, transparency and colour models, so those are settled here and the change is
recorded. A file that needs no change goes through byte for byte, and is checked without being decoded.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from eyechart.evidence.layout import MAX_FILE_BYTES
from eyechart.registration.location import has_location

MOST_PIXELS = 120_000_000
MOST_MEGABYTES = MAX_FILE_BYTES >> 20
JPEG_QUALITY = 95

# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_MODE_NAMES = {"P": "a palette", "1": "1-bit"}
_TOO_LARGE = f"past the limit of {MOST_PIXELS // 10**6} million pixels"


class Loaded(NamedTuple):
    data: bytes
    extension: str
    size: tuple[int, int]
    changes: list[str]
    has_location: bool = False


@contextmanager
def quietly() -> Iterator[None]:
    """Hide Pillow's warnings on odd metadata and size. Filters are global: enter this outside any threads."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def load_image(data: bytes) -> Loaded:
    """Raises ValueError with the reason that it cannot be used."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        loaded = _as_it_is(image, data) or _converted(image, data)
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ValueError(_what_it_is(data)) from None
    except Exception as error:  # Pillow's decoders raise a dozen types on a damaged file
        raise ValueError(f"cannot be decoded: {error}") from None
    if len(loaded.data) > MAX_FILE_BYTES:
        raise ValueError(f"as a PNG it is larger than the limit of {MOST_MEGABYTES} MB")
    return loaded


def _what_it_is(data: bytes) -> str:
    if not data:
        return "the file is empty"
    if data[4:8] == b"ftyp":
        return "HEIC, AVIF and video are not read; export it as JPEG"
    if data.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image; run git lfs pull"
    return "not a JPEG, PNG, WebP, TIFF, BMP or GIF image, or damaged at its start"


def _as_it_is(image: Image.Image, data: bytes) -> Loaded | None:
    if image.mode not in ("RGB", "L") or "transparency" in image.info:
        return None
    if isinstance(image, JpegImagePlugin.JpegImageFile):  # a phone's MPO too: a JPEG with extras at its end
        if _orientation(image) in _TURNS:
            return None
        located = has_location(image)
        if not _jpeg_is_whole(data):
            image.load()
        return Loaded(data, "jpg", image.size, [], located)
    if image.format != "PNG" or data[24] != 8 or _has_more_frames(image):  # byte 24 is the bit depth
        return None
    Image.open(io.BytesIO(data)).verify()  # every chunk's checksum, to the end of the file
    if b"eXIf" in data:  # it may lie after the pixels
        image.load()
    return None if _orientation(image) in _TURNS else Loaded(data, "png", image.size, [], has_location(image))


def _jpeg_is_whole(data: bytes) -> bool:
    """Whether the end marker follows the start of the pixels. The thumbnail, before them, has its own."""
    at = 2
    while data[at : at + 1] == b"\xff":
        if data[at + 1 : at + 2] == b"\xda":
            return data.rfind(b"\xff\xd9", at) > 0
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return False


def _orientation(image: Image.Image) -> object:
    # PNG's own getexif decodes every pixel, in case there is EXIF after them.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation)


def _has_more_frames(image: Image.Image) -> bool:
    return image.format != "MPO" and getattr(image, "is_animated", False)


def _converted(image: Image.Image, data: bytes) -> Loaded:
    is_jpeg = isinstance(image, JpegImagePlugin.JpegImageFile)
    changes = [] if is_jpeg or image.format == "PNG" else [f"converted from {image.format}"]
    if _has_more_frames(image):
        changes.append("first frame taken")
    subsampling = "4:2:0" if is_jpeg and JpegImagePlugin.get_sampling(image) == 2 else "4:4:4"
    before = _orientation(image)
    if is_jpeg and image.info.get("adobe_transform") != 0:  # 0 marks a JPEG that is stored as RGB
        image.draft("YCbCr", None)  # spares a photograph the trip to RGB and back
    image.load()
    turn = _TURNS.get(_orientation(image))  # type: ignore[call-overload]
    if turn is not None or before in _TURNS:  # loading a TIFF turns it
        changes.append("EXIF rotation applied")
    if image.format == "PNG" and data[24] == 16 and image.mode in ("RGB", "RGBA"):
        changes.append("converted from 16-bit")

    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    plain = _plain(image, changes)
    if turn is not None:
        plain = plain.transpose(turn)
    plain.info = {}  # or Pillow would copy some of the metadata
    file = io.BytesIO()
    if is_jpeg:
        plain.save(file, "JPEG", quality=JPEG_QUALITY, subsampling=subsampling, icc_profile=profile)
    else:
        plain.save(file, "PNG", compress_level=3, icc_profile=profile)
    return Loaded(file.getvalue(), "jpg" if is_jpeg else "png", plain.size, changes or ["converted to 8-bit"])


def _plain(image: Image.Image, changes: list[str]) -> Image.Image:
    """8 bits a channel and no transparency."""
    if image.mode == "F" or (image.mode == "I" and not all(0 <= v < 2**16 for v in image.getextrema())):  # type: ignore[operator]
        raise ValueError("its 32-bit values have no set brightness; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        changes.append("converted from 16-bit")
        return image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")  # convert alone clips
    if image.has_transparency_data:
        changes.append("transparency flattened on white")
        layer, flat = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        flat.paste(layer, mask=layer)
        return flat.convert("L") if image.mode in ("1", "L", "LA") else flat
    if image.mode in ("RGB", "L"):
        return image
    if image.mode == "YCbCr":  # which a JPEG can hold, and a PNG cannot
        return image if image.format in ("JPEG", "MPO") else image.convert("RGB")
    changes.append(f"converted from {_MODE_NAMES.get(image.mode, image.mode)}")
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return _by_profile(image)
    return image.convert("L" if image.mode == "1" else "RGB")


def _by_profile(image: Image.Image) -> Image.Image:
    """The inks' real colours. Without its profile, CMYK comes out garish."""
    from PIL import ImageCms

    profile = io.BytesIO(image.info["icc_profile"])
    try:
        converted = ImageCms.profileToProfile(
            image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:
        converted = None
    return converted or image.convert("RGB")
