from __future__ import annotations

import io
import struct
import threading
import zlib
from functools import partial

import pillow_heif
import pytest
from PIL import Image, ImageChops, ImageFile, ImageOps, ImageStat, PngImagePlugin

from eyechart.core.files import sha256
from eyechart.core.records import Case, Registration
from eyechart.sources.images.loading import Loaded, load_image, read_image_file, split_page
from eyechart.sources.images.metadata import images_with_location
from eyechart.sources.images.store import ImageStore
from eyechart.threads import in_bounded_memory
from tests.support.pictures import exif, p3_profile, saved, srgb_profile, textured

pillow_heif.register_heif_opener()
RED, WHITE = (255, 0, 0), (255, 255, 255)


def photo():
    image = Image.new("RGB", (64, 32), "white")
    image.paste(RED, (0, 0, 16, 16))
    return image


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def opened(loaded):
    return Image.open(io.BytesIO(loaded.data))


def segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def inserted(jpeg, extra, before=b"\xff\xdb"):
    at = jpeg.rindex(before)
    return jpeg[:at] + extra + jpeg[at:]


def difference(one, other):
    return max(ImageStat.Stat(ImageChops.difference(one.convert("RGB"), other.convert("RGB"))).mean)


@pytest.fixture
def store(tmp_path):
    return ImageStore(tmp_path / "study")


ORDINARY = {
    "jpeg": saved(photo(), "JPEG"),
    "progressive": saved(photo(), "JPEG", progressive=True),
    "restart markers": saved(textured((64, 32)), "JPEG", restart_marker_blocks=1),
    "stored as rgb": saved(photo(), "JPEG", keep_rgb=True),
    "srgb": saved(photo(), "JPEG", icc_profile=srgb_profile()),
    "grey jpeg": saved(photo().convert("L"), "JPEG"),
    "png": saved(photo(), "PNG"),
    "png with its dpi": saved(photo(), "PNG", dpi=(300, 300)),
    "grey png": saved(photo().convert("L"), "PNG"),
}
JPEG, PROGRESSIVE, PNG = ORDINARY["jpeg"], ORDINARY["progressive"], ORDINARY["png"]


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_image_goes_through_byte_for_byte_and_undecoded(name, monkeypatch):
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    loaded = load_image(ORDINARY[name])
    assert (loaded.data, loaded.size, loaded.changes) == (ORDINARY[name], (64, 32), [])


WITH_METADATA = {
    "exif": (saved(photo(), "JPEG", exif=exif(located=True)), JPEG),
    "broken exif": (inserted(JPEG, segment(0xE1, b"Exif\0\0SECRET owner")), JPEG),
    "xmp": (saved(photo(), "JPEG", xmp=b"<x>SECRET</x>"), JPEG),
    "iptc": (inserted(JPEG, segment(0xED, b"Photoshop 3.0\0SECRET")), JPEG),
    "comment": (saved(photo(), "JPEG", comment=b"SECRET \xff\xd9"), JPEG),
    "between scans": (inserted(PROGRESSIVE, segment(0xFE, b"SECRET"), b"\xff\xda"), PROGRESSIVE),
    "jfif thumbnail": (JPEG[:2] + segment(0xE0, JPEG[6:18] + b"\2\1SECRET") + JPEG[20:], JPEG),
    "jfxx thumbnail": (inserted(JPEG, segment(0xE0, b"JFXX\0\x10" + JPEG)), JPEG),
    "motion photo": (JPEG + b"\0\0\0\x18ftypmp42SECRET\xff\xd9", JPEG),
    "mpo": (saved(photo(), "MPO", save_all=True, append_images=[photo()]), JPEG),
    **{
        f"png {kind.decode()}": (PNG[:-12] + chunk(kind, content) + PNG[-12:], PNG)
        for kind, content in {
            b"tEXt": b"Author\0SECRET",
            b"zTXt": b"Author\0\0" + zlib.compress(b"SECRET"),
            b"eXIf": exif(located=True)[6:],
            b"prVt": b"SECRET",
        }.items()
    },
    "after a png's end": (PNG + b"SECRET", PNG),
}


@pytest.mark.parametrize("name", WITH_METADATA)
def test_metadata_is_dropped_and_nothing_else_changes(name, store):
    brought, bare = WITH_METADATA[name]
    image = store.keep_files("t", [(0, lambda: brought)], 1)[0][0]
    assert (store.read(image), image.changes, image.original) == (bare, ["metadata dropped"], sha256(brought))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_a_converted_image_has_no_metadata(form):
    text = PngImagePlugin.PngInfo()
    text.add_text("comment", "SECRET")
    extras = {"exif": exif(6, located=True), "xmp": b"<x>SECRET</x>", "comment": b"SECRET", "pnginfo": text}
    loaded = load_image(saved(photo(), form, **extras))
    assert (b"SECRET" in loaded.data, "metadata dropped" in loaded.changes) == (False, True)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
