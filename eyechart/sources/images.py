"""Registering images: any photograph or scan in, an upright RGB or greyscale JPEG or PNG out.

Servers differ on rotation, transparency and colour models, so those are settled here and the change is
recorded. A file that needs no change goes through byte for byte, and is checked without being decoded.
"""

from __future__ import annotations

import io
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError
from tqdm import tqdm

from eyechart.core import records
from eyechart.core.files import IMAGES, MAX_FILE_BYTES, sha256
from eyechart.probes.drawing import PNG_LEVEL
from eyechart.sources.reading import read_bytes
from eyechart.store.writing import write_image
from eyechart.text import counted
from eyechart.threads import on_all_cores

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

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
_XMP_POSITION = re.compile(rb"(?i)gps_?(?:latitude|coordinates)")
_LOCATED = "a GPS position is in the file, and goes wherever it does"
_TOO_LARGE = f"past the limit of {MOST_PIXELS // 10**6} million pixels"


class Loaded(NamedTuple):
    data: bytes
    extension: str
    size: tuple[int, int]
    changes: list[str]
    has_location: bool = False


class ImageStore:
    """Where a registration's images go while it is made. Those whose names are in `held` are not written."""

    def __init__(self, folder: Path, held: Collection[str] = ()) -> None:
        self._folder, self._held = folder, held
        (folder / IMAGES).mkdir(parents=True)

    def keep(self, loaded: Loaded) -> records.Image:
        name = f"{sha256(loaded.data)}.{loaded.extension}" if self._held else None
        if name is None or name not in self._held:
            name = write_image(self._folder, loaded.data, loaded.extension)
        return records.Image(name, loaded.size, loaded.changes)

    def keep_drawing(self, png: bytes) -> records.Image:
        """A palette is kept, since it makes a drawing small. Raises ValueError if it cannot be used."""
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            plain = not image.has_transparency_data and image.mode in ("RGB", "L", "P", "1")
            return self.keep(Loaded(png, "png", image.size, []) if plain else load_image(png))

    def brought_size(self, image: records.Image) -> tuple[int, int]:
        assert image.size
        return image.size

    def keep_files(
        self,
        name: str,
        files: Iterable[tuple[K, Callable[[], bytes]]],
        total: int,
        *,
        max_side: int | None = None,
    ) -> tuple[dict[K, records.Image], dict[K, str]]:
        """By key: each usable image, and why each other one cannot be used. What was done is logged once."""

        def keep(file: tuple[K, Callable[[], bytes]]) -> tuple[K, records.Image | str, bool]:
            key, read = file
            try:
                loaded = load_image(data := read())
            except ValueError as error:
                return key, str(error), False
            original = sha256(data) if loaded.changes else None
            return key, self.keep(loaded)._replace(original=original), loaded.has_location

        kept: dict[K, records.Image] = {}
        refused: dict[K, str] = {}
        notes: Counter[str] = Counter()
        with warnings.catch_warnings():  # filters are global, so this is entered outside the threads
            warnings.filterwarnings("ignore", module=r"PIL\.")  # on odd metadata and large sizes
            for key, result, located in progress(on_all_cores(keep, files), name, total):
                if isinstance(result, str):
                    refused[key] = result
                else:
                    kept[key] = result
                    notes.update([*result.changes, *[_LOCATED] * located])
        for note, count in notes.items():
            log.warning("%s: %s: %s", name, counted(count, "image"), note)
        return kept, refused


def split_page(typed: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(?is)(.+)#page=([0-9]{1,9})", typed)
    return (found[1], int(found[2])) if found else (typed, None)


def read_image_file(path: Path, page: int | None = None) -> bytes:
    return read_bytes(path, MOST_MEGABYTES)


def progress(items: Iterable[T], name: str, total: int | None) -> Iterable[T]:
    return tqdm(items, name, total, leave=False, unit="image", disable=None, delay=1)


def images_with_location(registration: records.Registration) -> list[records.Image]:
    """The registered images whose EXIF or XMP holds a GPS position. No JPEG is read past its header."""
    found = []
    for registered in registration.images():
        path = registration.folder / registration.image_file(registered)
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            if image.format == "PNG" and b"eXIf" in path.read_bytes():  # it may lie after the pixels
                image.load()
            if has_location(image):
                found.append(registered)
    return found


def has_location(image: Image.Image) -> bool:
    latitude = Image.Image.getexif(image).get_ifd(ExifTags.IFD.GPSInfo).get(ExifTags.GPS.GPSLatitude)
    segments = [image.info.get("xmp", b""), *(content for _, content in getattr(image, "applist", ()))]
    return bool(latitude) or any(_XMP_POSITION.search(segment) for segment in segments if b"xmlns" in segment)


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
        image.draft("YCbCr", None)  # avoids converting to RGB and back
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
        plain.save(file, "PNG", compress_level=PNG_LEVEL, icc_profile=profile)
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
    """CMYK that is converted without its colour profile comes out oversaturated."""
    from PIL import ImageCms

    profile = io.BytesIO(image.info["icc_profile"])
    try:
        converted = ImageCms.profileToProfile(
            image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:
        converted = None
    return converted or image.convert("RGB")
