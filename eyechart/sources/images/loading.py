"""Loads any photograph, scan or PDF page as an upright sRGB or greyscale JPEG or PNG.

Servers differ on rotation, transparency and colour, so those are settled here and the change is recorded.
A file that needs none of that loses its metadata and nothing else, and is checked without being decoded.
"""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from eyechart.core.files import MAX_FILE_BYTES
from eyechart.errors import InputError, require_extra
from eyechart.probes.drawing import PNG_LEVEL
from eyechart.sources.images.colours import decoded_to_8_bits, flattened, is_srgb, to_srgb
from eyechart.sources.images.metadata import stripped_jpeg, stripped_png
from eyechart.sources.user_files import read_bytes
from eyechart.text import counted
from eyechart.threads import in_bounded_memory

MOST_PIXELS = 120_000_000
MOST_MEGABYTES = MAX_FILE_BYTES >> 20
PDF_DPI = 200

# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
_HEIC_BRANDS = re.compile(rb"(?s).{4}ftyp(?:.{4}){0,8}?he[iv][cxms]")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUALITIES = (95, 90, 85, 78, 70)
_GROWTH = 1.5  # the most that a conversion may multiply a file's size by
_SMALL_LOSSY, _SMALL_LOSSLESS = 64 << 10, 1 << 20  # any file may grow to this many bytes
_DROPPED = "metadata dropped"
_TOO_LARGE = f"past the limit of {MOST_PIXELS // 10**6} million pixels"
_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents


class Loaded(NamedTuple):
    data: bytes
    extension: str
    size: tuple[int, int]
    changes: list[str]
    brought_size: tuple[int, int] | None = None  # upright, if it was shrunk


class _PdfPage(bytes):
    """A whole PDF file, with the number of the page that is meant."""

    number: int


def split_page(typed: str) -> tuple[str, int | None]:
    """Splits `scan.pdf#page=2` into its path and its page."""
    match = re.fullmatch(r"(?is)(.+)#page=([0-9]{1,9})", typed)
    return (match[1], int(match[2])) if match else (typed, None)


def read_image_file(path: Path, page: int | None = None) -> bytes:
    """Returns what `load_image` takes for a file, or for a page of a PDF. Raises ValueError."""
    data = read_bytes(path, MOST_MEGABYTES)
    if page is None:
        return data
    if not _is_pdf(data):
        raise ValueError("#page= names a page of a PDF, and this file is not one")
    marked = _PdfPage(data)
    marked.number = page
    return marked


def pdf_pages(path: Path) -> int | None:
    """Returns how many pages the file has, or None if it is no PDF. Raises ValueError."""
    if not _is_pdf(data := read_bytes(path, MOST_MEGABYTES)):
        return None
    with _opened_pdf(data) as document:
        return len(document)


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Hides Pillow's warnings of odd metadata and size. Filters are global, so enter it outside threads."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


def load_image(data: bytes, max_side: int | None = None) -> Loaded:
    """Returns the image as it is to be stored. Raises ValueError with the reason if it cannot be used."""
    if _is_pdf(data):
        return _pdf_page(data, max_side)
    formats: tuple[str, ...] = _FORMATS
    if _HEIC_BRANDS.match(data):
        _require("pillow_heif")
        from pillow_heif import register_heif_opener

        register_heif_opener()
        formats = ("HEIF",)
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        if shrunk(image.size, max_side) == image.size and (loaded := _not_decoded(image, data)):
            return loaded
        return in_bounded_memory(image.size, lambda: _converted(image, data, max_side))
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ValueError(_what_it_is(data)) from None
    except Exception as error:  # Pillow's decoders raise a dozen types on a damaged file
        raise ValueError(f"cannot be decoded: {' '.join(str(error).split())}") from None


def shrunk(size: tuple[int, int], max_side: int | None) -> tuple[int, int]:
    scale = min(1, max_side / max(size)) if max_side else 1
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def encoded(image: Image.Image, form: str, **options: Any) -> bytes:
    image.info = {}  # or Pillow would copy some of the metadata
    file = io.BytesIO()
    image.save(file, form, **({"compress_level": PNG_LEVEL} if form == "PNG" else options))
    return file.getvalue()