def test_rotation_is_applied_once(form, orientation):
    loaded = load_image(saved(photo(), form, exif=exif(orientation)))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(photo(), "PNG", exif=exif(orientation)))))
    image = opened(loaded)
    assert (image.size, loaded.size, dict(image.getexif())) == (upright.size, upright.size, {})
    for corner in ((x, y) for x in (4, image.width - 4) for y in (4, image.height - 4)):
        assert image.getpixel(corner) == pytest.approx(upright.getpixel(corner), abs=12)
    assert "EXIF rotation applied" in loaded.changes
    assert loaded.extension == ("jpg" if form == "JPEG" else "png")


def test_rotation_that_a_png_states_after_its_pixels():
    data = saved(photo(), "PNG")
    assert load_image(data[:-12] + chunk(b"eXIf", exif(6)[6:]) + data[-12:]).size == (32, 64)


def tiff(width, depth, channels, row, compression=1):
    row = row if compression == 1 else zlib.compress(row)
    tags = {256: width, 257: 1, 258: depth, 259: compression, 262: min(channels, 2), 273: 110, 277: channels}
    entries = [struct.pack("<HHII", tag, 3, 1, value) for tag, value in {**tags, 279: len(row)}.items()]
    return b"II*\0\x08\0\0\0\x08\0" + b"".join(entries) + bytes(4) + row


P3 = {"icc_profile": p3_profile(), "quality": 95}
CONVERTED = {
    "alpha": (saved(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG"), WHITE, "transparency"),
    "half alpha": (saved(Image.new("LA", (4, 4), (0, 128)), "PNG"), (127,) * 3, "transparency"),
    "colour key": (saved(photo(), "PNG", transparency=RED), WHITE, "transparency"),
    "clear gif": (saved(Image.new("P", (4, 4)), "GIF", transparency=0), WHITE, "transparency"),
    "palette": (saved(photo().quantize(), "PNG"), RED, "palette"),
    "1-bit": (saved(Image.new("1", (4, 4), 1), "PNG"), WHITE, "1-bit"),
    "cmyk": (saved(photo().convert("CMYK"), "JPEG"), RED, "CMYK"),
    "16-bit grey": (saved(Image.new("I;16", (4, 4), 257 * 100), "PNG"), (100,) * 3, "16-bit"),
    "16-bit tiff": (saved(Image.new("I;16B", (4, 4), 257 * 100), "TIFF"), (100,) * 3, "16-bit"),
    "16-bit rgb": (png(1, 1, 16, b"\0\xff\xff\0\0\0\0"), RED, "16-bit"),
    "12 bits in 16": (saved(Image.new("I;16", (4, 4), 3212), "PNG"), (200,) * 3, "12-bit"),
    "12-bit tiff": (tiff(2, 12, 1, b"\x32\x33\x23"), (50,) * 3, "12-bit"),
    "12-bit rgb": (png(1, 1, 16, b"\0" + struct.pack(">3H", 4095, 2008, 161)), (255, 125, 10), "12-bit"),
    "12-bit rgb tiff": (tiff(1, 16, 3, struct.pack("<3H", 4095, 2008, 161)), (255, 125, 10), "12-bit"),
    "12-bit rgb deflated": (tiff(1, 16, 3, struct.pack("<3H", 4095, 2008, 161), 8), (255, 125, 10), "12-bit"),
    # CSS Color 4's matrices give the sRGB of this Display P3 colour.
    **{
        f"p3 {form}": (saved(Image.new("RGB", (16, 16), (200, 100, 50)), form, **P3), (215, 93, 31), "sRGB")
        for form in ("JPEG", "PNG", "HEIF", "AVIF")
    },
    "bmp": (saved(photo(), "BMP"), RED, "BMP"),
    "animation": (
        saved(photo(), "GIF", save_all=True, append_images=[photo().rotate(180)]),
        RED,
        "first frame",
    ),
}


@pytest.mark.parametrize("name", CONVERTED)
def test_anything_else_is_made_plain_and_the_change_recorded(name):
    data, colour, change = CONVERTED[name]
    loaded = load_image(data)
    image = opened(loaded)
    assert image.convert("RGB").getpixel((0, 0)) == pytest.approx(colour, abs=5 if "p3" in name else 3)
    assert change in ", ".join(loaded.changes)
    assert load_image(loaded.data).changes == []


BAD = {
    "empty": (b"", "empty"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(40), "damaged HEIC"),
    "video": (b"\0\0\0\x18ftypmp42" + bytes(40), "a video"),
    "12-bit jpeg": (JPEG.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c"), "12-bit JPEG"),
    "cut pdf": (saved(photo(), "PDF")[:200], "PDF cannot be opened"),
    "huge page": (saved(photo(), "PDF", resolution=0.5), "million pixels"),
    "cut jpeg": (ORDINARY["jpeg"][:-20], "truncated"),
    "cut jpeg with a thumbnail's end": (saved(photo(), "JPEG", comment=b"\xff\xd9")[:-20], "truncated"),
    "cut png": (ORDINARY["png"][:-20], "cannot be decoded"),
    "flipped bit": (ORDINARY["png"][:50] + b"?" + ORDINARY["png"][51:], "cannot be decoded"),
    "huge": (png(50_000, 50_000, 8, b""), "million pixels"),
    "floats": (saved(Image.new("F", (4, 4), 0.5), "TIFF"), "32-bit"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_image_is_refused_with_the_reason(name):
    with pytest.raises(ValueError, match=BAD[name][1]):
        load_image(BAD[name][0])


def test_locations_are_found_in_images_that_were_stored_with_them(store, tmp_path):
    files = [
        (saved(photo(), "JPEG", exif=exif(located=True)), "jpg"),
        (saved(photo(), "PNG", exif=exif(located=True)), "png"),
        (inserted(JPEG, segment(0xE1, b'<x xmlns:exif="e" exif:GPSLatitude="51,30N"/>')), "jpg"),
        (JPEG, "jpg"),
    ]
    images = tuple(store.keep(Loaded(data, extension, (64, 32), [])) for data, extension in files)
    stored = Registration("r", {}, {"a": Case("a", "s", images, ())}, {}, folder=tmp_path / "study")
    assert images_with_location(stored) == list(images[:3])


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("JPEG", {"quality": 60, "exif": exif(6)}),
        ("JPEG", {"quality": 85, "icc_profile": p3_profile()}),
        ("WEBP", {"quality": 85}),
        ("TIFF", {"compression": "jpeg"}),
    ],
)
def test_a_conversion_does_not_multiply_the_size(form, options):
    brought = saved(textured((800, 600)), form, **options)
    loaded = load_image(brought)
    assert loaded.changes
    assert len(loaded.data) <= len(brought) * (1.1 if form == "JPEG" else 1.5)


def test_a_turned_jpeg_loses_next_to_nothing():
    brought = saved(textured((320, 240)), "JPEG", quality=60, exif=exif(6))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(brought)))
    assert difference(opened(load_image(brought)), upright) < 0.5


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "HEIF"])
def test_max_side_shrinks_and_the_upright_size_is_remembered(form, store):
    files = {"large": saved(photo().resize((400, 200)), form, exif=exif(6)), "small": JPEG}
    kept, _ = store.keep_files("t", [(key, partial(bytes, files[key])) for key in files], 2, max_side=64)
    assert (kept["large"].size, store.brought_size(kept["large"])) == ((32, 64), (200, 400))
    assert Image.open(io.BytesIO(store.read(kept["large"]))).getpixel((28, 4)) == pytest.approx(RED, abs=12)
    assert (store.read(kept["small"]), kept["small"].original) == (JPEG, None)
    assert store.brought_size(kept["small"]) == (64, 32)


