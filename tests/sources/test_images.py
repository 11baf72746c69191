from __future__ import annotations

import io
import struct
import zlib

import pytest
from PIL import ExifTags, Image, ImageFile, ImageOps

from eyechart.core.files import sha256
from eyechart.sources.images import images_with_location, load_image
from eyechart.sources.spec import TableSource

RED, WHITE = (255, 0, 0), (255, 255, 255)


def photo():
    image = Image.new("RGB", (64, 32), "white")
    image.paste(RED, (0, 0, 16, 16))
    return image


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def exif(orientation=1, located=False):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    if located:
        tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 0.0)}
    return tags.tobytes()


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


ORDINARY = {
    "jpeg": saved(photo(), "JPEG", exif=exif()),
    "progressive": saved(photo(), "JPEG", progressive=True),
    "grey jpeg": saved(photo().convert("L"), "JPEG"),
    "motion photo": saved(photo(), "JPEG") + b"\0\0\0\x18ftypmp42",
    "mpo": saved(photo(), "MPO", save_all=True, append_images=[photo()]),
    "png": saved(photo(), "PNG"),
    "grey png": saved(photo().convert("L"), "PNG"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_image_goes_through_byte_for_byte_and_undecoded(name, monkeypatch):
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    loaded = load_image(ORDINARY[name])
    assert (loaded.data, loaded.size, loaded.changes) == (ORDINARY[name], (64, 32), [])


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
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
    assert image.convert("RGB").getpixel((0, 0)) == pytest.approx(colour, abs=3)
    assert change in ", ".join(loaded.changes)
    assert load_image(loaded.data).changes == []


BAD = {
    "empty": (b"", "empty"),
    "heic": (b"\0\0\0\x18ftypheic" + bytes(40), "export it as JPEG"),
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


def test_images_that_keep_a_location_are_found(tmp_path, registered, caplog):
    xmp = b'<x xmlns:exif="e" exif:GPSLatitude="51,30N"/>'
    files = {
        "exif.jpg": saved(photo(), "JPEG", exif=exif(located=True)),
        "exif.png": saved(photo(), "PNG", exif=exif(located=True)),
        "xmp.jpg": b"\xff\xd8\xff\xe1" + struct.pack(">H", len(xmp) + 2) + xmp + ORDINARY["jpeg"][2:],
        "turned.jpg": saved(photo(), "JPEG", exif=exif(6, located=True)),
        "none.jpg": ORDINARY["jpeg"],
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "t.csv").write_bytes(
        "\n".join(["image,question,answer", *(f"{n},Q,a" for n in files)]).encode()
    )
    made = registered(TableSource(tmp_path / "t.csv"))
    assert images_with_location(made) == made.images()[:3]
    assert "3 images: a GPS position" in caplog.text
    turned, unchanged = made.images()[3:]
    assert (turned.changes, turned.original) == (["EXIF rotation applied"], sha256(files["turned.jpg"]))
    assert (unchanged.digest, unchanged.changes, unchanged.original) == (sha256(files["none.jpg"]), (), None)


def test_a_jpeg_stored_as_rgb_is_turned_too():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (8, 6), "red").save(file, "JPEG", keep_rgb=True, exif=exif)
    assert load_image(file.getvalue()).size == (6, 8)