def jpeg_within(
    image: Image.Image, most_bytes: float, qualities: Sequence[int], subsampling: str = "4:2:0"
) -> tuple[bytes, int]:
    """Returns the file at the first of the qualities that fits, or else at the last, and that quality."""
    for quality in qualities:
        if len(data := encoded(image, "JPEG", quality=quality, subsampling=subsampling)) <= most_bytes:
            break
    return data, quality


def _require(module: str) -> None:
    try:
        require_extra("formats", module)
    except InputError as error:
        raise ValueError(error.message) from None


def _what_it_is(data: bytes) -> str:
    if not data:
        return "the file is empty"
    if data[4:8] == b"ftyp":
        damaged = _HEIC_BRANDS.match(data) or data[8:11] == b"avi"
        return "a damaged HEIC or AVIF image" if damaged else "a video or a raw photograph; export a JPEG"
    if data.startswith(b"\xff\xd8") and re.search(rb"(?s)\xff[\xc1\xc2]\0[\x0b\x11]\x0c", data):
        return "a 12-bit JPEG, which Pillow does not read; export it as PNG or TIFF"
    if data.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image; run git lfs pull"
    return "not a JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF, HEIC or PDF file, or damaged at its start"


def _not_decoded(image: Image.Image, data: bytes) -> Loaded | None:
    """Returns the file less its metadata, or None if its pixels have to be changed."""
    if image.mode not in ("RGB", "L") or "transparency" in image.info or not is_srgb(image):
        return None
    if isinstance(image, JpegImagePlugin.JpegImageFile):  # a phone's MPO too: a JPEG with extras at its end
        bare, extension = stripped_jpeg(data), "jpg"
    elif image.format == "PNG" and data[24] == 8 and not _has_more_frames(image):  # byte 24 is the bit depth
        Image.open(io.BytesIO(data)).verify()  # every chunk's checksum, to the end of the file
        if b"eXIf" in data:  # it may lie after the pixels
            image.load()
        bare, extension = stripped_png(data), "png"
    else:
        return None
    if bare is None or _orientation(image) in _TURNS:
        return None
    return Loaded(bare, extension, image.size, [] if bare == data else [_DROPPED])


def _orientation(image: Image.Image) -> Any:
    try:
        # PNG's own getexif decodes every pixel, in case there is EXIF after them.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except SyntaxError:  # EXIF that is not well formed, which viewers ignore too
        return None


def _has_more_frames(image: Image.Image) -> bool:
    return image.format != "MPO" and getattr(image, "is_animated", False)


def _converted(image: Image.Image, data: bytes, max_side: int | None) -> Loaded:
    jpeg = image if isinstance(image, JpegImagePlugin.JpegImageFile) else None
    changes = [] if jpeg or image.format == "PNG" else [f"converted from {image.format}"]
    if _has_more_frames(image):
        changes.append("first frame taken")
    first_orientation, profile, brought_size = _orientation(image), image.info.get("icc_profile"), image.size
    if jpeg:
        # YCbCr avoids converting to RGB and back. An Adobe transform of 0 marks a JPEG stored as RGB.
        as_stored = is_srgb(image) and image.info.get("adobe_transform") != 0
        image.draft("YCbCr" if as_stored else None, shrunk(brought_size, max_side))
    plain = flattened(decoded_to_8_bits(image, data, changes), changes)
    brought_size = brought_size if jpeg else plain.size  # loading a TIFF turns it
    plain = to_srgb(_shrink(plain, brought_size, max_side, changes), profile, changes)

    turn = _TURNS.get(orientation := _orientation(image))
    if turn is not None or first_orientation in _TURNS:
        changes.append("EXIF rotation applied")
    sideways = turn is not None and orientation >= 5
    full_size = plain.size == brought_size
    plain = plain if turn is None else plain.transpose(turn)
    if _has_metadata(image, data):
        changes.append(_DROPPED)

    if jpeg and jpeg.mode != "CMYK" and full_size:
        saved, extension = _jpeg_like(plain, jpeg, sideways), "jpg"
    else:
        lossy = _is_lossy(image, data)
        may_be_png = not lossy or (not jpeg and full_size and brought_size[0] * brought_size[1] <= 1_000_000)
        saved, extension = _saved(plain, len(data), changes, lossy, may_be_png)
    upright = (brought_size[1], brought_size[0]) if sideways else brought_size
    changes = changes or ["saved again"]
    return Loaded(saved, extension, plain.size, changes, None if upright == plain.size else upright)