def test_a_page_of_a_pdf(tmp_path, store):
    pages = [Image.new("RGB", (72, 36), colour) for colour in ("white", "red")]
    pages[0].save(tmp_path / "two.pdf", save_all=True, append_images=pages[1:])
    pages[1].save(tmp_path / "one.pdf")
    (tmp_path / "a.jpg").write_bytes(JPEG)

    def read(typed):
        path, page = split_page(typed)
        return read_image_file(tmp_path / path, page)

    typed = ["one.pdf", "two.pdf#page=2", "two.pdf", "two.pdf#page=3", "two.pdf#page=0", "a.jpg#page=1"]
    kept, refused = store.keep_files("t", [(each, partial(read, each)) for each in typed], len(typed))
    assert list(kept) == typed[:2]
    for image in kept.values():
        assert image.size == (200, 100)
        assert Image.open(io.BytesIO(store.read(image))).getpixel((9, 9)) == pytest.approx(RED, abs=3)
    assert kept[typed[1]].original == sha256((tmp_path / "two.pdf").read_bytes())
    assert "page 2" in kept[typed[1]].changes[0]
    for reason, cause in zip(refused.values(), ["#page=1", "has 2 pages", "from 1", "is not one"]):
        assert cause in reason


@pytest.mark.parametrize("form", ["PDF", "HEIF"])
def test_a_missing_library_is_named_with_its_install_command(form, monkeypatch):
    monkeypatch.setattr("eyechart.errors.find_spec", lambda module: None)
    with pytest.raises(ValueError, match=r"pip install .*\[formats\]"):
        load_image(saved(photo(), form))


def test_a_thread_waits_for_room_to_decode():
    entered = threading.Event()

    def start_another():
        threading.Thread(target=in_bounded_memory, args=((4000, 3000), entered.set)).start()
        return entered.wait(0.05)

    assert not in_bounded_memory((10_000, 10_000), start_another)
    assert entered.wait(30)


def test_a_jpeg_stored_as_rgb_is_turned_too():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (8, 6), "red").save(file, "JPEG", keep_rgb=True, exif=exif)
    assert load_image(file.getvalue()).size == (6, 8)