def _shrink(
    image: Image.Image, brought_size: tuple[int, int], max_side: int | None, changes: list[str]
) -> Image.Image:
    if (size := shrunk(brought_size, max_side)) == brought_size:
        return image
    changes.append(f"shrunk to {max_side} pixels")
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _has_metadata(image: Image.Image, data: bytes) -> bool:
    if image.format in ("JPEG", "MPO", "PNG"):
        return data != (stripped_png if image.format == "PNG" else stripped_jpeg)(data)
    return image.format == "TIFF" or any(image.info.get(key) for key in ("exif", "xmp", "comment"))


def _is_lossy(image: Image.Image, data: bytes) -> bool:
    if image.format == "WEBP":
        return b"VP8L" not in data[:4096]
    return image.format in ("JPEG", "MPO", "HEIF", "AVIF") or "jpeg" in str(image.info.get("compression"))


def _jpeg_like(image: Image.Image, original: JpegImagePlugin.JpegImageFile, sideways: bool) -> bytes:
    """Encodes with the original's quantisation, turned like the pixels, to keep its size and lose least."""
    tables = [original.quantization[component[3]] for component in original.layer]
    if sideways:
        tables = [[table[index % 8 * 8 + index // 8] for index in range(64)] for table in tables]
    return encoded(image, "JPEG", qtables=tables, subsampling=JpegImagePlugin.get_sampling(original))


def _saved(
    image: Image.Image, brought_bytes: float, changes: list[str], lossy: bool, may_be_png: bool = True
) -> tuple[bytes, str]:
    """Returns the file and its extension: a PNG, unless that multiplies the size and a JPEG is smaller."""
    most = min(max(_GROWTH * brought_bytes, _SMALL_LOSSY if lossy else _SMALL_LOSSLESS), MAX_FILE_BYTES)
    png = encoded(image, "PNG") if may_be_png else None
    if png and len(png) <= most:
        return png, "png"
    jpeg, quality = jpeg_within(image, most, _QUALITIES, "4:2:0" if lossy else "4:4:4")
    if png and len(png) <= len(jpeg):
        return png, "png"
    changes.append(f"saved as JPEG: quality {quality}")
    return jpeg, "jpg"


def _is_pdf(data: bytes) -> bool:
    return re.match(rb"(?:\xef\xbb\xbf)?\s{0,1000}%PDF-", data) is not None


@contextmanager
def _opened_pdf(data: bytes) -> Iterator[Any]:
    _require("pypdfium2")
    import pypdfium2

    try:
        with _pdfium_lock, pypdfium2.PdfDocument(bytes(data)) as document:
            document.init_forms()  # or what was typed into a form is not drawn
            yield document
    except pypdfium2.PdfiumError as error:
        raise ValueError(f"the PDF cannot be opened: {error}") from None


def _pdf_page(data: bytes, max_side: int | None) -> Loaded:
    number = data.number if isinstance(data, _PdfPage) else None
    with _opened_pdf(data) as document:
        pages = len(document)
        if number is None and pages != 1:
            raise ValueError(f"a PDF of {pages} pages; name one after the path, as in #page=1")
        if number is not None and not 1 <= number <= pages:
            raise ValueError(f"the PDF has {counted(pages, 'page')}, numbered from 1")
        page, scale = document[(number or 1) - 1], PDF_DPI / 72
        if page.get_width() * page.get_height() * scale**2 > MOST_PIXELS:
            raise ValueError(f"at {PDF_DPI} dpi the page is {_TOO_LARGE}")
        bitmap = page.render(scale)
        image = bitmap.to_pil().convert("RGB")
        bitmap.close()
    changes = [f"rendered from a PDF: page {number or 1} at {PDF_DPI} dpi"]
    small = _shrink(image, image.size, max_side, changes)
    saved, extension = _saved(small, len(data) / pages, changes, lossy=False)
    return Loaded(saved, extension, small.size, changes, None if small is image else image.size)
